/* Deciding, before a decoder is made, what it starts with and whether it is made at all. */
#ifndef CORE_NVDEC_PLAN_H
#define CORE_NVDEC_PLAN_H

#include "core/driver/cost.h"
#include "core/instance/instance.h"

typedef struct HwsPlan {
    CUVIDDECODECREATEINFO full;  /* what FFmpeg may come to use */
    CUVIDDECODECREATEINFO first; /* what the driver is asked for */
    HwsSeat *seat;
    HwsDecoderCost cost;
    bool grows, copies_outputs;
    int idle; /* surfaces of each kind in full that are sure to stay unused */
} HwsPlan;

/*
 * Plan a decoder on the current context, and reserve hws_plan_cost() for it. Returns a CUresult; a
 * refusal has been logged.
 */
int hws_plan_decoder(HwsPlan *plan, HwsInstance *instance, const CUVIDDECODECREATEINFO *info);

static inline int64_t hws_plan_cost(const HwsPlan *plan)
{
    return hws_cost_total(&plan->cost, (int64_t)plan->first.ulNumDecodeSurfaces,
                          (int64_t)plan->first.ulNumOutputSurfaces);
}

/* Log why the driver refused the planned decoder, where FFmpeg's own message would not say. */
void hws_plan_explain(const HwsPlan *plan, HwsInstance *instance, int result);

#endif
