/* Choosing and opening libavcodec's encoder. */
#include "libavcodec-nvenc/encoder.h"

#include <libavutil/mem.h>
#include <libavutil/opt.h>
#include <libavutil/pixdesc.h>

static void close_encoder(HwslimEncoder *encoder)
{
    avcodec_free_context(&encoder->context);
    hws_encoder_stop(encoder);
    av_buffer_unref(&encoder->device);
    encoder->fallback_cause = 0;
}

void hwslim_encoder_free(HwslimEncoder **encoder)
{
    if (!*encoder)
        return;
    close_encoder(*encoder);
    av_opt_free(*encoder);
    av_freep(encoder);
}

static bool class_has(const AVClass *class, const char *name)
{
    return class && av_opt_find(&class, name, NULL, 0, AV_OPT_SEARCH_FAKE_OBJ);
}

/*
 * Sorts options into those of every codec, those of the NVENC encoder alone, and the unknown.
 * A name that both have, such as profile, means what NVENC says and is not for the fallback.
 */
typedef struct Sorted {
    AVDictionary *common, *nvenc, *unknown;
} Sorted;

static int sort_options(Sorted *sorted, const AVDictionary *options, const AVCodec *nvenc)
{
    const AVDictionaryEntry *entry = NULL;
    int ret = 0;

    while (ret >= 0 && (entry = av_dict_get(options, "", entry, AV_DICT_IGNORE_SUFFIX))) {
        AVDictionary **list = &sorted->unknown;

        if (nvenc && class_has(nvenc->priv_class, entry->key))
            list = &sorted->nvenc;
        else if (class_has(avcodec_get_class(), entry->key))
            list = &sorted->common;
        ret = av_dict_set(list, entry->key, entry->value, 0);
    }
    return ret;
}

static int refuse_leftovers(const AVDictionary *left, const char *where, const HwsLog *log)
{
    const AVDictionaryEntry *entry = av_dict_get(left, "", NULL, AV_DICT_IGNORE_SUFFIX);

    if (entry)
        return hws_fail(log, AVERROR_OPTION_NOT_FOUND, "unknown option '%.64s' in %s", entry->key,
                        where);
    return 0;
}

static int set_options(AVCodecContext *context, const AVDictionary *options, const char *where,
                       const HwsLog *log)
{
    AVDictionary *left = NULL;
    int ret = av_dict_copy(&left, options, 0);

    if (ret >= 0 && (ret = av_opt_set_dict2(context, &left, AV_OPT_SEARCH_CHILDREN)) >= 0)
        ret = refuse_leftovers(left, where, log);
    av_dict_free(&left);
    return ret;
}

/* Makes encoder->context, ready to be opened. */
static int prepare_context(HwslimEncoder *encoder, const AVCodec *codec, const AVDictionary *common,
                           const AVDictionary *own, const HwsLog *log)
{
    AVCodecContext *context;
    int ret;

    avcodec_free_context(&encoder->context);
    if (!(encoder->context = context = avcodec_alloc_context3(codec)))
        return AVERROR(ENOMEM);
    context->width = encoder->width;
    context->height = encoder->height;
    context->framerate = encoder->framerate;
    context->time_base = encoder->time_base.num ? encoder->time_base : av_inv_q(encoder->framerate);
    /* Without this, a forced key frame is an I frame at which nobody can start decoding. */
    if (class_has(codec->priv_class, "forced-idr"))
        av_opt_set_int(context->priv_data, "forced-idr", 1, 0);
    if ((ret = set_options(context, common, "encoder_options", log)) < 0)
        return ret;
    return set_options(context, own,
                       own == encoder->fallback_options ? "fallback_options" : "encoder_options",
                       log);
}

int hws_encoder_open_on_device(AVCodecContext *context, AVBufferRef *device,
                               enum AVPixelFormat format)
{
    int err, ret = hws_frames_create(&context->hw_frames_ctx, device, format, context->width,
                                     context->height);

    context->pix_fmt = AV_PIX_FMT_CUDA;
    context->sw_pix_fmt = format;
    /* The push tells the plugin which device's account the session belongs to. */
    if (ret < 0 || (ret = hwslim_device_push(device)) < 0)
        return ret;
    ret = avcodec_open2(context, NULL, NULL);
    err = hwslim_device_pop(device);
    return ret < 0 ? ret : err;
}

static int64_t private_option(const AVCodecContext *context, const char *name)
{
    int64_t value = 0;

    av_opt_get_int(context->priv_data, name, 0, &value);
    return value;
}

/* A negative max_b_frames leaves them to the preset, and low-latency presets have none. */
static bool surely_has_no_b_frames(const AVCodecContext *context)
{
    enum { TUNING_LOW_LATENCY = 2, TUNING_ULTRA_LOW_LATENCY = 3 };
    int64_t tuning = private_option(context, "tune");

    return !context->max_b_frames ||
           (context->max_b_frames < 0 &&
            (tuning == TUNING_LOW_LATENCY || tuning == TUNING_ULTRA_LOW_LATENCY));
}

/*
 * Applies low_memory. With B-frames or lookahead, libavcodec's default count of surfaces is also
 * its minimum and it warns about a lower one; a shorter delay would even turn lookahead off.
 * Returns true if one surface would be enough, should the preset turn out to have no B-frames.
 */
static bool use_few_surfaces(AVCodecContext *context, const AVDictionary *given)
{
    if (private_option(context, "rc-lookahead") > 0)
        return false;
    if (!av_dict_get(given, "delay", NULL, 0))
        av_opt_set_int(context->priv_data, "delay", 0, 0);
    if (av_dict_get(given, "surfaces", NULL, 0))
        return false;
    if (!surely_has_no_b_frames(context))
        return context->max_b_frames < 0;
    av_opt_set_int(context->priv_data, "surfaces", 1, 0);
    return false;
}

static void write_as_warning(void *opaque, HwsLevel level, const char *line)
{
    hws_write_av_log(opaque, FFMAX(level, HWS_WARNING), line);
}

static int open_nvenc(HwslimEncoder *encoder, const AVCodec *codec, const Sorted *options,
                      bool can_fall_back)
{
    const HwsLog *log = HWS_AV_LOG(encoder);
    const HwsLog cause_log = { can_fall_back ? write_as_warning : hws_write_av_log, encoder };
    int ret = AVERROR_ENCODER_NOT_FOUND;

    if (!encoder->device)
        return hws_fail(&cause_log, HWSLIM_ERROR_NO_DRIVER, "there is no CUDA device for NVENC");
    for (bool no_b_frames = false; codec; no_b_frames = true) {
        bool depends_on_preset;

        if ((ret = prepare_context(encoder, codec, options->common, options->nvenc, log)) < 0)
            return ret;
        if (no_b_frames)
            encoder->context->max_b_frames = 0;
        depends_on_preset =
            encoder->low_memory && use_few_surfaces(encoder->context, options->nvenc);
        if ((ret = hws_encoder_open_on_device(encoder->context, encoder->device,
                                              encoder->pixel_format)) < 0)
            break;
        /* Only an open encoder tells what its preset has, so this may take a second round. */
        if (!depends_on_preset || encoder->context->has_b_frames)
            return 0;
    }
    avcodec_free_context(&encoder->context);
    return hws_encoder_diagnose(encoder, codec, ret, &cause_log);
}

static const enum AVPixelFormat *formats_of(const AVCodec *codec)
{
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(61, 13, 100)
    const void *formats = NULL;

    avcodec_get_supported_config(NULL, codec, AV_CODEC_CONFIG_PIX_FORMAT, 0, &formats, NULL);
    return formats;
#else
    return codec->pix_fmts;
#endif
}

static int open_fallback(HwslimEncoder *encoder, const AVCodec *codec, const Sorted *options)
{
    const enum AVPixelFormat *formats = formats_of(codec);
    const HwsLog *log = HWS_AV_LOG(encoder);
    int ret = prepare_context(encoder, codec, options->common, encoder->fallback_options, log);

    if (ret < 0)
        return ret;
    encoder->context->pix_fmt =
        formats ? avcodec_find_best_pix_fmt_of_list(formats, encoder->pixel_format, 0, NULL)
                : encoder->pixel_format;
    hws_log(log, encoder->use_nvenc ? HWS_WARNING : HWS_VERBOSE, "falling back to %s", codec->name);
    return avcodec_open2(encoder->context, NULL, NULL);
}

static int check_settings(HwslimEncoder *encoder, const AVCodec **fallback)
{
    const HwsLog *log = HWS_AV_LOG(encoder);
    const AVPixFmtDescriptor *format = av_pix_fmt_desc_get(encoder->pixel_format);

    if (encoder->width < 1 || encoder->height < 1)
        return hws_fail(log, AVERROR(EINVAL), "set video_size before opening the encoder");
    if (!format || format->flags & AV_PIX_FMT_FLAG_HWACCEL)
        return hws_fail(
            log, AVERROR(EINVAL),
            "pixel_format is the format of the pixels, such as nv12, for CUDA frames too");
    if (!encoder->fallback || !*encoder->fallback)
        return encoder->use_nvenc ? 0 : hws_fail(log, AVERROR(EINVAL), "nvenc=0 needs a fallback");
    *fallback = avcodec_find_encoder_by_name(encoder->fallback);
    if (!*fallback || (*fallback)->type != AVMEDIA_TYPE_VIDEO)
        return hws_fail(log, AVERROR_ENCODER_NOT_FOUND,
                        "this build of FFmpeg has no video encoder '%.64s' to fall back to",
                        encoder->fallback);
    return 0;
}

static int open_either(HwslimEncoder *encoder, const AVDictionary *given, Sorted *options)
{
    const AVCodec *nvenc, *sorter, *fallback = NULL;
    char name[16];
    int ret;

    snprintf(name, sizeof(name), "%s_nvenc", hws_nvenc_codec_names[encoder->codec]);
    nvenc = avcodec_find_encoder_by_name(name);
    sorter = nvenc ? nvenc : avcodec_find_encoder_by_name("hevc_nvenc");
    if ((ret = check_settings(encoder, &fallback)) < 0 ||
        (ret = sort_options(options, encoder->encoder_options, sorter)) < 0 ||
        (ret = refuse_leftovers(options->unknown, "encoder_options", HWS_AV_LOG(encoder))) < 0 ||
        (ret = sort_options(options, given, sorter)) < 0)
        return ret;

    ret =
        encoder->use_nvenc ? open_nvenc(encoder, nvenc, options, fallback) : HWSLIM_ERROR_NO_NVENC;
    if (fallback && (ret == HWSLIM_ERROR_NO_DRIVER || ret == HWSLIM_ERROR_DRIVER_TOO_OLD ||
                     ret == HWSLIM_ERROR_NO_NVENC || ret == HWSLIM_ERROR_SESSION_CAP)) {
        encoder->fallback_cause = ret;
        ret = open_fallback(encoder, fallback, options);
    }
    if (ret < 0)
        return ret;
    encoder->input_format = encoder->pixel_format;
    encoder->one_in_flight =
        encoder->low_memory || encoder->context->flags & AV_CODEC_FLAG_LOW_DELAY;
    return 0;
}

int hwslim_encoder_open(HwslimEncoder *encoder, AVBufferRef *device, AVDictionary **options)
{
    const HwsLog *log = HWS_AV_LOG(encoder);
    AVDictionary *given = NULL;
    Sorted sorted = { 0 };
    int ret;

    if (encoder->context)
        return hws_fail(log, AVERROR(EINVAL), "the encoder is open already");
    if (device && !hws_cuda_device(device, log))
        return AVERROR(EINVAL);
    if ((ret = av_dict_copy(&given, options ? *options : NULL, 0)) >= 0 &&
        (ret = av_opt_set_dict(encoder, &given)) >= 0 &&
        (ret = av_buffer_replace(&encoder->device, device)) >= 0)
        ret = open_either(encoder, given, &sorted);
    if (ret < 0)
        close_encoder(encoder);
    else if (options)
        FFSWAP(AVDictionary *, *options, sorted.unknown);
    av_dict_free(&given);
    av_dict_free(&sorted.common);
    av_dict_free(&sorted.nvenc);
    av_dict_free(&sorted.unknown);
    return ret;
}

int hwslim_encoder_parameters(const HwslimEncoder *encoder, AVCodecParameters *parameters,
                              AVRational *time_base)
{
    int ret = encoder->context ? avcodec_parameters_from_context(parameters, encoder->context)
                               : AVERROR(EINVAL);

    if (ret < 0)
        return ret;
    if (parameters->format == AV_PIX_FMT_CUDA)
        parameters->format = encoder->input_format;
    if (time_base)
        *time_base = encoder->context->time_base;
    return 0;
}

const char *hwslim_encoder_name(const HwslimEncoder *encoder)
{
    return encoder->context ? encoder->context->codec->name : NULL;
}

int hwslim_encoder_fallback_cause(const HwslimEncoder *encoder)
{
    return encoder->fallback_cause;
}

const AVCodecContext *hwslim_encoder_context(const HwslimEncoder *encoder)
{
    return encoder->context;
}
