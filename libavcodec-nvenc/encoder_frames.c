/* Getting frames to the encoder, across the bus if need be, and packets from it. */
#include "libavcodec-nvenc/encoder.h"

#include <libavutil/pixdesc.h>
#include <libswscale/swscale.h>

/* One frame crosses the bus while the one before it is encoded. */
#define DEPTH 2

void hws_encoder_stop(HwslimEncoder *encoder)
{
    AVFrame *frame;

    while (encoder->ready && av_fifo_read(encoder->ready, &frame, 1) >= 0)
        av_frame_free(&frame);
    av_fifo_freep2(&encoder->ready);
    hwslim_transfer_free(&encoder->transfer);
    sws_freeContext(encoder->converter);
    encoder->converter = NULL;
}

/* NVENC is told only the first plane's address and pitch, and takes the others' for granted. */
static bool has_nvenc_layout(const AVFrame *frame, const AVHWFramesContext *frames)
{
    bool yuv420p = frames->sw_format == AV_PIX_FMT_YUV420P;
    uintptr_t next = (uintptr_t)frame->data[0] + (size_t)frame->linesize[0] * frames->height;
    int second = yuv420p ? 2 : 1, pitch = frame->linesize[0] >> yuv420p;
    int rows = frames->height >> yuv420p;

    if (frame->data[1] &&
        ((uintptr_t)frame->data[second] != next || frame->linesize[second] != pitch))
        return false;
    return !frame->data[2] || ((uintptr_t)frame->data[3 - second] == next + (size_t)pitch * rows &&
                               frame->linesize[3 - second] == pitch);
}

static int check_frame(const HwslimEncoder *encoder, const AVFrame *frame, const HwsLog *log)
{
    const AVHWFramesContext *frames = hws_cuda_frames(frame);
    enum AVPixelFormat format = frames ? frames->sw_format : frame->format;
    const AVCodecContext *context = encoder->context;
    const AVCUDADeviceContext *own, *theirs;

    if (frame->width != context->width || frame->height != context->height ||
        format != encoder->input_format)
        return hws_fail(
            log, AVERROR(EINVAL), "the frame is %dx%d %s, and the encoder is set to %dx%d %s",
            frame->width, frame->height,
            av_get_pix_fmt_name(format) ? av_get_pix_fmt_name(format) : "without a format",
            context->width, context->height, av_get_pix_fmt_name(encoder->input_format));
    if (!frames)
        return 0;
    own = encoder->device ? hws_cuda_device(encoder->device, log) : NULL;
    theirs = frames->device_ctx->hwctx;
    if (!own || own->cuda_ctx != theirs->cuda_ctx)
        return hws_fail(log, AVERROR(EINVAL), "the frame is not of the encoder's CUDA context");
    if (!encoder->fallback_cause && !has_nvenc_layout(frame, frames))
        return hws_fail(log, AVERROR(EINVAL),
                        "NVENC needs a frame's planes one after another, with matching pitches");
    return 0;
}

/* NVENC waits for the encoder's own stream alone, so a frame from another needs the queue too. */
static bool needs_transfer(const HwslimEncoder *encoder, const AVFrame *frame)
{
    const AVHWFramesContext *frames = hws_cuda_frames(frame);

    if (encoder->fallback_cause)
        return frames;
    return !frames ||
           hwslim_device_stream(frames->device_ref) != hwslim_device_stream(encoder->device);
}

static int make_ready(HwslimEncoder *encoder, AVFrame *frame)
{
    int ret = frame ? av_fifo_write(encoder->ready, &frame, 1) : AVERROR(ENOMEM);

    if (ret < 0)
        av_frame_free(&frame);
    return ret;
}

/* Moves finished frames to ready, waiting for as many as it takes to leave keep in flight. */
static int collect(HwslimEncoder *encoder, int keep)
{
    int ret = 0;

    while (ret >= 0 && encoder->transfer && hwslim_transfer_pending(encoder->transfer)) {
        AVFrame *frame = av_frame_alloc();
        bool wait = hwslim_transfer_pending(encoder->transfer) > keep;

        if (frame && (ret = hwslim_transfer_receive(encoder->transfer, frame, wait, NULL)) < 0)
            av_frame_free(&frame);
        else
            ret = make_ready(encoder, frame);
    }
    return ret == AVERROR(EAGAIN) ? 0 : ret;
}

static int accept_frame(HwslimEncoder *encoder, const AVFrame *frame)
{
    int depth = encoder->one_in_flight ? 1 : DEPTH;
    int ret = 0;

    if (!needs_transfer(encoder, frame))
        return (ret = collect(encoder, 0)) < 0 ? ret : make_ready(encoder, av_frame_clone(frame));
    if (!encoder->transfer)
        ret = hwslim_transfer_create(&encoder->transfer, encoder->device, depth,
                                     encoder->fallback_cause ? HWSLIM_TRANSFER_DOWNLOAD : 0, NULL);
    if (ret < 0 || (ret = hwslim_transfer_send(encoder->transfer, frame, NULL, NULL)) < 0)
        return ret;
    return collect(encoder, depth - 1);
}

int hwslim_encoder_send_frame(HwslimEncoder *encoder, const AVFrame *frame)
{
    const HwsLog *log = HWS_AV_LOG(encoder);
    int ret;

    if (!encoder->context)
        return hws_fail(log, AVERROR(EINVAL), "the encoder is not open");
    if (encoder->flushing)
        return AVERROR_EOF;
    if (!encoder->ready && !(encoder->ready = av_fifo_alloc2(DEPTH + 1, sizeof(AVFrame *), 0)))
        return AVERROR(ENOMEM);
    if (!frame) {
        encoder->flushing = true;
        return collect(encoder, 0);
    }
    if (av_fifo_can_read(encoder->ready))
        return AVERROR(EAGAIN);
    if ((ret = check_frame(encoder, frame, log)) >= 0 && (ret = accept_frame(encoder, frame)) >= 0)
        encoder->frames_in++;
    return ret;
}

/* For a fallback that does not take the frames' format. */
static int convert(HwslimEncoder *encoder, AVFrame *frame)
{
    AVFrame *converted = av_frame_alloc();
    int ret = AVERROR(ENOMEM);

    encoder->converter = sws_getCachedContext(
        encoder->converter, frame->width, frame->height, frame->format, frame->width, frame->height,
        encoder->context->pix_fmt, SWS_BICUBIC, NULL, NULL, NULL);
    if (converted && encoder->converter) {
        converted->format = encoder->context->pix_fmt;
        converted->width = frame->width;
        converted->height = frame->height;
        if ((ret = av_frame_get_buffer(converted, 0)) >= 0 &&
            (ret = av_frame_copy_props(converted, frame)) >= 0)
            ret =
                sws_scale(encoder->converter, (const uint8_t *const *)frame->data, frame->linesize,
                          0, frame->height, converted->data, converted->linesize);
    }
    if (ret >= 0) {
        av_frame_unref(frame);
        av_frame_move_ref(frame, converted);
    }
    av_frame_free(&converted);
    return ret;
}

static int encode(HwslimEncoder *encoder, AVFrame *frame)
{
    AVCodecContext *context = encoder->context;
    int ret;

    if (encoder->new_bitrate && encoder->frames_out >= encoder->new_bitrate_from) {
        if (context->rc_max_rate && context->bit_rate)
            context->rc_max_rate =
                av_rescale(context->rc_max_rate, encoder->new_bitrate, context->bit_rate);
        context->bit_rate = encoder->new_bitrate;
        encoder->new_bitrate = 0;
    }
    encoder->frames_out++;
    /* A decoded frame says what it was, which libx264 would take as an order. */
    if (frame->pict_type != AV_PICTURE_TYPE_I)
        frame->pict_type = AV_PICTURE_TYPE_NONE;
    if (frame->format != context->pix_fmt && (ret = convert(encoder, frame)) < 0)
        return ret;
    return avcodec_send_frame(context, frame);
}

int hwslim_encoder_receive_packet(HwslimEncoder *encoder, AVPacket *packet)
{
    AVFrame *frame;
    int ret;

    if (!encoder->context)
        return hws_fail(HWS_AV_LOG(encoder), AVERROR(EINVAL), "the encoder is not open");
    while ((ret = avcodec_receive_packet(encoder->context, packet)) == AVERROR(EAGAIN) &&
           encoder->ready) {
        if (!av_fifo_can_read(encoder->ready) &&
            (ret = collect(encoder, encoder->flushing ? 0 : DEPTH)) < 0)
            break;
        if (av_fifo_read(encoder->ready, &frame, 1) >= 0) {
            ret = encode(encoder, frame);
            av_frame_free(&frame);
        } else {
            ret = encoder->flushing ? avcodec_send_frame(encoder->context, NULL) : AVERROR(EAGAIN);
        }
        if (ret < 0)
            break;
    }
    return ret;
}

int hwslim_encoder_set_bitrate(HwslimEncoder *encoder, int64_t bits_per_second)
{
    if (!encoder->context || bits_per_second < 1 || bits_per_second > INT_MAX)
        return hws_fail(HWS_AV_LOG(encoder), AVERROR(EINVAL),
                        "a new bitrate needs an open encoder, and a rate of 1 to %d", INT_MAX);
    encoder->new_bitrate = bits_per_second;
    encoder->new_bitrate_from = encoder->frames_in;
    return 0;
}
