#include "server/client/back_end.h"
#include "server/client/nvenc_forward.h"
#include "server/client/parts.h"

/* NVIDIA's own libraries, for the few calls that need no GPU. */
static HwsDriver local;

int hws_remote_refuse(const char *what)
{
    return hws_fail(&hws_stderr, HWS_NOT_FORWARDED,
                    "%s cannot go through the server. Run this job with -o server=0", what);
}

/* A function for each call that fails by name. All parameters are ignored, whatever their types. */
#define REFUSAL(name, suffix, need, parameters)                                                    \
    static int refuse_##name(void)                                                                 \
    {                                                                                              \
        return hws_remote_refuse(#name);                                                           \
    }
HWS_CUDA_CALLS(REFUSAL)

#define REFUSAL_ENTRY(name, suffix, need, parameters) { #name suffix, refuse_##name },
static const struct {
    const char *symbol;
    int (*function)(void);
} refusals[] = { HWS_CUDA_CALLS(REFUSAL_ENTRY) };

static void load_cuda(HwsDriver *table)
{
    for (int i = 0; i < HWS_COUNT(refusals); i++)
        hws_call_set(table, hws_call_find(refusals[i].symbol), (void *)refusals[i].function);
    table->cuGetErrorName = local.cuGetErrorName;
    table->cuGetErrorString = local.cuGetErrorString;
    hws_remote_add_devices(table);
    hws_remote_add_contexts(table);
    hws_remote_add_memory(table);
    hws_remote_add_modules(table);
    hws_remote_add_textures(table);
}

/* The parser needs no CUDA, and stays here so that untrusted video is not parsed in the server. */
static void load_nvdec(HwsDriver *table)
{
    table->cuvidCreateVideoParser = local.cuvidCreateVideoParser;
    table->cuvidParseVideoData = local.cuvidParseVideoData;
    table->cuvidDestroyVideoParser = local.cuvidDestroyVideoParser;
    hws_remote_add_decoders(table);
}

static const char *load(HwsDriver *table, HwsLibrary library)
{
    const char *problem;

    if (library == HWS_NVENC)
        return hws_nvenc_forward_load(table);
    if ((problem = hws_native_back_end.load(&local, library)))
        return problem;
    if (library == HWS_CUDA)
        load_cuda(table);
    else
        load_nvdec(table);
    return NULL;
}

int hws_forwarding_prepare(const HwsForwarding *forwarding, const HwsLog *log)
{
    hws_remote_configure(forwarding);
    return hws_remote_learn_devices(forwarding, log);
}

const HwsBackEnd hws_forwarding_back_end = { .load = load, .join_context = hws_remote_join };
