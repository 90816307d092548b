/*
 * Decode many streams in one CUDA context, each with its own account and its own cap.
 *
 *     cc many_streams.c $(pkg-config --cflags --libs hwslim-plugin hwslim-nvenc libavformat) \
 *         -pthread -o many_streams
 *     ./many_streams small.mp4 -o name=export,max_memory=64MiB large.mp4
 *
 * -o gives AVOptions for the next file's device. -t SECONDS keeps the decoders open at the end, for
 * a look at 'hwslim status'.
 */
#include <hwslim/nvenc.h>
#include <libavformat/avformat.h>
#include <libavutil/adler32.h>
#include <libavutil/imgutils.h>
#include <libavutil/opt.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_STREAMS = 64 };

typedef struct Stream {
    const char *file, *options;
    pthread_t thread;
    HwslimDevice *device;
    AVFormatContext *input;
    AVCodecContext *decoder;
    int index, frames, on_gpu, error;
    AVAdler checksum;
} Stream;

static int open_stream(Stream *stream)
{
    const AVCodec *codec;
    int ret;

    if (!(stream->device = hwslim_device_alloc()))
        return AVERROR(ENOMEM);
    if ((ret = av_opt_set(stream->device, "name", stream->file, 0)) < 0 ||
        (ret = av_set_options_string(stream->device, stream->options, "=", ",")) < 0 ||
        (ret = hwslim_device_open(stream->device)) < 0 ||
        (ret = avformat_open_input(&stream->input, stream->file, NULL, NULL)) < 0 ||
        (ret = av_find_best_stream(stream->input, AVMEDIA_TYPE_VIDEO, -1, -1, &codec, 0)) < 0)
        return ret;
    stream->index = ret;
    if (!(stream->decoder = avcodec_alloc_context3(codec)))
        return AVERROR(ENOMEM);
    if ((ret = avcodec_parameters_to_context(stream->decoder,
                                             stream->input->streams[ret]->codecpar)) < 0 ||
        (ret = hwslim_decoder_attach(stream->decoder, hwslim_device_get(stream->device), 1)) < 0)
        return ret;
    return avcodec_open2(stream->decoder, NULL, NULL);
}

/* A decoder that does not fit under its cap is refused, and libavcodec then works in software. */
static int add_frame(Stream *stream, const AVFrame *frame, AVFrame *host)
{
    int ret =
        frame->hw_frames_ctx ? av_hwframe_transfer_data(host, frame, 0) : av_frame_ref(host, frame);

    for (int y = 0; ret >= 0 && y < host->height; y++)
        stream->checksum =
            av_adler32_update(stream->checksum, host->data[0] + (ptrdiff_t)y * host->linesize[0],
                              av_image_get_linesize(host->format, host->width, 0));
    stream->frames += ret >= 0;
    stream->on_gpu = frame->hw_frames_ctx != NULL;
    av_frame_unref(host);
    return ret;
}

static int decode(Stream *stream, AVPacket *packet, AVFrame *frame, AVFrame *host)
{
    int ret = 0;

    while (ret >= 0 || ret == AVERROR(EAGAIN)) {
        if ((ret = av_read_frame(stream->input, packet)) == AVERROR_EOF)
            ret = avcodec_send_packet(stream->decoder, NULL);
        else if (ret >= 0 && packet->stream_index == stream->index)
            ret = avcodec_send_packet(stream->decoder, packet);
        av_packet_unref(packet);
        while (ret >= 0 && (ret = avcodec_receive_frame(stream->decoder, frame)) >= 0)
            ret = add_frame(stream, frame, host);
    }
    return ret == AVERROR_EOF ? 0 : ret;
}

static void *run(void *opaque)
{
    Stream *stream = opaque;
    AVPacket *packet = av_packet_alloc();
    AVFrame *frame = av_frame_alloc(), *host = av_frame_alloc();

    stream->error = packet && frame && host ? open_stream(stream) : AVERROR(ENOMEM);
    if (stream->error >= 0)
        stream->error = decode(stream, packet, frame, host);
    av_frame_free(&host);
    av_frame_free(&frame);
    av_packet_free(&packet);
    return NULL;
}

static void print(const Stream *stream)
{
    const double mib = 1024 * 1024;
    HwslimUsage usage;
    char text[128];

    if (stream->error < 0) {
        printf("%s: %s\n", stream->file, hwslim_error_string(stream->error, text, sizeof(text)));
        return;
    }
    printf("%s: %d frames %s, checksum %08x", stream->file, stream->frames,
           stream->on_gpu ? "on the GPU" : "in software", (unsigned)stream->checksum);
    if (hwslim_device_usage(hwslim_device_get(stream->device), &usage) < 0 ||
        usage.current == HWSLIM_UNKNOWN)
        puts(", memory unknown");
    else
        printf(", %.1f MiB%s (decoders %.1f, frames %.1f)\n", (double)usage.current / mib,
               usage.estimated ? " by estimate" : "", (double)usage.decoders.current / mib,
               (double)usage.frames.current / mib);
}

int main(int argc, char **argv)
{
    static Stream streams[MAX_STREAMS];
    int count = 0, failed = 0, i = 1;
    long seconds = 0;

    for (; i < argc && count < MAX_STREAMS; i++) {
        Stream *stream = &streams[count];

        if (!strcmp(argv[i], "-o") && i + 1 < argc) {
            stream->options = argv[++i];
        } else if (!strcmp(argv[i], "-t") && i + 1 < argc) {
            seconds = strtol(argv[++i], NULL, 10);
        } else {
            stream->file = argv[i];
            if (pthread_create(&stream->thread, NULL, run, stream))
                break;
            count++;
        }
    }
    if (!count || i < argc) {
        fprintf(stderr,
                "usage: many_streams [-t SECONDS] [[-o OPTIONS] FILE]..., for up to %d files\n",
                MAX_STREAMS);
        failed++;
    }
    for (i = 0; i < count; i++) {
        pthread_join(streams[i].thread, NULL);
        print(&streams[i]);
        failed += streams[i].error < 0;
    }
    fflush(stdout);
    sleep(seconds > 0 ? (unsigned)seconds : 0);
    for (i = 0; i < count; i++) {
        avcodec_free_context(&streams[i].decoder);
        avformat_close_input(&streams[i].input);
        hwslim_device_free(&streams[i].device);
    }
    return failed > 0;
}
