/*
 * Transcode a file's video: NVDEC in, NVENC out, and no frame leaves the GPU.
 *
 *     cc transcode.c $(pkg-config --cflags --libs hwslim-nvenc libavformat) -o transcode
 *     ./transcode in.mp4 out.mp4 [FALLBACK]
 */
#include <hwslim/nvenc.h>
#include <libavformat/avformat.h>
#include <libavutil/opt.h>
#include <stdio.h>

typedef struct Job {
    const char *output_name, *fallback;
    AVBufferRef *device;
    AVFormatContext *input, *output;
    AVStream *video;
    AVCodecContext *decoder;
    HwslimEncoder *encoder;
    AVRational time_base;
    AVPacket *packet;
    AVFrame *frame;
    int64_t frames;
} Job;

static int open_input(Job *job, const char *name)
{
    const AVCodec *codec;
    int ret;

    if ((ret = avformat_open_input(&job->input, name, NULL, NULL)) < 0 ||
        (ret = avformat_find_stream_info(job->input, NULL)) < 0 ||
        (ret = av_find_best_stream(job->input, AVMEDIA_TYPE_VIDEO, -1, -1, &codec, 0)) < 0)
        return ret;
    job->video = job->input->streams[ret];
    if (!(job->decoder = avcodec_alloc_context3(codec)))
        return AVERROR(ENOMEM);
    /* With three B-frames, the encoder holds four frames while we hand it a fifth. */
    if ((ret = avcodec_parameters_to_context(job->decoder, job->video->codecpar)) < 0 ||
        (ret = hwslim_decoder_attach(job->decoder, job->device, 5)) < 0)
        return ret;
    return avcodec_open2(job->decoder, codec, NULL);
}

/*
 * An encoder writes these into its headers as it opens. Without them, players show wrong colours.
 */
static void describe_picture(AVDictionary **options, const AVFrame *frame)
{
    char aspect[32];

    av_dict_set_int(options, "color_range", frame->color_range, 0);
    av_dict_set_int(options, "color_primaries", frame->color_primaries, 0);
    av_dict_set_int(options, "color_trc", frame->color_trc, 0);
    av_dict_set_int(options, "colorspace", frame->colorspace, 0);
    snprintf(aspect, sizeof(aspect), "%d/%d", frame->sample_aspect_ratio.num,
             frame->sample_aspect_ratio.den);
    av_dict_set(options, "aspect", aspect, 0);
}

/* At the first frame, when its size and format are certain. */
static int open_output(Job *job)
{
    AVRational rate = av_guess_frame_rate(job->input, job->video, job->frame);
    enum AVPixelFormat format = job->frame->format;
    AVDictionary *options = NULL;
    AVStream *stream;
    int ret = avformat_alloc_output_context2(&job->output, NULL, NULL, job->output_name);

    if (ret < 0)
        return ret;
    if (!(job->encoder = hwslim_encoder_alloc()) ||
        !(stream = avformat_new_stream(job->output, NULL)))
        return AVERROR(ENOMEM);
    if (job->frame->hw_frames_ctx)
        format = ((AVHWFramesContext *)job->frame->hw_frames_ctx->data)->sw_format;
    av_opt_set_image_size(job->encoder, "video_size", job->frame->width, job->frame->height, 0);
    av_opt_set_pixel_fmt(job->encoder, "pixel_format", format, 0);
    av_opt_set_video_rate(job->encoder, "framerate", rate, 0);
    av_opt_set(job->encoder, "low_memory", "1", 0);
    av_opt_set(job->encoder, "fallback", job->fallback, 0);
    if (job->output->oformat->flags & AVFMT_GLOBALHEADER)
        av_dict_set(&options, "flags", "+global_header", 0);
    describe_picture(&options, job->frame);
    ret = hwslim_encoder_open(job->encoder, job->device, &options);
    av_dict_free(&options);

    if (ret < 0 ||
        (ret = hwslim_encoder_parameters(job->encoder, stream->codecpar, &job->time_base)) < 0 ||
        (ret = avio_open(&job->output->pb, job->output_name, AVIO_FLAG_WRITE)) < 0)
        return ret;
    stream->time_base = job->time_base;
    return avformat_write_header(job->output, NULL);
}

/* NULL flushes, here and in decode(). */
static int encode(Job *job, const AVFrame *frame)
{
    int ret = hwslim_encoder_send_frame(job->encoder, frame);

    while (ret >= 0 && (ret = hwslim_encoder_receive_packet(job->encoder, job->packet)) >= 0) {
        job->packet->duration = 1;
        av_packet_rescale_ts(job->packet, job->time_base, job->output->streams[0]->time_base);
        ret = av_interleaved_write_frame(job->output, job->packet);
    }
    return ret == AVERROR(EAGAIN) || ret == AVERROR_EOF ? 0 : ret;
}

static int decode(Job *job, AVPacket *packet)
{
    int ret = avcodec_send_packet(job->decoder, packet);

    av_packet_unref(job->packet);
    while (ret >= 0 && (ret = avcodec_receive_frame(job->decoder, job->frame)) >= 0) {
        job->frame->pts = job->frames++; /* a constant frame rate */
        job->frame->pict_type = AV_PICTURE_TYPE_NONE;
        if (job->encoder || (ret = open_output(job)) >= 0)
            ret = encode(job, job->frame);
    }
    return ret == AVERROR(EAGAIN) || ret == AVERROR_EOF ? 0 : ret;
}

static int transcode(Job *job, const char *input_name)
{
    int ret;

    if ((ret = hwslim_device_create(&job->device, NULL, NULL)) < 0 ||
        (ret = open_input(job, input_name)) < 0)
        return ret;
    while (ret >= 0 && (ret = av_read_frame(job->input, job->packet)) >= 0) {
        if (job->packet->stream_index == job->video->index)
            ret = decode(job, job->packet);
        av_packet_unref(job->packet);
    }
    if (ret != AVERROR_EOF || (ret = decode(job, NULL)) < 0)
        return ret;
    if (!job->encoder)
        return AVERROR_INVALIDDATA;
    if ((ret = encode(job, NULL)) < 0 || (ret = av_write_trailer(job->output)) < 0)
        return ret;
    printf("%d frames, encoded by %s\n", (int)job->frames, hwslim_encoder_name(job->encoder));
    return 0;
}

int main(int argc, char **argv)
{
    Job job = { 0 };
    char text[128];
    int ret;

    if (argc != 3 && argc != 4) {
        fputs("usage: transcode INPUT OUTPUT [FALLBACK]\n", stderr);
        return 2;
    }
    job.output_name = argv[2];
    job.fallback = argc == 4 ? argv[3] : "";
    job.packet = av_packet_alloc();
    job.frame = av_frame_alloc();
    ret = job.packet && job.frame ? transcode(&job, argv[1]) : AVERROR(ENOMEM);
    if (ret < 0)
        fprintf(stderr, "transcode: %s\n", hwslim_error_string(ret, text, sizeof(text)));

    av_frame_free(&job.frame);
    av_packet_free(&job.packet);
    hwslim_encoder_free(&job.encoder);
    avcodec_free_context(&job.decoder);
    if (job.output)
        avio_closep(&job.output->pb);
    avformat_free_context(job.output);
    avformat_close_input(&job.input);
    if (hwslim_device_unref(&job.device))
        fputs("transcode: something still holds the device\n", stderr);
    return ret < 0;
}
