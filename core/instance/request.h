/* What is asked of a context, and what came of it. */
#ifndef CORE_INSTANCE_REQUEST_H
#define CORE_INSTANCE_REQUEST_H

#include "core/driver/gpu.h"
#include "core/options/options.h"

typedef struct HwsRequest {
    const HwsGpu *gpu; /* not used when borrowing the current context */
    const HwsOptions *options;
    HwsContextKind kind;
    int64_t auto_stack; /* for an own context; auto leaves a borrowed one alone */
    unsigned flags;     /* for an own context that is not shared */
    bool measure;       /* find its size, at the cost of starting NVML */

    /* The rest may be zero. */
    struct HwsContextPool *pool; /* without one, the context has a single user */
    int64_t waited;              /* how much of the wait option the caller has used up */
    bool (*interrupted)(void *); /* polled while waiting, with NULL; true ends the wait */
} HwsRequest;

/* Any figure may be HWS_UNKNOWN. */
typedef struct HwsFootprint {
    HwsGpu gpu;
    HwsContextKind kind;
    bool remote; /* it is in a server, which holds its memory */

    /* The limits as they were found, and as they were read back after being set. */
    int64_t initial[HWS_LIMIT_COUNT], applied[HWS_LIMIT_COUNT];
    /* The limits now: the driver regrows the stack for kernels that need it. */
    int64_t current[HWS_LIMIT_COUNT];

    int64_t size;        /* of the context alone, with its current stack */
    int64_t stack_saved; /* against the initial stack size */
    int users, peak_users;
} HwsFootprint;

#endif
