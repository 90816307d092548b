#include <errno.h>
#include <sys/resource.h>

#include "server/policy.h"
#include "server/wire.h"

const char *hws_server_obstacle(const HwsOptions *options, const HwsCommand *command)
{
    bool insists = options->value[HWS_OPT_SERVER] != HWS_AUTO;
    struct rlimit file_size;

    if (options->value[HWS_OPT_MPS])
        return "it has mps=1";
    if (!options->value[HWS_OPT_SHARE])
        return "it has share=0";
    /* The limit applies to a memfd too, and the kernel enforces it with a signal. */
    if (!getrlimit(RLIMIT_FSIZE, &file_size) && file_size.rlim_cur < HWS_BULK_SIZE)
        return "its limit on file size (ulimit -f) is below the 256 MiB of a channel";
    if (!command)
        return insists ? NULL : "it is not an ffmpeg command, and may have CUDA code of its own";
    if (command->own_context)
        return command->own_context;
    if (command->gpus_named > 1 || (command->also_gpu_0 && !*options->device))
        return "it may use more than one GPU";
    return NULL;
}

bool hws_server_is_expected(const HwsOptions *options, const HwsCommand *command)
{
    int64_t server = options->value[HWS_OPT_SERVER];

    return server && !hws_server_obstacle(options, command) &&
           (server != HWS_AUTO || !command->may_use_nvenc);
}

int hws_server_refuse(const char *obstacle, const HwsLog *log)
{
    return hws_fail(log, -EINVAL,
                    "server=1, but this job cannot use the server: %s. With server=auto it would "
                    "get a context of its own",
                    obstacle);
}

int hws_server_check_command(const HwsOptions *options, const HwsCommand *command,
                             const HwsLog *log)
{
    const char *obstacle;

    if (options->value[HWS_OPT_SERVER] != 1 || (command && command->is_query) ||
        !(obstacle = hws_server_obstacle(options, command)))
        return 0;
    return hws_server_refuse(obstacle, log);
}
