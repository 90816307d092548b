#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "core/instance/gate.h"
#include "plugin/decoder.h"
#include "plugin/hook.h"
#include "plugin/outputs.h"
#include "plugin/process.h"
#include "plugin/report.h"
#include "plugin/reuse.h"

/* Long enough for a job that is starting to shrink its context, or for one to end. */
#define GROWTH_PATIENCE (3 * HWS_SECOND)

#define MAX_GPUS 64

/* From SDK 13.1: with this output format or a later one, the program brings the surfaces. */
#define FIRST_OPAQUE_FORMAT 6

typedef struct Decoder {
    CUvideodecoder handle;
    cudaVideoCodec codec;
    HwsGpu gpu;
    cudaVideoSurfaceFormat output_format;
    int pixel_bits;
    HwsSurfaceMap map; /* belongs to the parser's thread */
    HwsReuse *reuse;   /* may be NULL */
    struct Decoder *next;

    /* Driver calls share this lock; reconfiguring takes it alone. */
    pthread_rwlock_t lock;
    CUVIDRECONFIGUREDECODERINFO format; /* with the number of surfaces that there are now */
    int asked;                          /* the number that FFmpeg believes there are */
    int64_t claimed;
    atomic_int failure;

    pthread_mutex_t output_lock; /* taken inside the shared lock */
    HwsOutputs outputs;
} Decoder;

static int (*real_cuvidCreateDecoder)(CUvideodecoder *, CUVIDDECODECREATEINFO *);
static int (*real_cuvidDestroyDecoder)(CUvideodecoder);
static int (*real_cuvidReconfigureDecoder)(CUvideodecoder, CUVIDRECONFIGUREDECODERINFO *);
static int (*real_cuvidDecodePicture)(CUvideodecoder, CUVIDPICPARAMS *);
static int (*real_cuvidMapVideoFrame64)(CUvideodecoder, int, CUdeviceptr *, unsigned *,
                                        CUVIDPROCPARAMS *);
static int (*real_cuvidUnmapVideoFrame64)(CUvideodecoder, CUdeviceptr);

static pthread_rwlock_t list_lock = PTHREAD_RWLOCK_INITIALIZER;
static Decoder *decoders;
static _Thread_local CUvideodecoder *watcher;

static Decoder *find(CUvideodecoder handle)
{
    Decoder *decoder;

    pthread_rwlock_rdlock(&list_lock);
    for (decoder = decoders; decoder && decoder->handle != handle;)
        decoder = decoder->next;
    pthread_rwlock_unlock(&list_lock);
    return decoder;
}

void hws_decoder_watch(CUvideodecoder *handle)
{
    watcher = handle;
}

HwsSurfaceMap *hws_decoder_map(CUvideodecoder handle)
{
    Decoder *decoder = find(handle);
    return decoder ? &decoder->map : NULL;
}

static bool wants_growth(void)
{
    return hws_process()->options.value[HWS_OPT_DECODE_SURFACES] == HWS_SURFACES_GROW;
}

bool hws_decoder_grows(void)
{
    int version = 0;

    return wants_growth() && real_cuvidReconfigureDecoder && hws_driver_load(HWS_CUDA, NULL) >= 0 &&
           !hws_driver.cuDriverGetVersion(&version) && version >= HWS_FIRST_GROWING_DRIVER;
}

/* Of the pixels alone: the driver adds padding and motion vectors. */
static int64_t surface_size(const Decoder *decoder)
{
    return (int64_t)decoder->format.ulWidth * decoder->format.ulHeight * decoder->pixel_bits / 8;
}

/* The surfaces of both kinds that FFmpeg asked for and that have not been needed. */
static int spare_surfaces(const Decoder *decoder)
{
    return HWS_MAX(decoder->asked - (int)decoder->format.ulNumDecodeSurfaces, 0) +
           decoder->outputs.asked - decoder->outputs.count;
}

/* Lets jobs that wait for min_free know how much this decoder may still take. */
static void claim_surfaces(Decoder *decoder, int surfaces)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static HwsClaim claims[MAX_GPUS];
    static int64_t totals[MAX_GPUS];
    int64_t bytes = surfaces * surface_size(decoder);
    int index = decoder->gpu.device % MAX_GPUS;

    if (!*decoder->gpu.uuid)
        return;
    pthread_mutex_lock(&lock);
    totals[index] += bytes - decoder->claimed;
    decoder->claimed = bytes;
    hws_claim_set(&claims[index], &decoder->gpu, totals[index], HWS_FOREVER);
    pthread_mutex_unlock(&lock);
}

static void describe(Decoder *decoder, const CUVIDDECODECREATEINFO *info)
{
    static const int chroma_bits[] = { 8, 12, 16, 24 };

    decoder->codec = info->CodecType;
    decoder->pixel_bits = chroma_bits[info->ChromaFormat & 3] * (info->bitDepthMinus8 ? 2 : 1);
    decoder->asked = decoder->map.count = (int)info->ulNumDecodeSurfaces;
    decoder->output_format = info->OutputFormat;
    /* With two, one and a copy would save nothing. */
    if (info->ulNumOutputSurfaces > 2 && info->ulNumOutputSurfaces <= HWS_MAX_OUTPUTS &&
        hws_outputs_rows(info->OutputFormat, info->ulTargetHeight))
        decoder->outputs.asked = (int)info->ulNumOutputSurfaces;

    decoder->format = (CUVIDRECONFIGUREDECODERINFO){
        .ulWidth = (unsigned)info->ulWidth,
        .ulHeight = (unsigned)info->ulHeight,
        .ulTargetWidth = (unsigned)info->ulTargetWidth,
        .ulTargetHeight = (unsigned)info->ulTargetHeight,
        .ulNumDecodeSurfaces = 1,
    };
    memcpy(&decoder->format.display_area, &info->display_area, sizeof(info->display_area));
    memcpy(&decoder->format.target_rect, &info->target_rect, sizeof(info->target_rect));
}

static HwsSubmit decode;

static int create_growing(CUvideodecoder *handle, const CUVIDDECODECREATEINFO *info)
{
    Decoder *decoder = calloc(1, sizeof(*decoder));
    CUVIDDECODECREATEINFO small = *info;
    CUdevice device;
    int result;

    if (!decoder)
        return HWS_CUDA_OUT_OF_MEMORY;
    describe(decoder, info);
    small.ulNumDecodeSurfaces = decoder->format.ulNumDecodeSurfaces;
    if (decoder->outputs.asked)
        small.ulNumOutputSurfaces = 1;
    /* Only the claims need to know the GPU. */
    if (hws_driver.cuCtxGetDevice(&device) || hws_gpu_get(&decoder->gpu, device, NULL) < 0)
        decoder->gpu = (HwsGpu){ 0 };
    if ((result = real_cuvidCreateDecoder(&decoder->handle, &small))) {
        free(decoder);
        return result;
    }
    decoder->lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    pthread_mutex_init(&decoder->output_lock, NULL);
    decoder->reuse = hws_reuse_new(info, decode, decoder);
    claim_surfaces(decoder, spare_surfaces(decoder));

    pthread_rwlock_wrlock(&list_lock);
    decoder->next = decoders;
    decoders = decoder;
    pthread_rwlock_unlock(&list_lock);
    *handle = decoder->handle;
    if (watcher)
        *watcher = decoder->handle;
    return CUDA_SUCCESS;
}

static int create_fixed(CUvideodecoder *handle, CUVIDDECODECREATEINFO *info)
{
    int result = real_cuvidCreateDecoder(handle, info);

    if (result && info->ulNumDecodeSurfaces > HWS_MAX_SURFACES)
        hws_log(&hws_stderr, HWS_ERROR,
                "NVDEC allows %d decode surfaces and FFmpeg asked for %d, one for each decoder "
                "thread among them. Fewer threads would fix it: put -threads 1 before -i",
                HWS_MAX_SURFACES, (int)info->ulNumDecodeSurfaces);
    return result;
}

static int wrap_cuvidCreateDecoder(CUvideodecoder *handle, CUVIDDECODECREATEINFO *info)
{
    static atomic_flag told = ATOMIC_FLAG_INIT;
    bool grows = hws_decoder_grows();

    if (wants_growth() && !grows) {
        bool asked = hws_options_given(&hws_process()->options, HWS_OPT_DECODE_SURFACES);
        if (!atomic_flag_test_and_set(&told))
            hws_log(&hws_stderr, asked ? HWS_ERROR : HWS_VERBOSE,
                    "decode_surfaces=grow needs driver 570 (CUDA 12.8) or later%s",
                    asked ? ". Update it, or leave the option out" : ", so surfaces are fixed");
        if (asked)
            return HWS_CUDA_INVALID_VALUE;
    }
    /* Over the limit, a refusal now lets FFmpeg decode in software, and one later would not. */
    if (!grows || info->CodecType == cudaVideoCodec_JPEG ||
        info->OutputFormat >= FIRST_OPAQUE_FORMAT ||
        info->DeinterlaceMode != cudaVideoDeinterlaceMode_Weave || info->ulNumDecodeSurfaces < 1 ||
        info->ulNumDecodeSurfaces > HWS_MAX_SURFACES)
        return create_fixed(handle, info);
    return create_growing(handle, info);
}

static int wrap_cuvidDestroyDecoder(CUvideodecoder handle)
{
    Decoder *decoder = find(handle), **link = &decoders;

    if (decoder) {
        int used = (int)decoder->format.ulNumDecodeSurfaces;
        int saved = spare_surfaces(decoder) - (decoder->outputs.asked > 0);

        pthread_rwlock_wrlock(&list_lock);
        while (*link != decoder)
            link = &(*link)->next;
        *link = decoder->next;
        pthread_rwlock_unlock(&list_lock);

        claim_surfaces(decoder, 0);
        hws_report_decoder(&(HwsDecoderRecord){ (int)decoder->format.ulWidth,
                                                (int)decoder->format.ulHeight, decoder->asked, used,
                                                saved * surface_size(decoder) });
        hws_outputs_free(&decoder->outputs);
        hws_reuse_free(decoder->reuse);
        pthread_mutex_destroy(&decoder->output_lock);
        pthread_rwlock_destroy(&decoder->lock);
        free(decoder);
    }
    return real_cuvidDestroyDecoder(handle);
}

/* With the lock held alone. */
static int reconfigure(Decoder *decoder, CUVIDRECONFIGUREDECODERINFO format, int surfaces,
                       int asked)
{
    int result;

    format.ulNumDecodeSurfaces = (unsigned)surfaces;
    if (!(result = real_cuvidReconfigureDecoder(decoder->handle, &format))) {
        decoder->format = format;
        decoder->asked = asked;
        claim_surfaces(decoder, spare_surfaces(decoder));
    }
    return result;
}

static int wrap_cuvidReconfigureDecoder(CUvideodecoder handle, CUVIDRECONFIGUREDECODERINFO *format)
{
    Decoder *decoder = find(handle);
    int result, asked = (int)format->ulNumDecodeSurfaces, surfaces;

    if (!decoder)
        return real_cuvidReconfigureDecoder(handle, format);
    pthread_rwlock_wrlock(&decoder->lock);
    surfaces = (int)decoder->format.ulNumDecodeSurfaces;
    if (asked < surfaces || asked > HWS_MAX_SURFACES)
        surfaces = asked;
    if (!(result = reconfigure(decoder, *format, surfaces, asked)))
        decoder->map.count = HWS_MIN(asked, HWS_MAX_SURFACES);
    pthread_rwlock_unlock(&decoder->lock);
    return result;
}

/* FFmpeg carries on after a failed picture, and those that refer to it would come out wrong. */
static void give_up(Decoder *decoder, int result)
{
    if (atomic_exchange(&decoder->failure, result))
        return;
    hws_log(&hws_stderr, HWS_ERROR,
            "GPU %d %s for another surface of a %ux%u stream (%s), so decoding stops. To make "
            "sure of them at the start, use -o min_free=SIZE or -o decode_surfaces=fixed",
            decoder->gpu.device,
            result == HWS_CUDA_OUT_OF_MEMORY ? "is out of memory" : "refuses a request",
            decoder->format.ulWidth, decoder->format.ulHeight, hws_cuda_error_name(result));
    hws_process_end_ffmpeg();
}

/* After a failure to get a surface: waits and says to try again, or gives up. */
static bool try_again(Decoder *decoder, int result, int64_t deadline)
{
    if (result == HWS_CUDA_OUT_OF_MEMORY && hws_now() < deadline) {
        hws_sleep(50 * HWS_MILLISECOND);
        return true;
    }
    give_up(decoder, result);
    return false;
}

static void grow(Decoder *decoder, int surfaces)
{
    int64_t deadline = hws_now() + GROWTH_PATIENCE;
    int result;

    do {
        result = CUDA_SUCCESS;
        pthread_rwlock_wrlock(&decoder->lock);
        if (!decoder->failure && (int)decoder->format.ulNumDecodeSurfaces < surfaces)
            result = reconfigure(decoder, decoder->format, surfaces, decoder->asked);
        pthread_rwlock_unlock(&decoder->lock);
    } while (result && try_again(decoder, result, deadline));
}

/* Takes the shared lock, once there is such a surface. Returns the decoder's failure, if any. */
static int enter(Decoder *decoder, CUVIDPICPARAMS *picture, int surface)
{
    pthread_rwlock_rdlock(&decoder->lock);
    if (picture)
        surface = hws_picture_highest(picture, decoder->codec, decoder->asked);
    if (surface >= (int)decoder->format.ulNumDecodeSurfaces && surface < decoder->asked) {
        pthread_rwlock_unlock(&decoder->lock);
        grow(decoder, surface + 1);
        pthread_rwlock_rdlock(&decoder->lock);
    }
    if (decoder->failure)
        hws_process_end_ffmpeg();
    return decoder->failure;
}

static int decode(void *opaque, CUVIDPICPARAMS *picture)
{
    Decoder *decoder = opaque;
    int result = enter(decoder, picture, 0);

    if (!result)
        result = real_cuvidDecodePicture(decoder->handle, picture);
    pthread_rwlock_unlock(&decoder->lock);
    return result;
}

static int wrap_cuvidDecodePicture(CUvideodecoder handle, CUVIDPICPARAMS *picture)
{
    Decoder *decoder = find(handle);

    if (!decoder)
        return real_cuvidDecodePicture(handle, picture);
    if (decoder->reuse && !decoder->failure)
        return hws_reuse_decode(decoder->reuse, picture);
    return decode(decoder, picture);
}

static int map_copy(Decoder *decoder, int surface, CUdeviceptr *pixels, unsigned *pitch,
                    CUVIDPROCPARAMS *params)
{
    size_t rows = hws_outputs_rows(decoder->output_format, decoder->format.ulTargetHeight);
    CUdeviceptr mapped;
    int result, count;

    pthread_mutex_lock(&decoder->output_lock);
    count = decoder->outputs.count;
    if (!(result = real_cuvidMapVideoFrame64(decoder->handle, surface, &mapped, pitch, params))) {
        *pixels = mapped;
        result = hws_outputs_copy(&decoder->outputs, pixels, rows * *pitch, params->output_stream);
        hws_cuda_check(&hws_stderr, real_cuvidUnmapVideoFrame64(decoder->handle, mapped),
                       "cuvidUnmapVideoFrame");
    }
    if (decoder->outputs.count != count)
        claim_surfaces(decoder, spare_surfaces(decoder));
    pthread_mutex_unlock(&decoder->output_lock);
    return result;
}

static int wrap_cuvidMapVideoFrame64(CUvideodecoder handle, int surface, CUdeviceptr *pixels,
                                     unsigned *pitch, CUVIDPROCPARAMS *params)
{
    Decoder *decoder = find(handle);
    int64_t deadline = hws_now() + GROWTH_PATIENCE;
    int result;

    if (!decoder)
        return real_cuvidMapVideoFrame64(handle, surface, pixels, pitch, params);
    if (decoder->reuse && (result = hws_reuse_locate(decoder->reuse, &surface)))
        return result;
    do {
        if (!(result = enter(decoder, NULL, surface)))
            result = decoder->outputs.asked
                         ? map_copy(decoder, surface, pixels, pitch, params)
                         : real_cuvidMapVideoFrame64(handle, surface, pixels, pitch, params);
        pthread_rwlock_unlock(&decoder->lock);
    } while (result == HWS_CUDA_OUT_OF_MEMORY && !decoder->failure &&
             try_again(decoder, result, deadline));
    hws_map_read(&decoder->map, surface);
    if (decoder->reuse && !result)
        hws_reuse_mapped(decoder->reuse, surface, *pixels);
    return result;
}

static int wrap_cuvidUnmapVideoFrame64(CUvideodecoder handle, CUdeviceptr pixels)
{
    Decoder *decoder = find(handle);
    int result;

    if (!decoder)
        return real_cuvidUnmapVideoFrame64(handle, pixels);
    pthread_rwlock_rdlock(&decoder->lock);
    pthread_mutex_lock(&decoder->output_lock);
    /* First, since the next frame to be mapped may be given the same address. */
    if (decoder->reuse)
        hws_reuse_unmapped(decoder->reuse, pixels);
    result = decoder->outputs.asked ? hws_outputs_return(&decoder->outputs, pixels)
                                    : real_cuvidUnmapVideoFrame64(handle, pixels);
    pthread_mutex_unlock(&decoder->output_lock);
    pthread_rwlock_unlock(&decoder->lock);
    return result;
}

const HwsHook hws_decoder_hooks[] = {
    HWS_HOOK(cuvidCreateDecoder),
    HWS_HOOK(cuvidDestroyDecoder),
    HWS_HOOK(cuvidReconfigureDecoder),
    HWS_HOOK(cuvidDecodePicture),
    HWS_HOOK(cuvidMapVideoFrame64),
    HWS_HOOK(cuvidUnmapVideoFrame64),
    { NULL },
};
