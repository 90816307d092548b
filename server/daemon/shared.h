/* What a server's jobs share: the context, and what lives in it. Thread-safe unless said. */
#ifndef SERVER_DAEMON_SHARED_H
#define SERVER_DAEMON_SHARED_H

#include <stdatomic.h>

#include "core/instance/context.h"
#include "server/control.h"
#include "server/daemon/heap.h"
#include "server/daemon/modules.h"

#define HWS_MAX_CAPS 128

typedef struct HwsShared {
    HwsContext *context;
    CUcontext handle;
    HwsGpu gpu;
    HwsJoining settings;  /* of the job that it was made for */
    _Atomic int64_t size; /* of the context alone, or HWS_UNKNOWN */
    atomic_int fault;     /* the error that has made the context useless, or 0 */

    HwsHeap heap;
    HwsModules modules;

    /* The driver takes about 25 ms to answer cuvidGetDecoderCaps(), each time. */
    pthread_mutex_t caps_lock;
    CUVIDDECODECAPS caps[HWS_MAX_CAPS];
    int caps_count;

    pthread_mutex_t slow_lock;     /* held during a slow call */
    pthread_mutex_t clean_up_lock; /* dead jobs are cleaned up one at a time; before slow_lock */
    atomic_int living, dying;      /* jobs */
    atomic_int hurried;            /* calls that are waiting for the dying */

    pthread_mutex_t jobs_lock; /* guards the list; before a job's own lock */
    struct HwsJob *jobs;       /* those that are open */
} HwsShared;

/* Make the context, in its turn among other jobs and servers. Returns 0 or -errno. */
int hws_shared_open(HwsShared **shared, int device, const HwsJoining *joining, const HwsLog *log);

/* Once it has no jobs. Sets *shared to NULL, and accepts that. */
void hws_shared_close(HwsShared **shared);

/* Whether a job wants this GPU and these limits. */
bool hws_shared_suits(const HwsShared *shared, int device, const HwsJoining *joining);

/* Raise the stack to what a job with an automatic size needs. The context must be current. */
void hws_shared_fit_stack(HwsShared *shared, const HwsJoining *joining);

/* If the context has faulted, say so in cause and return true. */
bool hws_shared_has_faulted(HwsShared *shared, char cause[HWS_CAUSE_SIZE]);

#endif
