/* A job's beginning and end, and the pacing that keeps both from stalling its neighbours. */
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>

#include "server/daemon/job.h"

/* After each of a dead job's decoders, so that the living are not starved of the driver's lock. */
#define CLEAN_UP_PAUSE (10 * HWS_MILLISECOND)
#define ROOM_PATIENCE (10 * HWS_SECOND)

int hws_job_open(HwsJob *job, HwsShared *shared, int control)
{
    int result;

    *job = (HwsJob){ shared, .control = control, .lock = PTHREAD_MUTEX_INITIALIZER,
                     .batch_done = PTHREAD_COND_INITIALIZER };
    if ((result = hws_driver.cuStreamCreate(&job->stream, CU_STREAM_NON_BLOCKING)))
        return result;
    shared->living++;
    pthread_mutex_lock(&shared->jobs_lock);
    job->next = shared->jobs;
    shared->jobs = job;
    pthread_mutex_unlock(&shared->jobs_lock);
    return 0;
}

void hws_job_stop(HwsJob *job, const char *cause)
{
    pthread_mutex_lock(&job->lock);
    if (!job->ended) {
        if (cause)
            hws_wire_send(job->control, &(struct iovec){ (void *)cause, strlen(cause) }, 1, NULL,
                          0);
        shutdown(job->control, SHUT_RDWR);
        job->shared->dying++;
        job->shared->living--;
        job->ended = true;
        pthread_cond_broadcast(&job->batch_done);
    }
    pthread_mutex_unlock(&job->lock);
}

int hws_job_end(HwsJob *job, const char *format, ...)
{
    char reason[HWS_CAUSE_SIZE / 2], cause[HWS_CAUSE_SIZE];
    va_list arguments;

    if (job->ended)
        return HWS_ENDED;
    va_start(arguments, format);
    vsnprintf(reason, sizeof(reason), format, arguments);
    va_end(arguments);
    hws_log(&hws_stderr, HWS_WARNING, "ending a job: %s", reason);
    snprintf(cause, sizeof(cause),
             "the server has ended this job: %s. If that happens again, run it with -o server=0",
             reason);
    hws_job_stop(job, cause);
    return HWS_ENDED;
}

void hws_job_drain(HwsJob *job)
{
    /* If waiting fails twice, the context has faulted and nothing runs any more. */
    if (hws_driver.cuStreamSynchronize(job->stream))
        hws_driver.cuStreamSynchronize(job->stream);
}

void hws_job_close(HwsJob *job)
{
    HwsShared *shared = job->shared;
    HwsJob **link = &shared->jobs;
    const HwsObjectType *type;

    pthread_mutex_lock(&shared->jobs_lock);
    while (*link != job)
        link = &(*link)->next;
    *link = job->next;
    pthread_mutex_unlock(&shared->jobs_lock);

    while (hws_object_remove_next(job, true))
        ;
    pthread_mutex_lock(&shared->clean_up_lock);
    while ((type = hws_object_remove_next(job, false)))
        if (type->tally && shared->living && !shared->hurried)
            hws_sleep(CLEAN_UP_PAUSE);
    hws_job_drain(job);
    hws_driver.cuStreamDestroy(job->stream);
    pthread_mutex_unlock(&shared->clean_up_lock);
    shared->dying--;
}

CUcontext hws_job_context(const HwsJob *job)
{
    return job->shared->handle;
}

CUstream *hws_job_stream(HwsJob *job)
{
    return &job->stream;
}

/* A killed job's own thread may not have run yet when its successor asks for what it held. */
static void stop_departed_jobs(HwsShared *shared)
{
    pthread_mutex_lock(&shared->jobs_lock);
    for (HwsJob *job = shared->jobs; job; job = job->next) {
        struct pollfd control = { .fd = job->control };

        if (poll(&control, 1, 0) > 0 && (control.revents & POLLHUP))
            hws_job_stop(job, NULL);
    }
    pthread_mutex_unlock(&shared->jobs_lock);
}

bool hws_job_await_room(HwsJob *job)
{
    int64_t deadline = hws_now() + ROOM_PATIENCE;
    HwsShared *shared = job->shared;

    stop_departed_jobs(shared);
    shared->hurried++;
    while (shared->dying && !job->ended && hws_now() < deadline)
        hws_sleep(2 * HWS_MILLISECOND);
    shared->hurried--;
    hws_heap_trim(&shared->heap, 0, INT_MAX);
    /* The last of the dead may have gone just before this call. */
    return !job->ended;
}

void hws_job_begin_slow_call(HwsJob *job)
{
    pthread_mutex_lock(&job->shared->slow_lock);
}

void hws_job_end_slow_call(HwsJob *job)
{
    pthread_mutex_unlock(&job->shared->slow_lock);
}
