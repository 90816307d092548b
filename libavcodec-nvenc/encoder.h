#ifndef LIBAVCODEC_NVENC_ENCODER_H
#define LIBAVCODEC_NVENC_ENCODER_H

#include "libavutil-hwcontext/glue.h"

#include <hwslim/nvenc.h>
#include <libavutil/fifo.h>

struct HwslimEncoder {
    const AVClass *class;

    /* The options. A caller can set them at any time, so only opening may read them. */
    int codec; /* HWS_NVENC_* */
    int width, height;
    enum AVPixelFormat pixel_format;
    AVRational framerate, time_base;
    int low_memory, use_nvenc;
    char *fallback;
    AVDictionary *encoder_options, *fallback_options;

    AVBufferRef *device;
    AVCodecContext *context;
    enum AVPixelFormat input_format; /* pixel_format, as it was at opening */
    bool one_in_flight;              /* frames cross the bus one at a time */
    int fallback_cause;

    /* Frames go through transfer if they have to cross the bus, then wait in ready. */
    HwslimTransfer *transfer;
    AVFifo *ready;
    struct SwsContext *converter;
    bool flushing;
    int64_t frames_in, frames_out;
    int64_t new_bitrate, new_bitrate_from;
};

/* Open NVENC for CUDA frames of a device, so that it has no reason to make a context of its own. */
int hws_encoder_open_on_device(AVCodecContext *context, AVBufferRef *device,
                               enum AVPixelFormat format);

/* Log why codec, which is NULL if FFmpeg lacks it, failed with error. Returns the code for that. */
int hws_encoder_diagnose(const HwslimEncoder *encoder, const AVCodec *codec, int error,
                         const HwsLog *log);

/* Free what sending and receiving have made. */
void hws_encoder_stop(HwslimEncoder *encoder);

#endif
