/* What instances on threads need before they start: an input, and an encoder that exists. */
#include <fcntl.h>
#include <hwslim/nvenc.h>
#include <libavformat/avformat.h>
#include <libavutil/opt.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tools/load/load.h"

#define SOURCE_FRAMES 30

/* Gradients that move, so that there is motion to code. */
static void paint(AVFrame *frame, int number)
{
    for (int plane = 0; plane < 3; plane++) {
        for (int y = 0; y < frame->height >> (plane > 0); y++) {
            uint8_t *row = frame->data[plane] + (ptrdiff_t)y * frame->linesize[plane];
            for (int x = 0; x < frame->width >> (plane > 0); x++)
                row[x] = (uint8_t)((x + 4 * number) * (1 + plane) / 4 + (y ^ 16 * plane) / 2);
        }
    }
    frame->pts = number;
}

static int encode_frames(AVFormatContext *file, AVCodecContext *encoder, AVFrame *frame,
                         AVPacket *packet)
{
    int ret = av_frame_get_buffer(frame, 0);

    for (int number = 0; number <= SOURCE_FRAMES && ret >= 0; number++) {
        if ((ret = av_frame_make_writable(frame)) < 0)
            break;
        paint(frame, number);
        ret = avcodec_send_frame(encoder, number < SOURCE_FRAMES ? frame : NULL);
        while (ret >= 0 && (ret = avcodec_receive_packet(encoder, packet)) >= 0) {
            av_packet_rescale_ts(packet, encoder->time_base, file->streams[0]->time_base);
            ret = av_interleaved_write_frame(file, packet);
        }
        if (ret == AVERROR(EAGAIN) || ret == AVERROR_EOF)
            ret = 0;
    }
    return ret;
}

/* A second of a camera's kind of stream. Every FFmpeg can write MPEG-2, if it has no libx264. */
static int write_source(const char *path)
{
    const AVCodec *x264 = avcodec_find_encoder_by_name("libx264");
    AVCodecContext *encoder =
        avcodec_alloc_context3(x264 ? x264 : avcodec_find_encoder(AV_CODEC_ID_MPEG2VIDEO));
    AVPacket *packet = av_packet_alloc();
    AVFrame *frame = av_frame_alloc();
    AVFormatContext *file = NULL;
    AVStream *stream;
    int ret = AVERROR(ENOMEM);

    if (encoder && packet && frame &&
        avformat_alloc_output_context2(&file, NULL, "matroska", path) >= 0 &&
        (stream = avformat_new_stream(file, NULL))) {
        frame->format = encoder->pix_fmt = AV_PIX_FMT_YUV420P;
        frame->width = encoder->width = 1920;
        frame->height = encoder->height = 1080;
        stream->avg_frame_rate = encoder->framerate = (AVRational){ SOURCE_FRAMES, 1 };
        encoder->time_base = av_inv_q(encoder->framerate);
        av_opt_set(encoder, "preset", "superfast", AV_OPT_SEARCH_CHILDREN);
        if ((ret = av_set_options_string(encoder, "b=2M:bf=0:refs=1:g=30:flags=+global_header", "=",
                                         ":")) >= 0 &&
            (ret = avcodec_open2(encoder, NULL, NULL)) >= 0 &&
            (ret = avcodec_parameters_from_context(stream->codecpar, encoder)) >= 0 &&
            (ret = avio_open(&file->pb, path, AVIO_FLAG_WRITE)) >= 0 &&
            (ret = avformat_write_header(file, NULL)) >= 0 &&
            (ret = encode_frames(file, encoder, frame, packet)) >= 0)
            ret = av_write_trailer(file);
        avio_closep(&file->pb);
    }
    avformat_free_context(file);
    av_frame_free(&frame);
    av_packet_free(&packet);
    avcodec_free_context(&encoder);
    return ret;
}

/* In a file that has no name and that children inherit, so nothing is left however we end. */
static int make_source(Settings *settings)
{
    static char path[32];
    int file = memfd_create("hwslim-load", MFD_CLOEXEC);
    int fd = file < 0 ? -1 : fcntl(file, F_DUPFD, PROGRESS_FD + 1), ret = fd < 0 ? -errno : 0;

    close(file);
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    if (ret < 0 || (ret = write_source(path)) < 0)
        return hws_fail(&hws_stderr, ret, "cannot make a clip (%s). Give one with -i",
                        av_err2str(ret));
    settings->input = path;
    return 0;
}

static int check_input(const char *path)
{
    AVFormatContext *file = NULL;
    int ret = avformat_open_input(&file, path, NULL, NULL);

    if (ret >= 0 && (ret = avformat_find_stream_info(file, NULL)) >= 0)
        ret = av_find_best_stream(file, AVMEDIA_TYPE_VIDEO, -1, -1, NULL, 0);
    avformat_close_input(&file);
    if (ret < 0)
        return hws_fail(&hws_stderr, ret, "cannot read video from %s: %s", path, av_err2str(ret));
    return 0;
}

/* Settled once, for a fallback in each instance would hide the session cap. */
static const char *default_encoder(const Meter *meter)
{
    AVBufferRef *device = NULL;
    HwslimEncoderCaps caps;
    int ret = hwslim_device_create(&device, meter->gpu.uuid, NULL);

    if (ret >= 0)
        ret = hwslim_encoder_query(device, AV_CODEC_ID_H264, &caps);
    av_buffer_unref(&device);
    if (ret != HWSLIM_ERROR_NO_NVENC && ret != HWSLIM_ERROR_NO_DRIVER)
        return "h264_nvenc";
    hws_log(&hws_stderr, HWS_WARNING,
            "there is no NVENC here, so the instances encode with libx264");
    return "libx264";
}

int prepare_pipeline(Settings *settings, const Meter *meter)
{
    const AVCodec *codec;

    av_log_set_level(AV_LOG_QUIET);
    if (!settings->encoder)
        settings->encoder = default_encoder(meter);
    codec = avcodec_find_encoder_by_name(settings->encoder);
    if (strcmp(settings->encoder, "none") != 0 && (!codec || codec->type != AVMEDIA_TYPE_VIDEO))
        return hws_fail(&hws_stderr, -EINVAL,
                        "this FFmpeg has no video encoder '%.64s'. Name another with -c:v, or none",
                        settings->encoder);
    return settings->input ? check_input(settings->input) : make_source(settings);
}
