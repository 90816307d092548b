/* The encoder's AVOptions. */
#include "libavcodec-nvenc/encoder.h"

#include <libavutil/mem.h>
#include <libavutil/opt.h>

#define FLAGS (AV_OPT_FLAG_VIDEO_PARAM | AV_OPT_FLAG_ENCODING_PARAM)
#define OPTION(name, help, field, type, ...)                                                       \
    {                                                                                              \
        name, help, offsetof(HwslimEncoder, field), AV_OPT_TYPE_##type, __VA_ARGS__,               \
            .flags = FLAGS                                                                         \
    }
#define CODEC(name, value)                                                                         \
    {                                                                                              \
        name, .type = AV_OPT_TYPE_CONST, { .i64 = (value) }, .flags = FLAGS, .unit = "codec"       \
    }

static const AVOption options_table[] = {
    OPTION("codec", "the codec to encode", codec, INT, { .i64 = HWS_NVENC_H264 }, 0,
           HWS_NVENC_CODECS - 1, .unit = "codec"),
    CODEC("h264", HWS_NVENC_H264),
    CODEC("hevc", HWS_NVENC_HEVC),
    CODEC("h265", HWS_NVENC_HEVC),
    CODEC("av1", HWS_NVENC_AV1),
    OPTION("video_size", "size of the frames", width, IMAGE_SIZE, { .str = NULL }),
    OPTION("pixel_format", "format of the frames' pixels", pixel_format, PIXEL_FMT,
           { .i64 = AV_PIX_FMT_NV12 }, 0, INT_MAX),
    OPTION("framerate", "frames a second", framerate, VIDEO_RATE, { .str = "25" }, 0, INT_MAX),
    OPTION("time_base", "unit of time stamps; 0 for one frame", time_base, RATIONAL, { .dbl = 0 },
           0, INT_MAX),
    OPTION("low_memory", "use as few surfaces as the settings allow", low_memory, BOOL,
           { .i64 = 0 }, 0, 1),
    OPTION("nvenc", "try NVENC before the fallback", use_nvenc, BOOL, { .i64 = 1 }, 0, 1),
    OPTION("fallback", "encoder to use when NVENC cannot be had", fallback, STRING,
           { .str = NULL }),
    OPTION("encoder_options", "options for libavcodec's NVENC encoder", encoder_options, DICT,
           { .str = NULL }),
    OPTION("fallback_options", "options for the fallback", fallback_options, DICT, { .str = NULL }),
    { NULL },
};

static const AVClass encoder_class = {
    .class_name = "hwslim_encoder",
    .item_name = av_default_item_name,
    .option = options_table,
    .version = LIBAVUTIL_VERSION_INT,
    .category = AV_CLASS_CATEGORY_ENCODER,
};

const AVClass *hwslim_encoder_class(void)
{
    return &encoder_class;
}

HwslimEncoder *hwslim_encoder_alloc(void)
{
    HwslimEncoder *encoder = av_mallocz(sizeof(*encoder));

    if (encoder) {
        encoder->class = &encoder_class;
        av_opt_set_defaults(encoder);
    }
    return encoder;
}
