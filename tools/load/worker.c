/*
 * The child that runs instances on threads. Being a process of its own, it starts each trial from
 * nothing, and can be killed if an instance hangs.
 */
#include <hwslim/hwcontext.h>
#include <libavutil/hwcontext.h>
#include <pthread.h>
#include <stdlib.h>

#include "tools/load/pipeline.h"

#define REPORT_PERIOD (50 * HWS_MILLISECOND)

typedef struct Worker {
    const Settings *settings;
    AVBufferRef *shared;
    atomic_bool stop;
} Worker;

typedef struct Thread {
    Worker *worker;
    pthread_t id;
    Progress progress;
    atomic_int error;
    bool started, failure_told;
} Thread;

static void *run_thread(void *opaque)
{
    Thread *thread = opaque;
    Worker *worker = thread->worker;

    thread->error =
        run_pipeline(worker->settings, worker->shared, &thread->progress, &worker->stop);
    return NULL;
}

static Cause cause_of(int error)
{
    if (error == AVERROR(ENOMEM))
        return CAUSE_MEMORY;
    if (error == HWSLIM_ERROR_SESSION_CAP)
        return CAUSE_SESSIONS;
    return error == HWSLIM_ERROR_NO_NVENC ? CAUSE_NO_NVENC : CAUSE_OTHER;
}

static void report(FILE *file, Thread *threads, int count)
{
    for (int i = 0; i < count; i++) {
        Thread *thread = &threads[i];
        const char *encoder = thread->progress.encoder;
        int64_t frames = thread->progress.frames, position = thread->progress.position;
        int error = thread->error;
        char text[128];

        fprintf(file,
                "instance=%d\nframe=%" PRId64 "\nout_time_us=%" PRId64 "\nprogress=continue\n", i,
                frames, position);
        if (encoder)
            fprintf(file, "encoder=%s\n", encoder);
        if (error && !thread->failure_told)
            fprintf(file, "failure=%d %s\n", cause_of(error),
                    hwslim_error_string(error, text, sizeof(text)));
        thread->failure_told = error;
    }
    fflush(file);
}

int run_worker(const Settings *settings)
{
    static Thread threads[MAX_INSTANCES];
    static Worker worker;
    FILE *file = fdopen(PROGRESS_FD, "w");

    if (!file || !settings->input || !settings->encoder)
        return hws_fail(&hws_stderr, EXIT_FAILURE, "--worker is for hwslim load's own use");
    av_log_set_level(AV_LOG_ERROR);
    worker.settings = settings;
    if (settings->worker == SETUP_TUNED &&
        av_hwdevice_ctx_create(&worker.shared, AV_HWDEVICE_TYPE_CUDA, NULL, NULL, 0) < 0)
        return EXIT_FAILURE;

    for (int i = 0; i < settings->instances; i++) {
        int error;

        threads[i].worker = &worker;
        if ((error = pthread_create(&threads[i].id, NULL, run_thread, &threads[i])))
            threads[i].error = AVERROR(error);
        threads[i].started = !error;
    }
    for (; !interrupted; hws_sleep(REPORT_PERIOD))
        report(file, threads, settings->instances);
    worker.stop = true;
    for (int i = 0; i < settings->instances; i++)
        if (threads[i].started)
            pthread_join(threads[i].id, NULL);
    report(file, threads, settings->instances);
    av_buffer_unref(&worker.shared);
    fclose(file);
    return EXIT_SUCCESS;
}
