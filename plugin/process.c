#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "core/command/command.h"
#include "core/instance/context.h"
#include "core/instance/mps.h"
#include "plugin/process.h"
#include "plugin/report.h"

/* With -nostdin, ffmpeg 7.1.1 ignores a first SIGTERM. A second one interrupts its reading. */
#define SECOND_SIGNAL_DELAY (2 * HWS_SECOND)

static HwsProcess process;
static char **ffmpeg_argv;

/* The launcher has checked all this, unless it started a shell or a server that started us. */
static int prepare_command(const HwsCommand *command)
{
    bool shared_libavutil = dlsym(RTLD_NEXT, "av_hwdevice_ctx_create") != NULL;
    int ret = hws_command_check_devices(command, shared_libavutil, &hws_stderr);

    dlerror();
    if (ret >= 0 && process.options.value[HWS_OPT_MPS])
        ret = hws_mps_join(&process.options, &hws_stderr);
    return ret;
}

static void initialize(void)
{
    HwsCommand command = { 0 };
    bool known = ffmpeg_argv && hws_command_read(&command, ffmpeg_argv) == 0;

    process.is_ffmpeg = ffmpeg_argv != NULL;
    process.auto_stack = !known || command.may_use_nvenc ? HWS_STACK_NVENC : 0;
    process.may_deinterlace = !known || command.may_deinterlace;
    process.error = hws_options_from_environment(&process.options, &hws_stderr);
    if (process.error >= 0 && ffmpeg_argv)
        process.error = known ? prepare_command(&command)
                              : hws_fail(&hws_stderr, -ENOMEM, "out of host memory");
    hws_command_free(&command);
    process.reporting = hws_verbose() || *process.options.report;
}

const HwsProcess *hws_process(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, initialize);
    return &process;
}

void hws_process_end_ffmpeg(void)
{
    static _Atomic int64_t next; /* when a signal is due: at once, once more, then never */
    int64_t due = next, now = hws_now();

    if (ffmpeg_argv && now >= due &&
        atomic_compare_exchange_strong(&next, &due, due ? INT64_MAX : now + SECOND_SIGNAL_DELAY))
        kill(getpid(), SIGTERM);
}

/* glibc hands constructors main()'s arguments. Any other program waits until it uses CUDA. */
__attribute__((constructor)) static void start(int argc, char **argv)
{
    if (argc < 1 || !hws_command_is_ffmpeg(argv[0]))
        return;
    ffmpeg_argv = argv;
    if (hws_process()->reporting)
        hws_report_at_exit();
}
