#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "core/driver/driver.h"

enum { OPTIONAL, REQUIRED };

#define ENTRY(library, name, suffix, need)                                                         \
    { #name suffix, library, need, offsetof(HwsDriver, name) },
#define CUDA_ENTRY(name, suffix, need, parameters) ENTRY(HWS_CUDA, name, suffix, need)
#define NVDEC_ENTRY(name, suffix, need, parameters) ENTRY(HWS_NVDEC, name, suffix, need)
#define NVENC_ENTRY(name, suffix, need, parameters) ENTRY(HWS_NVENC, name, suffix, need)

const HwsCall hws_calls[HWS_CALL_COUNT] = { HWS_CUDA_CALLS(CUDA_ENTRY) HWS_NVDEC_CALLS(NVDEC_ENTRY)
                                                HWS_NVENC_CALLS(NVENC_ENTRY) };

HwsDriver hws_driver;

static const HwsBackEnd *back_end = &hws_native_back_end;

/* Each error is written once, before its flag is set. */
static struct {
    atomic_bool tried;
    char error[256];
} libraries[HWS_LIBRARY_COUNT];

const HwsCall *hws_call_find(const char *symbol)
{
    for (int i = 0; i < HWS_CALL_COUNT; i++)
        if (!strcmp(symbol, hws_calls[i].symbol))
            return &hws_calls[i];
    return NULL;
}

void *hws_call_get(const HwsDriver *table, const HwsCall *call)
{
    void *function;

    memcpy(&function, (const char *)table + call->offset, sizeof(function));
    return function;
}

void hws_call_set(HwsDriver *table, const HwsCall *call, void *function)
{
    memcpy((char *)table + call->offset, &function, sizeof(function));
}

const HwsBackEnd *hws_back_end(void)
{
    return back_end;
}

void hws_back_end_use(const HwsBackEnd *chosen)
{
    back_end = chosen;
}

static void load(HwsLibrary library)
{
    const char *problem = back_end->load(&hws_driver, library);
    char *error = libraries[library].error;

    if (problem)
        snprintf(error, sizeof(libraries->error), "%s", problem);
    for (const HwsCall *call = hws_calls; call < hws_calls + HWS_CALL_COUNT && !*error; call++)
        if (call->library == library && call->required && !hws_call_get(&hws_driver, call))
            snprintf(error, sizeof(libraries->error), "the library lacks %s", call->symbol);
    libraries[library].tried = true;
}

const char *hws_driver_error(HwsLibrary library)
{
    static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

    if (!libraries[library].tried) {
        pthread_mutex_lock(&lock);
        if (!libraries[library].tried)
            load(library);
        pthread_mutex_unlock(&lock);
    }
    return *libraries[library].error ? libraries[library].error : NULL;
}

int hws_driver_load(HwsLibrary library, const HwsLog *log)
{
    const char *error = hws_driver_error(library);

    if (!error)
        return 0;
    if (library == HWS_CUDA)
        return hws_fail(log, HWS_ERROR_NO_DRIVER,
                        "no usable NVIDIA driver (%s). Install it, or give the container the GPU "
                        "with NVIDIA_DRIVER_CAPABILITIES=compute,video,utility",
                        error);
    return hws_fail(log, HWS_ERROR_NO_DRIVER,
                    "the driver's %s library is missing (%s). Install %s, or add 'video' to the "
                    "container's NVIDIA_DRIVER_CAPABILITIES",
                    library == HWS_NVDEC ? "decoder" : "encoder", error,
                    library == HWS_NVDEC ? "libnvcuvid" : "libnvidia-encode");
}

int hws_driver_explain_start(int result, const HwsLog *log)
{
    if (result == HWS_CUDA_NO_DEVICE)
        return hws_fail(log, -ENODEV, "the NVIDIA driver sees no GPU. Check CUDA_VISIBLE_DEVICES");
    if (result)
        return hws_fail(log, HWS_ERROR_NO_DRIVER,
                        "the NVIDIA driver does not start (%s). See whether nvidia-smi works",
                        hws_cuda_error_name(result));
    return 0;
}

int hws_driver_init(const HwsLog *log)
{
    int ret = hws_driver_load(HWS_CUDA, log);
    return ret < 0 ? ret : hws_driver_explain_start(hws_driver.cuInit(0), log);
}

const char *hws_cuda_error_name(int result)
{
    const char *name = NULL;
    return hws_driver.cuGetErrorName(result, &name) == 0 && name ? name : "unknown CUDA error";
}

int hws_cuda_check(const HwsLog *log, int result, const char *call)
{
    if (!result)
        return 0;
    return hws_fail(log, result == HWS_CUDA_OUT_OF_MEMORY ? -ENOMEM : -EIO, "%s failed: %s", call,
                    hws_cuda_error_name(result));
}
