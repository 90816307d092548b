/* A job as the server sees it, for the server's own parts. Handlers elsewhere use handler.h. */
#ifndef SERVER_DAEMON_JOB_H
#define SERVER_DAEMON_JOB_H

#include "server/daemon/handler.h"
#include "server/daemon/shared.h"

#define HWS_MAX_OBJECTS 16384

struct HwsJob {
    HwsShared *shared;
    CUstream stream;
    int control;  /* borrowed */
    HwsJob *next; /* in shared->jobs */
    atomic_bool ended;
    atomic_int tallies[HWS_TALLY_SESSION + 1];

    pthread_mutex_t lock; /* guards the rest; no driver call is made under it */
    pthread_cond_t batch_done;
    uint64_t batches_done;
    HwsObject *objects; /* the newest first */
    uint64_t last_id;
    int object_count;
};

/* The context must be current for this and the next. Returns a CUresult. */
int hws_job_open(HwsJob *job, HwsShared *shared, int control);

/* Once the job has ended and none of its calls is running: give back all that it holds. */
void hws_job_close(HwsJob *job);

/* End a job, unless it has ended, and tell it the cause unless that is NULL. Never blocks. */
void hws_job_stop(HwsJob *job, const char *cause);

/* Wait for the job's work on the GPU, before what it uses goes. */
void hws_job_drain(HwsJob *job);

/*
 * Remove the newest object, or the newest urgent one. Returns its type, or NULL if there is none.
 */
const HwsObjectType *hws_object_remove_next(HwsJob *job, bool only_urgent);

/*
 * Run a request from a channel. call has job, reply, bulk and locked set, and gets reply_size.
 * request is aligned to 8. Returns the result for the reply, or HWS_ENDED.
 */
int hws_job_serve(HwsServing *call, uint8_t *request, size_t size);

#endif
