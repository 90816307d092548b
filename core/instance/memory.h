/* The layer through which an instance takes GPU memory: counted, and refused past max_memory. */
#ifndef CORE_INSTANCE_MEMORY_H
#define CORE_INSTANCE_MEMORY_H

#include "core/instance/instance.h"

/* All of it is thread-safe. */

/*
 * Set memory aside under the cap, before asking the driver for it. what names the request, as in
 * "a frame". Returns false, having logged and recorded the failure, if it does not fit.
 */
bool hws_memory_reserve(HwsInstance *instance, HwsKind kind, int64_t bytes, const char *what);

/*
 * End a reservation (0 for none), and count the bytes that were taken, or given back if negative.
 */
void hws_memory_settle(HwsInstance *instance, HwsKind kind, int64_t reserved, int64_t bytes);

/* Change, by bytes, how much the instance's decoders on a GPU may still grow. */
void hws_memory_promise(HwsInstance *instance, HwsSeat *seat, int64_t bytes);

/* Mark a kind's figures as estimates from now on. */
void hws_memory_mark_estimated(HwsInstance *instance, HwsKind kind);

/*
 * In place of cuMemAlloc(), cuMemAllocPitch() and cuMemFree(). They return a CUresult. An instance
 * that asks for more than its cap is stopped, since FFmpeg would carry on without the frame.
 */
int hws_memory_allocate(HwsInstance *instance, CUdeviceptr *address, size_t size);
int hws_memory_allocate_pitched(HwsInstance *instance, CUdeviceptr *address, size_t *pitch,
                                size_t width, size_t height, unsigned element_size);

/* The memory goes back to the account that it came from, whichever of the process's frees it. */
int hws_memory_free(HwsInstance *instance, CUdeviceptr address);

/* What an allocation of this size is counted as. */
int64_t hws_memory_cost(size_t size);

#endif
