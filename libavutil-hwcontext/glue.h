/* Where core's conventions meet libavutil's. Both libraries use this. */
#ifndef LIBAVUTIL_HWCONTEXT_GLUE_H
#define LIBAVUTIL_HWCONTEXT_GLUE_H

#include "core/driver/nvenc.h"
#include "core/instance/link.h"

#include <hwslim/hwcontext.h>
#include <libavutil/hwcontext.h>
#include <libavutil/hwcontext_cuda.h>

/* opaque is a context for av_log(), or NULL. */
static inline void hws_write_av_log(void *opaque, HwsLevel level, const char *line)
{
    static const int levels[] = { AV_LOG_ERROR, AV_LOG_WARNING, AV_LOG_VERBOSE };
    av_log(opaque, levels[level], "%s%s\n", opaque ? "" : "hwslim: ", line);
}

#define HWS_AV_LOG(context) (&(const HwsLog){ hws_write_av_log, context })

/* Public functions return through this. */
static inline int hws_to_averror(int ret)
{
    switch (ret) {
    case HWS_ERROR_NO_DRIVER:
        return HWSLIM_ERROR_NO_DRIVER;
    case HWS_ERROR_DRIVER_TOO_OLD:
        return HWSLIM_ERROR_DRIVER_TOO_OLD;
    case HWS_ERROR_NO_NVENC:
        return HWSLIM_ERROR_NO_NVENC;
    case HWS_ERROR_SESSION_CAP:
        return HWSLIM_ERROR_SESSION_CAP;
    case -EINTR:
        return AVERROR_EXIT;
    case -EIO:
        return AVERROR_EXTERNAL;
    default:
        return ret;
    }
}

/* The CUDA side of a device, ready for hws_driver; or NULL, having logged that it has none. */
static inline const AVCUDADeviceContext *hws_cuda_device(const AVBufferRef *device,
                                                         const HwsLog *log)
{
    const AVHWDeviceContext *context = device ? (const AVHWDeviceContext *)device->data : NULL;

    if (!context || context->type != AV_HWDEVICE_TYPE_CUDA)
        return hws_fail(log, NULL, "that is not a CUDA device");
    hws_link_find();
    return hws_driver_load(HWS_CUDA, log) < 0 ? NULL : context->hwctx;
}

/* The frames context of a CUDA frame, or NULL. */
static inline const AVHWFramesContext *hws_cuda_frames(const AVFrame *frame)
{
    if (frame->format != AV_PIX_FMT_CUDA || !frame->hw_frames_ctx)
        return NULL;
    return (const AVHWFramesContext *)frame->hw_frames_ctx->data;
}

/* A frames context that is yet to be initialized, or NULL. */
static inline AVBufferRef *hws_frames_alloc(AVBufferRef *device, enum AVPixelFormat format,
                                            int width, int height)
{
    AVBufferRef *reference = av_hwframe_ctx_alloc(device);

    if (reference) {
        AVHWFramesContext *frames = (AVHWFramesContext *)reference->data;
        frames->format = AV_PIX_FMT_CUDA;
        frames->sw_format = format;
        frames->width = width;
        frames->height = height;
    }
    return reference;
}

/* An initialized one, which allocates nothing until it is asked for a frame. */
static inline int hws_frames_create(AVBufferRef **frames, AVBufferRef *device,
                                    enum AVPixelFormat format, int width, int height)
{
    int ret;

    if (!(*frames = hws_frames_alloc(device, format, width, height)))
        return AVERROR(ENOMEM);
    if ((ret = av_hwframe_ctx_init(*frames)) < 0)
        av_buffer_unref(frames);
    return ret;
}

/* libavutil puts yuv420p's U plane height / 2 rows after V, one row too few for an odd height. */
static inline int hws_pool_height(enum AVPixelFormat format, int height)
{
    return format == AV_PIX_FMT_YUV420P && height < INT_MAX ? height + height % 2 : height;
}

#endif
