#include <stdio.h>

#include "core/instance/failure.h"
#include "core/instance/memory.h"
#include "core/nvdec/outputs.h"
#include "core/nvdec/plan.h"

/* From SDK 13.1: with this output format or a later one, the program brings the surfaces. */
#define FIRST_OPAQUE_FORMAT 6

/* With this much free beyond a decoder's cost, memory is not what the driver lacks. */
#define AMPLE_ROOM HWS_GIB

/* What libavcodec's NVENC encoders use by default. */
#define USUAL_B_FRAMES 3
#define USUAL_INPUT_BUFFERS 16

/* The *_cuvid decoders pass cudaVideoCreate_PreferCUVID. */
static bool is_hwaccel(const CUVIDDECODECREATEINFO *info)
{
    return info->ulCreationFlags == cudaVideoCreate_Default;
}

static bool can_grow(const CUVIDDECODECREATEINFO *info)
{
    return info->CodecType != cudaVideoCodec_JPEG && info->OutputFormat < FIRST_OPAQUE_FORMAT &&
           info->DeinterlaceMode == cudaVideoDeinterlaceMode_Weave &&
           info->ulNumDecodeSurfaces >= 1;
}

/* For a driver that cannot grow decoders. False if the user insisted, and so none is made. */
static bool accept_fixed_surfaces(HwsInstance *instance)
{
    const HwsOptions *options = &instance->setup.options;
    bool insisted = hws_options_given(options, HWS_OPT_DECODE_SURFACES);

    if (options->value[HWS_OPT_DECODE_SURFACES] != HWS_SURFACES_GROW)
        return true;
    if (hws_instance_notice(instance, HWS_NOTICE_FIXED_SURFACES))
        hws_log(&instance->setup.log, insisted ? HWS_ERROR : HWS_VERBOSE,
                "decode_surfaces=grow needs driver 570 (CUDA 12.8) or later%s",
                insisted ? ". Update it, or leave the option out" : ", so surfaces are fixed");
    return !insisted;
}

static const char *describe(char text[96], const HwsPlan *plan, const char *suffix)
{
    snprintf(text, 96, "a %lux%lu decoder%s", plan->full.ulWidth, plan->full.ulHeight, suffix);
    return text;
}

/*
 * FFmpeg decodes in software if a decoder is refused at the start, but has no way out if it fails
 * to grow. So where that fallback exists, the full size has to fit now.
 */
static bool fits_at_full_size(const HwsPlan *plan, HwsInstance *instance)
{
    int64_t surfaces = (int64_t)plan->full.ulNumDecodeSurfaces;
    int64_t outputs = (int64_t)plan->full.ulNumOutputSurfaces + plan->copies_outputs;
    int64_t size = hws_cost_total(&plan->cost, surfaces, outputs), room, promised, frames;
    int64_t encoder = 0;
    size_t free, total;
    char what[96];

    pthread_mutex_lock(&instance->lock);
    room = hws_account_room(&instance->account);
    promised = plan->seat->promised;
    /*
     * An encoder is opened after the first frame, and would take the room that the decoder needs.
     */
    if (instance->setup.may_encode && !instance->record.summary.sessions)
        encoder = hws_cost_encoder((int64_t)plan->full.ulWidth, (int64_t)plan->full.ulHeight,
                                   USUAL_B_FRAMES) +
                  USUAL_INPUT_BUFFERS * plan->cost.output;
    /*
     * With one output surface, FFmpeg also copies pictures into frames of its own. Room for them is
     * asked for only out of what the context has saved, so that no decoder is refused that stock
     * FFmpeg would get.
     */
    frames = outputs > 1
                 ? 0
                 : HWS_MIN(surfaces * plan->cost.output, HWS_MAX(instance->contexts_saved, 0));
    pthread_mutex_unlock(&instance->lock);

    describe(what, plan, " at its full size");
    if (size + encoder + promised > room) {
        hws_failure_capped(
            instance, HWS_KIND_DECODERS, size + encoder,
            encoder ? describe(what, plan, " at its full size, with an encoder after it,") : what);
        return false;
    }
    if (plan->grows && !instance->setup.driver->cuMemGetInfo(&free, &total) &&
        size + frames + promised > (int64_t)free) {
        hws_failure_out_of_memory(instance, HWS_KIND_DECODERS, size + frames, what);
        return false;
    }
    return true;
}

int hws_plan_decoder(HwsPlan *plan, HwsInstance *instance, const CUVIDDECODECREATEINFO *info)
{
    const HwsSetup *setup = &instance->setup;
    bool enabled = hws_growth_enabled(instance),
         falls_back = setup->may_fall_back && is_hwaccel(info);
    char what[96];

    *plan = (HwsPlan){ .full = *info, .grows = enabled && can_grow(info) };
    if (!enabled && !accept_fixed_surfaces(instance))
        return HWS_CUDA_INVALID_VALUE;
    if (!(plan->seat = hws_instance_current_seat(instance)))
        return CUDA_ERROR_UNKNOWN;

    if (is_hwaccel(info)) {
        hws_spares_fit(&setup->spares, &plan->full, plan->grows);
        plan->idle = setup->spares.idle ? setup->spares.count : 0;
    }
    /* Past NVDEC's limit, a refusal now lets FFmpeg decode in software, and one later would not. */
    plan->grows &= plan->full.ulNumDecodeSurfaces <= HWS_MAX_SURFACES;
    plan->copies_outputs = plan->grows && hws_outputs_worthwhile(&plan->full);
    plan->first = plan->full;
    if (plan->grows)
        plan->first.ulNumDecodeSurfaces = 1;
    if (plan->copies_outputs)
        plan->first.ulNumOutputSurfaces = 1;
    plan->cost = hws_cost_decoder(&plan->seat->gpu, info);
    if (plan->cost.estimated)
        hws_memory_mark_estimated(instance, HWS_KIND_DECODERS);

    if (falls_back && !fits_at_full_size(plan, instance)) {
        hws_log(&setup->log, HWS_WARNING,
                "the decoder is refused now, so that FFmpeg can decode in software where the "
                "command allows it");
        return HWS_CUDA_OUT_OF_MEMORY;
    }
    if (hws_memory_reserve(instance, HWS_KIND_DECODERS, hws_plan_cost(plan),
                           describe(what, plan, "")))
        return CUDA_SUCCESS;
    if (!falls_back)
        hws_instance_stop(instance);
    return HWS_CUDA_OUT_OF_MEMORY;
}

void hws_plan_explain(const HwsPlan *plan, HwsInstance *instance, int result)
{
    int asked = (int)plan->full.ulNumDecodeSurfaces;
    size_t free, total;
    char what[96];

    if (result == HWS_CUDA_OUT_OF_MEMORY && !instance->setup.driver->cuMemGetInfo(&free, &total) &&
        (int64_t)free > hws_plan_cost(plan) + AMPLE_ROOM)
        hws_failure_log(
            instance, HWS_FAILURE_OTHER, HWS_KIND_DECODERS,
            "GPU %d refuses another decoder, though it has %d MiB free. The driver allows only "
            "so many at once (about 280 on an H200). Stop a job, or use another GPU",
            plan->seat->gpu.device, hws_mib((int64_t)free));
    else if (result == HWS_CUDA_OUT_OF_MEMORY)
        hws_failure_out_of_memory(instance, HWS_KIND_DECODERS, hws_plan_cost(plan),
                                  describe(what, plan, ""));
    else if (asked < 1)
        hws_failure_log(
            instance, HWS_FAILURE_OTHER, HWS_KIND_DECODERS,
            "a decoder was given a pool that names no surfaces: " HWS_NO_POOL_FOR_NVDEC);
    else if (asked > HWS_MAX_SURFACES && is_hwaccel(&plan->full))
        hws_failure_log(
            instance, HWS_FAILURE_OTHER, HWS_KIND_DECODERS,
            "NVDEC allows %d decode surfaces and FFmpeg asked for %d, among them one for each "
            "decoder thread and each of -extra_hw_frames. Fewer threads would fix it: lower "
            "-threads before -i, or -extra_hw_frames, by %d in all",
            HWS_MAX_SURFACES, asked, asked - HWS_MAX_SURFACES);
    if (result == HWS_CUDA_OUT_OF_MEMORY || asked <= HWS_MAX_SURFACES || is_hwaccel(&plan->full))
        return;
    hws_failure_log(instance, HWS_FAILURE_OTHER, HWS_KIND_DECODERS,
                    "NVDEC allows %d decode surfaces and FFmpeg asked for %d. Lower the decoder's "
                    "-surfaces or -extra_hw_frames",
                    HWS_MAX_SURFACES, asked);
    /* A *_cuvid decoder has no fallback, and would make the same request for ever. */
    hws_instance_stop(instance);
}
