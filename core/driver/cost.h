/*
 * How much GPU memory the driver takes for a request, worked out before it is made.
 *
 * The figures for allocations and decoders were fitted to an H200 with driver 580. Wherever they
 * rest on less than that, they are marked as estimates.
 */
#ifndef CORE_DRIVER_COST_H
#define CORE_DRIVER_COST_H

#include "core/driver/gpu.h"

/* The stack size that every context is born with. */
#define HWS_DRIVER_STACK 1024

/* The share of 2 MiB granules that an allocation takes. */
int64_t hws_cost_allocation(int64_t size);

/* An estimate of an idle context with this stack size, for where NVML cannot measure it. */
int64_t hws_cost_context(const HwsGpu *gpu, int64_t stack_size);

typedef struct HwsDecoderCost {
    int64_t own;     /* the driver's working memory, whatever the number of surfaces */
    int64_t surface; /* each decode surface */
    int64_t output;  /* each output surface, or a frame copied from one */
    bool estimated;  /* this codec, chroma format or GPU has not been measured */
} HwsDecoderCost;

HwsDecoderCost hws_cost_decoder(const HwsGpu *gpu, const CUVIDDECODECREATEINFO *info);

static inline int64_t hws_cost_total(const HwsDecoderCost *cost, int64_t surfaces, int64_t outputs)
{
    return cost->own + surfaces * cost->surface + outputs * cost->output;
}

/* An estimate of an NVENC session without its input buffers. It has never been measured. */
int64_t hws_cost_encoder(int64_t width, int64_t height, int b_frames);

#endif
