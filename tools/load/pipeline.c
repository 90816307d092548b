#include "tools/load/pipeline.h"

#include <hwslim/nvenc.h>
#include <libavfilter/buffersink.h>
#include <libavfilter/buffersrc.h>
#include <libavformat/avformat.h>
#include <libavutil/opt.h>

typedef struct Pipeline {
    const Settings *settings;
    Progress *progress;
    AVBufferRef *device;
    AVFormatContext *input;
    int stream;
    AVRational rate;
    AVCodecContext *decoder;
    AVFilterGraph *graph;
    AVFilterContext *source, *sink;
    const void *graph_frames; /* the frames context that the graph was made for */
    HwslimEncoder *encoder;
    AVPacket *packet;
    AVFrame *frame;
    int64_t decoded, started;
} Pipeline;

static int open_device(Pipeline *pipeline, AVBufferRef *shared)
{
    if (pipeline->settings->worker == SETUP_HWSLIM)
        return hwslim_device_create(&pipeline->device, NULL, NULL);
    if (shared)
        return av_buffer_replace(&pipeline->device, shared);
    return av_hwdevice_ctx_create(&pipeline->device, AV_HWDEVICE_TYPE_CUDA, NULL, NULL, 0);
}

static int open_input(Pipeline *pipeline)
{
    int ret;

    avformat_close_input(&pipeline->input);
    if ((ret = avformat_open_input(&pipeline->input, pipeline->settings->input, NULL, NULL)) < 0 ||
        (!pipeline->decoder && (ret = avformat_find_stream_info(pipeline->input, NULL)) < 0))
        return ret;
    return 0;
}

/* The default callback would go on in software if NVDEC refused, and flatter the result. */
static enum AVPixelFormat choose_cuda(AVCodecContext *decoder, const enum AVPixelFormat *formats)
{
    while (*formats != AV_PIX_FMT_NONE && *formats != AV_PIX_FMT_CUDA)
        formats++;
    return *formats;
}

static int open_decoder(Pipeline *pipeline)
{
    const AVCodec *codec;
    AVStream *stream;
    int ret = pipeline->stream =
        av_find_best_stream(pipeline->input, AVMEDIA_TYPE_VIDEO, -1, -1, &codec, 0);

    if (ret < 0)
        return ret;
    stream = pipeline->input->streams[pipeline->stream];
    pipeline->rate = av_guess_frame_rate(pipeline->input, stream, NULL);
    if (pipeline->rate.num <= 0 || pipeline->rate.den <= 0)
        pipeline->rate = (AVRational){ 25, 1 };
    if (!(pipeline->decoder = avcodec_alloc_context3(codec)))
        return AVERROR(ENOMEM);
    if ((ret = avcodec_parameters_to_context(pipeline->decoder, stream->codecpar)) < 0 ||
        (ret = hwslim_decoder_attach(pipeline->decoder, pipeline->device, 1)) < 0)
        return ret;
    if (pipeline->settings->worker == SETUP_STOCK)
        pipeline->decoder->thread_count = 0; /* as the ffmpeg command has it */
    pipeline->decoder->get_format = choose_cuda;
    return avcodec_open2(pipeline->decoder, NULL, NULL);
}

static int open_encoder(Pipeline *pipeline)
{
    const Settings *settings = pipeline->settings;
    HwslimEncoder *encoder = pipeline->encoder = hwslim_encoder_alloc();
    const char *name = settings->encoder;
    int ret;

    if (!encoder)
        return AVERROR(ENOMEM);
    av_opt_set_image_size(encoder, "video_size", settings->width, settings->height, 0);
    av_opt_set_video_rate(encoder, "framerate", pipeline->rate, 0);
    av_opt_set_int(encoder, "low_memory", settings->worker == SETUP_HWSLIM, 0);
    av_opt_set(encoder, "encoder_options", "b=2M:bf=0", 0);
    if (strstr(name, "_nvenc")) {
        av_opt_set(encoder, "codec", avcodec_get_name(avcodec_find_encoder_by_name(name)->id), 0);
    } else {
        av_opt_set_int(encoder, "nvenc", 0, 0);
        av_opt_set(encoder, "fallback", name, 0);
        if (!strcmp(name, "libx264"))
            av_opt_set(encoder, "fallback_options", "preset=veryfast:tune=zerolatency:threads=1",
                       0);
    }
    if ((ret = hwslim_encoder_open(encoder, pipeline->device, NULL)) >= 0)
        pipeline->progress->encoder = hwslim_encoder_name(encoder);
    return ret;
}

static int open_source_filter(Pipeline *pipeline, const AVFrame *frame)
{
    AVBufferSrcParameters *parameters = av_buffersrc_parameters_alloc();
    int ret = AVERROR(ENOMEM);

    pipeline->source =
        avfilter_graph_alloc_filter(pipeline->graph, avfilter_get_by_name("buffer"), "in");
    if (parameters && pipeline->source) {
        parameters->format = frame->format;
        parameters->width = frame->width;
        parameters->height = frame->height;
        parameters->time_base = av_inv_q(pipeline->rate);
        parameters->hw_frames_ctx = frame->hw_frames_ctx;
        if ((ret = av_buffersrc_parameters_set(pipeline->source, parameters)) >= 0)
            ret = avfilter_init_str(pipeline->source, NULL);
    }
    av_free(parameters);
    return ret;
}

static int open_scaler(Pipeline *pipeline, const AVFrame *frame)
{
    const AVFilter *scale_cuda = avfilter_get_by_name("scale_cuda");
    AVFilterContext *scaler;
    char options[80];
    int ret;

    if (!scale_cuda)
        return AVERROR_FILTER_NOT_FOUND;
    avfilter_graph_free(&pipeline->graph);
    if (!(pipeline->graph = avfilter_graph_alloc()))
        return AVERROR(ENOMEM);
    pipeline->graph->nb_threads = 1;
    pipeline->graph_frames = frame->hw_frames_ctx->data;
    snprintf(options, sizeof(options), "w=%d:h=%d:format=nv12:passthrough=0",
             pipeline->settings->width, pipeline->settings->height);
    if ((ret = open_source_filter(pipeline, frame)) < 0 ||
        (ret = avfilter_graph_create_filter(&scaler, scale_cuda, "scale", options, NULL,
                                            pipeline->graph)) < 0 ||
        (ret = avfilter_graph_create_filter(&pipeline->sink, avfilter_get_by_name("buffersink"),
                                            "out", NULL, NULL, pipeline->graph)) < 0 ||
        (ret = avfilter_link(pipeline->source, 0, scaler, 0)) < 0 ||
        (ret = avfilter_link(scaler, 0, pipeline->sink, 0)) < 0)
        return ret;
    return avfilter_graph_config(pipeline->graph, NULL);
}

static void count_frame(Pipeline *pipeline)
{
    pipeline->progress->position =
        av_rescale_q(pipeline->progress->frames + 1, av_inv_q(pipeline->rate), AV_TIME_BASE_Q);
    pipeline->progress->frames++;
}

/* NULL flushes. */
static int encode(Pipeline *pipeline, const AVFrame *frame)
{
    int ret = hwslim_encoder_send_frame(pipeline->encoder, frame);

    while (ret >= 0 &&
           (ret = hwslim_encoder_receive_packet(pipeline->encoder, pipeline->packet)) >= 0) {
        av_packet_unref(pipeline->packet);
        count_frame(pipeline);
    }
    return ret == AVERROR(EAGAIN) || ret == AVERROR_EOF ? 0 : ret;
}

static int use_frame(Pipeline *pipeline, AVFrame *frame)
{
    int ret;

    if (!frame->hw_frames_ctx)
        return AVERROR_DECODER_NOT_FOUND;
    frame->pts = pipeline->decoded++;
    frame->pict_type = AV_PICTURE_TYPE_NONE;
    if (!pipeline->encoder) {
        count_frame(pipeline);
        return 0;
    }
    if ((pipeline->graph_frames != frame->hw_frames_ctx->data &&
         (ret = open_scaler(pipeline, frame)) < 0) ||
        (ret = av_buffersrc_add_frame(pipeline->source, frame)) < 0 ||
        (ret = av_buffersink_get_frame(pipeline->sink, frame)) < 0)
        return ret;
    return encode(pipeline, frame);
}

/* Time counts from the first frame, as a camera's would not pile up while the job starts. */
static void keep_pace(Pipeline *pipeline)
{
    int64_t position = av_rescale_q(pipeline->decoded, av_inv_q(pipeline->rate), AV_TIME_BASE_Q);

    if (!pipeline->started)
        pipeline->started = hws_now();
    if (pipeline->settings->paced)
        hws_sleep(FFMAX(pipeline->started + position - hws_now(), 0));
}

/* At its end the input is opened again, which also works for one that cannot seek. */
static int read_packet(Pipeline *pipeline)
{
    for (bool reopened = false;;) {
        int ret = av_read_frame(pipeline->input, pipeline->packet);

        if (ret >= 0 && pipeline->packet->stream_index == pipeline->stream)
            return 0;
        av_packet_unref(pipeline->packet);
        if (ret == AVERROR_EOF && !reopened) {
            reopened = true;
            ret = open_input(pipeline);
        }
        if (ret < 0)
            return ret;
    }
}

static int step(Pipeline *pipeline)
{
    int ret = read_packet(pipeline);

    if (ret >= 0)
        ret = avcodec_send_packet(pipeline->decoder, pipeline->packet);
    av_packet_unref(pipeline->packet);
    while (ret >= 0 && (ret = avcodec_receive_frame(pipeline->decoder, pipeline->frame)) >= 0) {
        ret = use_frame(pipeline, pipeline->frame);
        av_frame_unref(pipeline->frame);
        keep_pace(pipeline);
    }
    return ret == AVERROR(EAGAIN) ? 0 : ret;
}

int run_pipeline(const Settings *settings, AVBufferRef *shared, Progress *progress,
                 const atomic_bool *stop)
{
    Pipeline pipeline = { settings, progress, .packet = av_packet_alloc(),
                          .frame = av_frame_alloc() };
    int ret = pipeline.packet && pipeline.frame ? open_device(&pipeline, shared) : AVERROR(ENOMEM);

    if (ret >= 0 && (ret = open_input(&pipeline)) >= 0 && (ret = open_decoder(&pipeline)) >= 0 &&
        strcmp(settings->encoder, "none") != 0)
        ret = open_encoder(&pipeline);
    while (ret >= 0 && !*stop)
        ret = step(&pipeline);
    if (ret >= 0 && pipeline.encoder)
        ret = encode(&pipeline, NULL);

    hwslim_encoder_free(&pipeline.encoder);
    avfilter_graph_free(&pipeline.graph);
    avcodec_free_context(&pipeline.decoder);
    avformat_close_input(&pipeline.input);
    av_frame_free(&pipeline.frame);
    av_packet_free(&pipeline.packet);
    av_buffer_unref(&pipeline.device);
    return ret;
}
