/* Asking NVENC what it can do, and why an encoder could not be opened. */
#include "libavcodec-nvenc/encoder.h"

#include <libavutil/pixdesc.h>

int hwslim_encoder_query(const AVBufferRef *device, enum AVCodecID codec, HwslimEncoderCaps *caps)
{
    const HwsLog *log = HWS_AV_LOG(NULL);
    const AVCUDADeviceContext *cuda = hws_cuda_device(device, log);
    HwsNvencCodec found = { 0 };
    HwsNvenc nvenc = { 0 };
    int ret = cuda ? hws_nvenc_query(&nvenc, cuda->cuda_ctx, log) : AVERROR(EINVAL);

    for (int i = 0; i < HWS_NVENC_CODECS && ret >= 0; i++)
        if (!strcmp(avcodec_get_name(codec), hws_nvenc_codec_names[i]))
            found = nvenc.codecs[i];
    *caps = (HwslimEncoderCaps){ nvenc.api_version, nvenc.driver_api_version, found.supported,
                                 found.min_width,   found.min_height,         found.max_width,
                                 found.max_height,  found.max_bit_depth,      found.max_b_frames };
    return hws_to_averror(ret);
}

/* libavcodec may need a newer API than we do, and says so with the ENOSYS of a lacking feature. */
static bool plain_encoder_opens(const HwslimEncoder *encoder, const AVCodec *codec)
{
    AVCodecContext *context = avcodec_alloc_context3(codec);
    int ret = 0;

    if (context) {
        context->width = context->height = 256;
        context->time_base = (AVRational){ 1, 25 };
        context->max_b_frames = 0;
        context->log_level_offset = AV_LOG_DEBUG;
        ret = hws_encoder_open_on_device(context, encoder->device, AV_PIX_FMT_NV12);
    }
    avcodec_free_context(&context);
    return ret != AVERROR(ENOSYS);
}

/* libavcodec's codes do not tell the causes apart, so ask NVENC. */
int hws_encoder_diagnose(const HwslimEncoder *encoder, const AVCodec *codec, int error,
                         const HwsLog *log)
{
    const char *name = hws_nvenc_codec_names[encoder->codec];
    int depth = av_pix_fmt_desc_get(encoder->pixel_format)->comp[0].depth;
    HwsNvenc nvenc;
    const HwsNvencCodec *caps = &nvenc.codecs[encoder->codec];
    int ret = hws_nvenc_query(&nvenc, hws_cuda_device(encoder->device, log)->cuda_ctx, log);

    if (ret < 0)
        return hws_to_averror(ret);
    if (!codec)
        return hws_fail(log, HWSLIM_ERROR_UNSUPPORTED, "this build of FFmpeg has no %s_nvenc",
                        name);
    if (!caps->supported && error == AVERROR(ENOSYS))
        return hws_fail(log, HWSLIM_ERROR_UNSUPPORTED, "this GPU does not encode %s", name);
    if (caps->supported &&
        (encoder->width > caps->max_width || encoder->height > caps->max_height ||
         encoder->width < caps->min_width || encoder->height < caps->min_height))
        return hws_fail(log, HWSLIM_ERROR_UNSUPPORTED,
                        "this GPU encodes %s from %dx%d to %dx%d, not at %dx%d", name,
                        caps->min_width, caps->min_height, caps->max_width, caps->max_height,
                        encoder->width, encoder->height);
    if (error != AVERROR(ENOSYS))
        return error;
    if (depth > 8 && caps->max_bit_depth == 8)
        return hws_fail(log, HWSLIM_ERROR_UNSUPPORTED, "this GPU encodes %s in 8 bits only", name);
    if (!plain_encoder_opens(encoder, codec))
        return hws_fail(
            log, HWSLIM_ERROR_DRIVER_TOO_OLD,
            "the driver is too old for this FFmpeg: it offers NVENC API %d.%d. Update it",
            nvenc.driver_api_version >> 4, nvenc.driver_api_version & 15);
    return hws_fail(log, HWSLIM_ERROR_UNSUPPORTED,
                    "NVENC does not support %s with these options here",
                    av_get_pix_fmt_name(encoder->pixel_format));
}
