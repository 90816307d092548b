#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/driver/nvml.h"
#include "core/instance/verified.h"
#include "plugin/server.h"
#include "plugin/signals.h"
#include "server/client/back_end.h"
#include "server/control.h"
#include "server/nvenc/api.h"
#include "server/policy.h"

#define NOT_VERIFIED                                                                               \
    "it may use NVENC, which has not been verified through the server for this GPU, driver and "   \
    "ffmpeg. Run 'hwslim doctor --verify'"

static int nvenc_api;

/* The hwslim that was installed with this plugin: beside it, or in bin/ of a folder above it. */
static bool find_program(char path[PATH_MAX])
{
    char folder[PATH_MAX], *slash;
    Dl_info plugin;

    if (!dladdr(&nvenc_api, &plugin) || !realpath(plugin.dli_fname, folder))
        return false;
    for (int level = 0; level <= 4 && (slash = strrchr(folder, '/')); level++) {
        *slash = '\0';
        if (snprintf(path, PATH_MAX, "%s/%shwslim", folder, level ? "bin/" : "") < PATH_MAX &&
            !access(path, X_OK))
            return true;
    }
    return false;
}

static bool is_verified(const char *uuid)
{
    char driver[80];

    hws_nvml_driver_version(driver);
    return hws_pass_exists(&(HwsPass){ uuid, driver, nvenc_api });
}

/* Asked first, so that a job that will not use a server does not start one. */
static bool any_gpu_is_verified(void)
{
    HwsNvmlGpu gpus[HWS_MAX_SERVER_GPUS];
    int count = hws_nvml_list(gpus, HWS_COUNT(gpus));

    for (int i = 0; i < count; i++)
        if (is_verified(gpus[i].uuid))
            return true;
    return false;
}

static const char *nvenc_obstacle(bool insists)
{
    nvenc_api = hws_nvenc_program_api();
    /* Under server=1, a version that could not be read is checked when the encoder opens. */
    if (!hws_nvenc_api_is_known(nvenc_api) && (nvenc_api || !insists))
        return "it may use NVENC, and this ffmpeg's version of its API is not one that the server "
               "knows";
    return insists || any_gpu_is_verified() ? NULL : NOT_VERIFIED;
}

/* Whether this ffmpeg's default encoder for a codec can be NVENC. Linked in, it cannot be asked. */
static bool may_default_to_nvenc(void)
{
    static const char *const codecs[] = { "h264", "hevc", "av1" };
    /* An AVCodecDescriptor starts with its id, and an AVCodec with its name. */
    const int *(*describe)(const char *) = dlsym(RTLD_DEFAULT, "avcodec_descriptor_get_by_name");
    const char *const *(*find)(int) = dlsym(RTLD_DEFAULT, "avcodec_find_encoder");
    bool may = !describe || !find;

    dlerror();
    for (int i = 0; i < HWS_COUNT(codecs) && !may; i++) {
        const int *id = describe(codecs[i]);
        const char *const *encoder = id ? find(*id) : NULL;

        may = encoder && strstr(*encoder, "nvenc");
    }
    return may;
}

static int count_decoders(const HwsCommand *command)
{
    int count = 0;

    for (int i = 0; command && i < command->input_count; i++)
        count += command->inputs[i].cuda || command->inputs[i].cuvid || command->inputs[i].mixed;
    return count;
}

/* Reaches a server if nothing is in the way. Returns NULL, or what is; that may be in cause. */
static const char *prepare(const HwsOptions *options, const HwsCommand *command,
                           void (*lost)(const char *cause), char cause[HWS_CAUSE_SIZE])
{
    HwsForwarding forwarding = { .decoders = count_decoders(command),
                                 .lost = lost,
                                 .interrupted = command ? hws_signals_interrupted : NULL };
    bool insists = options->value[HWS_OPT_SERVER] != HWS_AUTO;
    bool encodes = command && (command->may_use_nvenc ||
                               (!insists && command->may_pick_encoder && may_default_to_nvenc()));
    const char *obstacle = hws_server_obstacle(options, command);
    const HwsLog log = hws_cause_log(cause);

    if (obstacle || (encodes && (obstacle = nvenc_obstacle(insists))))
        return obstacle;
    if (!find_program(forwarding.program))
        return "the program hwslim is not installed with its plugin";
    if (hws_forwarding_prepare(&forwarding, &log) < 0)
        return cause;
    if (encodes && !insists && !hws_forwarding_all_gpus(options->device, is_verified))
        return NOT_VERIFIED;
    return NULL;
}

int hws_plugin_choose_back_end(const HwsOptions *options, const HwsCommand *command, char note[160],
                               void (*lost)(const char *cause), const HwsLog *log)
{
    char cause[HWS_CAUSE_SIZE];
    const char *obstacle;

    *note = '\0';
    if (!options->value[HWS_OPT_SERVER])
        return 0;
    if (!(obstacle = prepare(options, command, lost, cause))) {
        if (hws_options_given(options, HWS_OPT_CONNECTIONS))
            hws_log(log, HWS_WARNING, "connections has no effect on a job on the server");
        hws_back_end_use(&hws_forwarding_back_end);
        return 1;
    }
    if (options->value[HWS_OPT_SERVER] != HWS_AUTO)
        return hws_server_refuse(obstacle, log);
    snprintf(note, 160, "%.159s", obstacle);
    return 0;
}
