#include "core/nvdec/growth.h"
#include "core/driver/release.h"
#include "core/instance/failure.h"
#include "core/instance/memory.h"

/* Long enough for a job that is starting to shrink its context, or for one to end. */
#define PATIENCE (3 * HWS_SECOND)

bool hws_growth_enabled(HwsInstance *instance)
{
    return instance->setup.options.value[HWS_OPT_DECODE_SURFACES] == HWS_SURFACES_GROW &&
           hws_release_grows_decoders(instance->setup.driver);
}

static int surface_count(const HwsGrowth *growth)
{
    return (int)growth->format.ulNumDecodeSurfaces;
}

static void promise(HwsGrowth *growth, int surfaces)
{
    int64_t bytes = HWS_MAX(surfaces, 0) * growth->surface_cost;

    hws_memory_promise(growth->instance, growth->seat, bytes - growth->promised);
    growth->promised = bytes;
}

void hws_growth_start(HwsGrowth *growth, const CUVIDDECODECREATEINFO *info, int surfaces)
{
    growth->lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    growth->asked = (int)info->ulNumDecodeSurfaces;
    growth->format = (CUVIDRECONFIGUREDECODERINFO){
        .ulWidth = (unsigned)info->ulWidth,
        .ulHeight = (unsigned)info->ulHeight,
        .ulTargetWidth = (unsigned)info->ulTargetWidth,
        .ulTargetHeight = (unsigned)info->ulTargetHeight,
        .ulNumDecodeSurfaces = (unsigned)surfaces,
    };
    memcpy(&growth->format.display_area, &info->display_area, sizeof(info->display_area));
    memcpy(&growth->format.target_rect, &info->target_rect, sizeof(info->target_rect));
    promise(growth, growth->asked - growth->idle - surfaces);
}

void hws_growth_end(HwsGrowth *growth)
{
    promise(growth, 0);
    pthread_rwlock_destroy(&growth->lock);
}

/* The caller holds lock for writing. */
static int reconfigure(HwsGrowth *growth, CUVIDRECONFIGUREDECODERINFO format, int surfaces,
                       int asked)
{
    HwsInstance *instance = growth->instance;
    int64_t cost = (surfaces - surface_count(growth)) * growth->surface_cost,
            reserved = HWS_MAX(cost, 0);
    int result;

    if (!hws_memory_reserve(instance, HWS_KIND_DECODERS, reserved, "another decode surface"))
        return HWS_GROWTH_CAPPED;
    format.ulNumDecodeSurfaces = (unsigned)surfaces;
    result = instance->setup.driver->cuvidReconfigureDecoder(growth->handle, &format);
    hws_memory_settle(instance, HWS_KIND_DECODERS, reserved, result ? 0 : cost);
    if (!result) {
        growth->format = format;
        growth->asked = asked;
        promise(growth, asked - growth->idle - surfaces);
    }
    return result;
}

int hws_growth_reconfigure(HwsGrowth *growth, const CUVIDRECONFIGUREDECODERINFO *format,
                           bool keep_small)
{
    int asked = (int)format->ulNumDecodeSurfaces, result;

    pthread_rwlock_wrlock(&growth->lock);
    keep_small &= asked <= HWS_MAX_SURFACES;
    result = reconfigure(growth, *format,
                         keep_small ? HWS_MIN(asked, surface_count(growth)) : asked, asked);
    pthread_rwlock_unlock(&growth->lock);
    return result == HWS_GROWTH_CAPPED ? HWS_CUDA_OUT_OF_MEMORY : result;
}

/* FFmpeg carries on after a failed picture, and those that refer to it would come out wrong. */
void hws_growth_fail(HwsGrowth *growth, int result)
{
    growth->failure = result;
    hws_instance_stop(growth->instance);
}

bool hws_growth_retry(HwsGrowth *growth, int result, int64_t *deadline)
{
    bool full = result == HWS_CUDA_OUT_OF_MEMORY;
    unsigned width, height;

    if (!*deadline)
        *deadline = hws_now() + PATIENCE;
    if (full && hws_now() < *deadline) {
        hws_sleep(50 * HWS_MILLISECOND);
        return true;
    }
    pthread_rwlock_rdlock(&growth->lock);
    width = growth->format.ulWidth;
    height = growth->format.ulHeight;
    pthread_rwlock_unlock(&growth->lock);
    /* Log before stopping the instance. A refusal by the cap has been logged already. */
    if (result != HWS_GROWTH_CAPPED && !growth->failure)
        hws_failure_log(
            growth->instance, full ? HWS_FAILURE_OUT_OF_MEMORY : HWS_FAILURE_OTHER,
            HWS_KIND_DECODERS,
            "GPU %d %s for another surface of a %ux%u stream (%s), so decoding stops. To make "
            "sure of them at the start, use -o min_free=SIZE or -o decode_surfaces=fixed",
            growth->seat->gpu.device, full ? "is out of memory" : "refuses a request", width,
            height, hws_cuda_error_name(result));
    hws_growth_fail(growth, result == HWS_GROWTH_CAPPED ? HWS_CUDA_OUT_OF_MEMORY : result);
    return false;
}

static void grow(HwsGrowth *growth, int surfaces)
{
    int64_t deadline = 0;
    int result;

    do {
        result = CUDA_SUCCESS;
        pthread_rwlock_wrlock(&growth->lock);
        if (!growth->failure && surface_count(growth) < surfaces)
            result = reconfigure(growth, growth->format, surfaces, growth->asked);
        pthread_rwlock_unlock(&growth->lock);
    } while (result && hws_growth_retry(growth, result, &deadline));
}

int hws_growth_enter(HwsGrowth *growth, int surface)
{
    pthread_rwlock_rdlock(&growth->lock);
    if (surface >= surface_count(growth) && surface < growth->asked) {
        pthread_rwlock_unlock(&growth->lock);
        grow(growth, surface + 1);
        pthread_rwlock_rdlock(&growth->lock);
    }
    if (growth->failure)
        hws_instance_stop(growth->instance);
    return growth->failure;
}

void hws_growth_leave(HwsGrowth *growth)
{
    pthread_rwlock_unlock(&growth->lock);
}
