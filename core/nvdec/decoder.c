#include <stdlib.h>

#include "core/instance/failure.h"
#include "core/instance/memory.h"
#include "core/nvdec/decoder.h"
#include "core/nvdec/outputs.h"
#include "core/nvdec/plan.h"
#include "core/nvdec/reuse.h"

struct HwsDecoder {
    HwsInstance *instance;
    HwsPlan plan;
    bool trimmed; /* FFmpeg believes in more surfaces than plan.full has */
    HwsGrowth growth;
    HwsReuse *reuse;   /* may be NULL */
    HwsSurfaceMap map; /* a *_cuvid decoder parses and maps on one thread, and no other uses this */
    bool has_parser;

    pthread_mutex_t output_lock; /* guards outputs; taken inside growth's lock */
    HwsOutputs outputs;
};

static void count_decoder(HwsInstance *instance, int change)
{
    hws_instance_lock(instance);
    instance->record.summary.decoders += change;
    hws_instance_publish_and_unlock(instance);
}

/* Decodes a picture that names real surfaces. */
static int submit(void *opaque, CUVIDPICPARAMS *picture)
{
    HwsDecoder *decoder = opaque;
    HwsGrowth *growth = &decoder->growth;
    int result = hws_growth_enter(
        growth, hws_picture_highest(picture, decoder->plan.full.CodecType, growth->asked));

    if (!result)
        result = decoder->instance->setup.driver->cuvidDecodePicture(growth->handle, picture);
    hws_growth_leave(growth);
    return result;
}

static void start(HwsDecoder *decoder, HwsInstance *instance, CUvideodecoder handle)
{
    const HwsPlan *plan = &decoder->plan;

    decoder->instance = hws_instance_ref(instance);
    decoder->growth = (HwsGrowth){ instance, plan->seat, handle, plan->cost.surface, plan->idle };
    hws_growth_start(&decoder->growth, &plan->full, (int)plan->first.ulNumDecodeSurfaces);
    pthread_mutex_init(&decoder->output_lock, NULL);
    if (plan->copies_outputs)
        hws_outputs_start(&decoder->outputs, &decoder->growth, &plan->full, plan->cost.output);
    if (plan->grows) {
        decoder->reuse = hws_reuse_new(&plan->full, submit, decoder);
        decoder->map.count = decoder->growth.asked;
    }
    count_decoder(instance, 1);
}

int hws_decoder_create(HwsDecoder **decoder, HwsInstance *instance, CUvideodecoder *handle,
                       const CUVIDDECODECREATEINFO *info)
{
    HwsDecoder *made = calloc(1, sizeof(*made));
    int result = made ? hws_plan_decoder(&made->plan, instance, info) : HWS_CUDA_OUT_OF_MEMORY;

    *decoder = NULL;
    if (!result) {
        CUVIDDECODECREATEINFO first = made->plan.first;
        int64_t cost = hws_plan_cost(&made->plan);

        result = instance->setup.driver->cuvidCreateDecoder(handle, &first);
        hws_memory_settle(instance, HWS_KIND_DECODERS, cost, result ? 0 : cost);
        if (result)
            hws_plan_explain(&made->plan, instance, result);
    }
    if (result) {
        free(made);
        return result;
    }
    made->trimmed = made->plan.full.ulNumDecodeSurfaces < info->ulNumDecodeSurfaces;
    start(made, instance, *handle);
    *decoder = made;
    return CUDA_SUCCESS;
}

static void report(const HwsDecoder *decoder)
{
    const HwsSetup *setup = &decoder->instance->setup;
    const HwsGrowth *growth = &decoder->growth;
    const HwsDecoderCost *cost = &decoder->plan.cost;
    HwsDecoderRecord record = { (int)growth->format.ulWidth, (int)growth->format.ulHeight,
                                growth->asked, (int)growth->format.ulNumDecodeSurfaces };

    record.saved = HWS_MAX(record.asked - record.used, 0) * cost->surface;
    if (decoder->plan.copies_outputs)
        record.saved += (decoder->outputs.asked - decoder->outputs.count - 1) * cost->output;
    hws_log(&setup->log, HWS_VERBOSE, "a %dx%d decoder used %d of %d surfaces; MiB saved: %d",
            record.width, record.height, record.used, record.asked, hws_mib(record.saved));
    hws_report_decoder(setup->process->report, &record);
}

int hws_decoder_destroy(HwsDecoder *decoder)
{
    HwsInstance *instance = decoder->instance;
    const HwsPlan *plan = &decoder->plan;
    int64_t cost = hws_cost_total(&plan->cost, decoder->growth.format.ulNumDecodeSurfaces,
                                  (int64_t)plan->first.ulNumOutputSurfaces);
    int result;

    if (plan->grows)
        report(decoder);
    if (plan->copies_outputs)
        hws_outputs_end(&decoder->outputs);
    hws_growth_end(&decoder->growth);
    result = instance->setup.driver->cuvidDestroyDecoder(decoder->growth.handle);
    hws_memory_settle(instance, HWS_KIND_DECODERS, 0, -cost);
    count_decoder(instance, -1);
    hws_reuse_free(decoder->reuse);
    pthread_mutex_destroy(&decoder->output_lock);
    free(decoder);
    hws_instance_unref(instance);
    return result;
}

int hws_decoder_reconfigure(HwsDecoder *decoder, const CUVIDRECONFIGUREDECODERINFO *format)
{
    int result = hws_growth_reconfigure(&decoder->growth, format, decoder->plan.grows);

    if (!result)
        decoder->map.count = HWS_MIN(decoder->growth.asked, HWS_MAX_SURFACES);
    return result;
}

int hws_decoder_decode(HwsDecoder *decoder, CUVIDPICPARAMS *picture)
{
    HwsGrowth *growth = &decoder->growth;

    /* FFmpeg would drop the picture and still end with status 0. */
    if (decoder->trimmed && picture->CurrPicIdx >= growth->asked && !growth->failure) {
        hws_failure_log(
            decoder->instance, HWS_FAILURE_OTHER, HWS_KIND_DECODERS,
            "FFmpeg holds more pictures than the decoder's %d surfaces, so decoding stops. "
            "Make the filters and the encoder hold fewer frames",
            growth->asked);
        hws_growth_fail(growth, HWS_CUDA_INVALID_VALUE);
    }
    if (decoder->reuse && !growth->failure)
        return hws_reuse_decode(decoder->reuse, picture);
    return submit(decoder, picture);
}

/* The caller has entered the decoder. */
static int map_surface(HwsDecoder *decoder, int surface, CUdeviceptr *pixels, unsigned *pitch,
                       CUVIDPROCPARAMS *params)
{
    int result;

    if (!decoder->plan.copies_outputs)
        return decoder->instance->setup.driver->cuvidMapVideoFrame64(
            decoder->growth.handle, surface, pixels, pitch, params);
    pthread_mutex_lock(&decoder->output_lock);
    result = hws_outputs_map(&decoder->outputs, surface, pixels, pitch, params);
    pthread_mutex_unlock(&decoder->output_lock);
    return result;
}

int hws_decoder_map(HwsDecoder *decoder, int number, CUdeviceptr *pixels, unsigned *pitch,
                    CUVIDPROCPARAMS *params)
{
    HwsGrowth *growth = &decoder->growth;
    int surface = number, result = growth->failure;
    int64_t deadline = 0;

    if (result || (decoder->reuse && (result = hws_reuse_locate(decoder->reuse, &surface))))
        return result;
    do {
        if (!(result = hws_growth_enter(growth, surface)))
            result = map_surface(decoder, surface, pixels, pitch, params);
        hws_growth_leave(growth);
    } while ((result == HWS_CUDA_OUT_OF_MEMORY || result == HWS_GROWTH_CAPPED) &&
             decoder->plan.grows && !growth->failure &&
             hws_growth_retry(growth, result, &deadline));
    if (decoder->has_parser)
        hws_map_read(&decoder->map, surface);
    if (decoder->reuse && !result)
        hws_reuse_mapped(decoder->reuse, surface, *pixels);
    return result == HWS_GROWTH_CAPPED ? HWS_CUDA_OUT_OF_MEMORY : result;
}

int hws_decoder_unmap(HwsDecoder *decoder, CUdeviceptr pixels)
{
    int result;

    /* Not with hws_growth_enter(), since a decoder that has failed still takes its frames back. */
    pthread_rwlock_rdlock(&decoder->growth.lock);
    pthread_mutex_lock(&decoder->output_lock);
    /* First, since the next frame to be mapped may be given the same address. */
    if (decoder->reuse)
        hws_reuse_unmapped(decoder->reuse, pixels);
    if (decoder->plan.copies_outputs)
        result = hws_outputs_unmap(&decoder->outputs, pixels);
    else
        result =
            decoder->instance->setup.driver->cuvidUnmapVideoFrame64(decoder->growth.handle, pixels);
    pthread_mutex_unlock(&decoder->output_lock);
    pthread_rwlock_unlock(&decoder->growth.lock);
    return result;
}

HwsSurfaceMap *hws_decoder_parser_map(HwsDecoder *decoder)
{
    decoder->has_parser = decoder->plan.grows;
    return decoder->has_parser ? &decoder->map : NULL;
}
