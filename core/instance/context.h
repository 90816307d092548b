/* Contexts with limits: made, shared and borrowed. Thread-safe; needs hws_driver_init(). */
#ifndef CORE_INSTANCE_CONTEXT_H
#define CORE_INSTANCE_CONTEXT_H

#include "core/driver/gpu.h"
#include "core/options/options.h"

/* What stack_size=auto means: room for NVENC's kernels, whose frames reach 120 bytes. */
#define HWS_STACK_NVENC 128

typedef struct HwsRequest {
    const HwsGpu *gpu; /* not used when borrowing the current context */
    const HwsOptions *options;
    HwsContextKind kind;
    int64_t auto_stack; /* for an own context; auto leaves a borrowed one alone */
    unsigned flags;     /* for an own context that is not shared */
    bool measure;       /* find its size, at the cost of starting NVML */
} HwsRequest;

/* Any figure may be HWS_UNKNOWN. */
typedef struct HwsFootprint {
    HwsGpu gpu;
    HwsContextKind kind;
    int64_t initial[HWS_LIMIT_COUNT]; /* the limits as they were found */
    int64_t applied[HWS_LIMIT_COUNT]; /* read back after they were set */
    int64_t
        current[HWS_LIMIT_COUNT]; /* now: the driver regrows the stack for kernels that need it */
    int64_t size;                 /* of the context alone, with its current stack */
    int64_t stack_saved;          /* against the initial stack size */
    int users, peak_users;
} HwsFootprint;

typedef struct HwsContext HwsContext;

/*
 * Get a reference to a context. The thread's current context is left as it was.
 * Returns 0, or -errno with nothing left behind.
 */
int hws_context_acquire(HwsContext **context, const HwsRequest *request, const HwsLog *log);

/*
 * Drop a reference and clear *context. The last one destroys an own context, after filling in
 * last unless that is NULL. Returns the number of references left, or -errno.
 */
int hws_context_release(HwsContext **context, HwsFootprint *last, const HwsLog *log);

/* The own context with this handle, or NULL. The caller must be one of its users. */
HwsContext *hws_context_find(CUcontext handle);

CUcontext hws_context_handle(const HwsContext *context);
const HwsGpu *hws_context_gpu(const HwsContext *context);
void hws_context_footprint(const HwsContext *context, HwsFootprint *footprint);

/* Footprints of up to max own contexts that are still alive. Returns how many were written. */
int hws_context_list(HwsFootprint *footprints, int max);

#endif
