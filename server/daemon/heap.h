/*
 * GPU memory for all jobs' frames, packed into slabs. The driver rounds each large allocation up to
 * 2 MiB, which wastes a quarter of a camera's frames, and each of its frees stalls the context.
 * Thread-safe; the context must be current.
 */
#ifndef SERVER_DAEMON_HEAP_H
#define SERVER_DAEMON_HEAP_H

#include <pthread.h>

#include "core/driver/driver.h"

typedef struct HwsSlab HwsSlab;

typedef struct HwsBlock {
    CUdeviceptr address;
    size_t size;
    HwsSlab *slab;
    struct HwsBlock *next; /* in its slab, by address */
} HwsBlock;

/* Empty when zeroed. */
typedef struct HwsHeap {
    pthread_mutex_t lock;
    HwsSlab *slabs;
    _Atomic int64_t bytes; /* of all slabs */
} HwsHeap;

/*
 * Fill in a block, which must not move until it is freed. It is aligned for textures, is not
 * cleared, and is a little larger than size, so that a kernel that overruns a frame by a few rows
 * stays in it. Returns a CUresult.
 */
int hws_heap_allocate(HwsHeap *heap, HwsBlock *block, size_t size);

/* No work on the GPU may still use it. */
void hws_heap_free(HwsHeap *heap, HwsBlock *block);

/* Give the driver up to limit slabs that have been empty for age. Returns how many. */
int hws_heap_trim(HwsHeap *heap, int64_t age, int limit);

#endif
