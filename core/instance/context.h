/* Contexts with limits: made, shared and borrowed. Thread-safe; needs hws_driver_init(). */
#ifndef CORE_INSTANCE_CONTEXT_H
#define CORE_INSTANCE_CONTEXT_H

#include <pthread.h>

#include "core/instance/request.h"

/* What stack_size=auto means: room for NVENC's kernels, whose frames reach 120 bytes. */
#define HWS_STACK_NVENC 128

typedef struct HwsContext HwsContext;

/* The contexts among which a request may find one to share. */
typedef struct HwsContextPool {
    /*
     * Held from the last search to the end of a creation, but never while waiting for another job.
     */
    pthread_mutex_t creation_lock;
    pthread_mutex_t list_lock; /* guards the list and the counts of users */
    HwsContext *first;
} HwsContextPool;

/* clang-format off */
#define HWS_CONTEXT_POOL_EMPTY { PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER, NULL }
/* clang-format on */

/*
 * Get a reference to a context. The thread's current context is left as it was. If min_free or wait
 * was given, it waits for room to make one. Returns 0, or -errno with nothing left behind.
 */
int hws_context_acquire(HwsContext **context, const HwsRequest *request, const HwsLog *log);

/*
 * Drop a reference and clear *context. The last one destroys an own context, after filling in
 * last unless that is NULL. Returns the number of references left, or -errno.
 */
int hws_context_release(HwsContext **context, HwsFootprint *last, const HwsLog *log);

CUcontext hws_context_handle(const HwsContext *context);
const HwsGpu *hws_context_gpu(const HwsContext *context);
void hws_context_footprint(const HwsContext *context, HwsFootprint *footprint);

/* Footprints of up to max of a pool's contexts. Returns how many were written. */
int hws_context_list(HwsContextPool *pool, HwsFootprint *footprints, int max);

/* Bytes saved for one user against a default context of its own, or HWS_UNKNOWN. */
int64_t hws_footprint_saving(const HwsFootprint *footprint, bool first_user);

#endif
