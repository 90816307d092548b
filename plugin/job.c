#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/command/command.h"
#include "core/instance/failure.h"
#include "core/instance/mps.h"
#include "plugin/job.h"
#include "plugin/server.h"
#include "plugin/signals.h"

static HwsPluginJob job;
static HwsSetup setup;
static char name[HWS_NAME_SIZE];
static char **ffmpeg_argv;
static HwsCommand command;
static atomic_bool back_end_chosen;
static atomic_bool ending; /* hwslim has asked the process to end */

/* A forked child inherits our exit handlers, but writes a report only if it starts CUDA itself. */
static _Atomic pid_t reporter;

/* The launcher has checked all this, unless it started a shell or a server that started us. */
static int prepare_command(void)
{
    bool shared_libavutil = dlsym(RTLD_NEXT, "av_hwdevice_ctx_create") != NULL;
    int ret = hws_command_check_devices(&command, shared_libavutil, &hws_stderr);

    dlerror();
    if (ret >= 0 && setup.options.value[HWS_OPT_MPS])
        ret = hws_mps_join(&setup.options, &hws_stderr);
    return ret;
}

/*
 * For an ffmpeg that does not end by itself. No exit handler runs, since the driver may be stuck.
 */
static _Noreturn void exit_now(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

    pthread_mutex_lock(&lock);
    hws_report_save(job.process.report, NULL);
    _exit(EXIT_FAILURE);
}

/*
 * The signal may be blocked, or come too late. A job that lost frames must not end with status 0.
 */
static void check_status(int status, void *unused)
{
    if (ending && !status) {
        fflush(NULL);
        _exit(EXIT_FAILURE);
    }
}

static void stop_ffmpeg(void *unused)
{
    ending = true;
    if (hws_signals_end_ffmpeg())
        exit_now();
}

/* By way of a link with another name, say. It would carry on after a lost frame just the same. */
static bool runs_ffmpegs_file(void)
{
    char path[PATH_MAX];
    return realpath("/proc/self/exe", path) && hws_command_is_ffmpeg(path);
}

static void read_command(void)
{
    setup.is_command = true;
    setup.may_encode = command.may_use_nvenc && !command.doubtful;
    setup.may_fall_back = command.may_fall_back;
    setup.may_deinterlace = command.may_deinterlace;
    setup.names_one_gpu = command.gpus_named == 1;
    setup.auto_stack = command.may_use_nvenc ? HWS_STACK_NVENC : 0;
    setup.spares = hws_spares_from_environment();
    hws_command_label(&command, name);
    setup.default_name = name;
}

/* Also in a forked child, where the parent's objects are of no use and their locks may be held. */
static void start_afresh(void)
{
    hws_process_init(&job.process, &setup.options);
    job.staging = (HwsStaging){ &hws_driver, PTHREAD_MUTEX_INITIALIZER };
    job.decoders = job.parsers = job.encoders = (HwsRegistry)HWS_REGISTRY_EMPTY;
    job.instance = hws_instance_new(&setup);
    ending = false;
}

static void initialize(void)
{
    setup = (HwsSetup){ &job.process,
                        &hws_driver,
                        hws_stderr,
                        .default_name = program_invocation_short_name,
                        .may_fall_back = true,
                        .may_deinterlace = true,
                        .auto_stack = HWS_STACK_NVENC,
                        .interrupted = hws_signals_interrupted };
    job.error = hws_options_from_environment(&setup.options, &hws_stderr);
    if (ffmpeg_argv && hws_command_read(&command, ffmpeg_argv) == 0) {
        read_command();
        if (job.error >= 0)
            job.error = prepare_command();
    }
    if (ffmpeg_argv || runs_ffmpegs_file())
        setup.stop = stop_ffmpeg;
    start_afresh();
    pthread_atfork(NULL, NULL, start_afresh);
    on_exit(check_status, NULL);
}

HwsPluginJob *hws_job(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, initialize);
    return &job;
}

static void *exit_after_a_second(void *unused)
{
    for (int64_t deadline = hws_now() + HWS_SECOND; hws_now() < deadline;)
        hws_sleep(20 * HWS_MILLISECOND);
    exit_now();
}

/* Any program is ended, since none of its frames can be trusted from here on. */
static void on_server_lost(const char *cause)
{
    pthread_t thread;
    int error;

    /* First, since writing the cause may block on a full pipe. */
    ending = true;
    error = pthread_create(&thread, NULL, exit_after_a_second, NULL);
    hws_failure_record(job.instance, HWS_FAILURE_OTHER, -EIO, cause);
    hws_log(&hws_stderr, HWS_ERROR, "%s", cause);
    hws_signals_end_ffmpeg();
    if (error)
        exit_now();
    pthread_detach(thread);
}

static void choose_back_end(void)
{
    HwsSummary *summary = &job.instance->record.summary;
    char note[sizeof(summary->server_note)] = "";
    HwsCapture capture;
    int ret = 0;

    if (job.error >= 0 && setup.options.value[HWS_OPT_SERVER])
        ret = hws_plugin_choose_back_end(&setup.options, setup.is_command ? &command : NULL, note,
                                         on_server_lost, hws_capture_start(&capture, &hws_stderr));
    if (ret < 0) {
        job.error = ret;
        hws_failure_record(job.instance, HWS_FAILURE_OTHER, ret, capture.cause);
    } else if (ret || *note) {
        if (!ret)
            hws_log(&hws_stderr, HWS_VERBOSE, "the job runs on a context of its own: %s", note);
        hws_instance_lock(job.instance);
        summary->on_server = ret;
        memcpy(summary->server_note, note, sizeof(note));
        hws_instance_publish_and_unlock(job.instance);
    }
    back_end_chosen = true;
}

void hws_job_choose_back_end(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (hws_job()->instance)
        pthread_once(&once, choose_back_end);
}

bool hws_job_may_forward(void)
{
    const char *options;

    if (back_end_chosen)
        return hws_back_end() != &hws_native_back_end;
    /* Not by hws_job(), which would speak up in programs that use CUDA without FFmpeg. */
    options = getenv(HWS_ENV_OPTIONS);
    return hws_back_end() != &hws_native_back_end || (options && strcasestr(options, "server"));
}

static void finish(void)
{
    pid_t self = getpid();

    if (!atomic_compare_exchange_strong(&reporter, &self, 0))
        return;
    if (!hws_process_finish(&job.process, &hws_stderr))
        hws_log(&hws_stderr, HWS_VERBOSE, "FFmpeg made no CUDA context, so none was shrunk");
}

void hws_job_report_at_exit(void)
{
    /* Once as an ffmpeg command starts, and once when the driver has registered its own. */
    static atomic_int handlers;

    if (!hws_job()->process.report && !hws_verbose())
        return;
    reporter = getpid();
    if (handlers < 2 && handlers++ < 2)
        atexit(finish);
}

/* glibc hands constructors main()'s arguments. Any other program waits until it uses CUDA. */
__attribute__((constructor)) static void start(int argc, char **argv)
{
    if (argc < 1 || !hws_command_is_ffmpeg(argv[0]))
        return;
    ffmpeg_argv = argv;
    /* "ffmpeg -version" is no job, and must not replace the report of one. */
    if (!hws_job()->instance || command.is_query)
        return;
    hws_instance_lock(job.instance);
    hws_instance_publish_and_unlock(job.instance);
    hws_job_report_at_exit();
}
