#include "libavutil-hwcontext/glue.h"

#include <hwslim/nvenc.h>

/* libavcodec adds these to what a stream needs, for frames that the caller holds. */
#define SPARE_SURFACES 3

static bool can_use_cuda(const AVCodec *codec)
{
    const AVCodecHWConfig *config;

    for (int i = 0; (config = avcodec_get_hw_config(codec, i)); i++)
        if (config->device_type == AV_HWDEVICE_TYPE_CUDA &&
            config->methods & AV_CODEC_HW_CONFIG_METHOD_HW_DEVICE_CTX)
            return true;
    return false;
}

/* Whether a frame keeps its decode surface for as long as it is held, rather than being a copy. */
static bool frames_hold_surfaces(const AVCodecContext *decoder)
{
#ifdef AV_HWACCEL_FLAG_UNSAFE_OUTPUT
    return decoder->hwaccel_flags & AV_HWACCEL_FLAG_UNSAFE_OUTPUT;
#else
    return true;
#endif
}

int hwslim_decoder_attach(AVCodecContext *decoder, AVBufferRef *device, int queue)
{
    const HwsLog *log = HWS_AV_LOG(decoder);
    int threads = hwslim_device_decode_threads(device), ret;

    if (!hws_cuda_device(device, log))
        return AVERROR(EINVAL);
    if (avcodec_is_open(decoder))
        return hws_fail(log, AVERROR(EINVAL), "attach the device before the decoder is opened");
    if (queue < 0 || (frames_hold_surfaces(decoder) && queue > HWS_MAX_SURFACES))
        return hws_fail(log, AVERROR(EINVAL),
                        "a queue of %d frames does not fit NVDEC's %d surfaces", queue,
                        HWS_MAX_SURFACES);
    if (decoder->codec && !can_use_cuda(decoder->codec))
        return hws_fail(log, HWSLIM_ERROR_UNSUPPORTED, "the decoder %s cannot use NVDEC",
                        decoder->codec->name);
    if (decoder->hw_frames_ctx)
        hws_log(log, HWS_WARNING,
                "libavcodec will drop the decoder's pool: " HWS_NO_POOL_FOR_NVDEC);
    if ((ret = av_buffer_replace(&decoder->hw_device_ctx, device)) < 0)
        return ret;
    if (threads && decoder->thread_count <= 1)
        decoder->thread_count = threads;
    decoder->extra_hw_frames = frames_hold_surfaces(decoder) ? FFMAX(queue - SPARE_SURFACES, 0) : 0;
    return 0;
}

int hwslim_decoder_get_buffer(HwslimHostPool *pool, AVCodecContext *decoder, AVFrame *frame,
                              int flags)
{
    int width = frame->width, height = frame->height, alignments[AV_NUM_DATA_POINTERS], ret;

    if (decoder->codec_type != AVMEDIA_TYPE_VIDEO || decoder->hw_frames_ctx ||
        !(decoder->codec->capabilities & AV_CODEC_CAP_DR1))
        return avcodec_default_get_buffer2(decoder, frame, flags);
    /* Decoders write whole blocks, past the picture's edge. */
    avcodec_align_dimensions2(decoder, &frame->width, &frame->height, alignments);
    ret = hwslim_transfer_pool_get(pool, frame);
    frame->width = width;
    frame->height = height;
    return ret;
}
