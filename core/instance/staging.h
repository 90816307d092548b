/*
 * Uploads and downloads that do not block a context's other threads.
 *
 * FFmpeg's frames are in pageable memory. While the driver copies such a frame, or waits for the
 * work queued before it, other threads cannot use the context. So a download synchronizes its
 * stream first. And while copies overlap, they are staged through page-locked buffers. A lone copy
 * is not staged, since that is slower when many processes share the GPU.
 */
#ifndef CORE_INSTANCE_STAGING_H
#define CORE_INSTANCE_STAGING_H

#include <pthread.h>

#include "core/driver/driver.h"

/* Set driver and initialize lock; the rest starts as zero. The functions are thread-safe. */
typedef struct HwsStaging {
    const HwsDriver *driver;
    pthread_mutex_t lock; /* guards the list and each entry; never held during a copy */
    struct HwsStage *stages;
} HwsStaging;

/* Add a user of a context, whose copies are then staged. Remove it before the context goes. */
void hws_staging_join(HwsStaging *staging, CUcontext context);
void hws_staging_leave(HwsStaging *staging, CUcontext context);

/* In place of cuMemcpy2DAsync(). A staged copy is complete on return. Returns a CUresult. */
int hws_staging_copy(HwsStaging *staging, const CUDA_MEMCPY2D *copy, CUstream stream);

#endif
