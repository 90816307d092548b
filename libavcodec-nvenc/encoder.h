#ifndef LIBAVCODEC_NVENC_ENCODER_H
#define LIBAVCODEC_NVENC_ENCODER_H

#include "libavutil-hwcontext/glue.h"

#include <hwslim/nvenc.h>
#include <libavutil/fifo.h>

struct HwslimEncoder {
    const AVClass *class;

    int codec; /* HWS_NVENC_* */
    int width, height;
    enum AVPixelFormat pixel_format;
    AVRational framerate, time_base;
    int low_memory, use_nvenc;
    char *fallback;
    AVDictionary *encoder_options, *fallback_options;

    AVBufferRef *device;
    AVCodecContext *context;
    int fallback_cause;

    /* Frames go through transfer if they have to cross the bus, then wait in ready. */
    HwslimTransfer *transfer;
    AVFifo *ready;
    struct SwsContext *converter;
    bool flushing;
    int64_t frames_in, frames_out;
    int64_t new_bitrate, new_bitrate_from;
};

/* Free what sending and receiving have made. */
void hws_encoder_stop(HwslimEncoder *encoder);

#endif
