/*
 * Decode a video in software, straight into page-locked memory, and make its negative on the GPU
 * with several frames in flight. Raw frames go to standard output.
 *
 *     cc frames_in_flight.c $(pkg-config --cflags --libs hwslim-nvenc libavformat ffnvcodec) -ldl \
 *         -o frames_in_flight
 *     ./frames_in_flight in.mp4 >out.yuv
 */
#include <hwslim/nvenc.h>
#include <libavformat/avformat.h>
#include <libavutil/imgutils.h>
#include <stdio.h>

#include "invert.h"

enum { DEPTH = 4, HOST_BUDGET = 512 << 20 };

typedef struct Job {
    AVBufferRef *device;
    HwslimHostPool *pool;
    HwslimTransfer *queue;
    Inverter inverter;
    AVFormatContext *input;
    AVCodecContext *decoder;
    AVPacket *packet;
    AVFrame *decoded, *result;
} Job;

static int get_buffer(AVCodecContext *decoder, AVFrame *frame, int flags)
{
    return hwslim_decoder_get_buffer(decoder->opaque, decoder, frame, flags);
}

/* Waits for the oldest frame, and writes it. */
static int write_result(Job *job)
{
    const AVFrame *frame = job->result;
    int size, ret = hwslim_transfer_receive(job->queue, job->result, 1, NULL);
    uint8_t *packed;

    if (ret < 0 ||
        (ret = size = av_image_get_buffer_size(frame->format, frame->width, frame->height, 1)) < 0)
        return ret;
    if (!(packed = av_malloc(size)))
        return AVERROR(ENOMEM);
    ret = av_image_copy_to_buffer(packed, size, (const uint8_t *const *)frame->data,
                                  frame->linesize, frame->format, frame->width, frame->height, 1);
    if (ret >= 0 && fwrite(packed, size, 1, stdout) != 1)
        ret = AVERROR(EIO);
    av_free(packed);
    return ret;
}

static int decode(Job *job, const AVPacket *packet)
{
    int ret = avcodec_send_packet(job->decoder, packet);

    while (ret >= 0 && (ret = avcodec_receive_frame(job->decoder, job->decoded)) >= 0)
        if (hwslim_transfer_pending(job->queue) < DEPTH || (ret = write_result(job)) >= 0)
            ret = hwslim_transfer_send(job->queue, job->decoded, inverter_run, &job->inverter);
    return ret == AVERROR(EAGAIN) || ret == AVERROR_EOF ? 0 : ret;
}

static int process(Job *job, const char *name)
{
    const AVCodec *codec;
    int ret, video;

    if ((ret = hwslim_device_create(&job->device, NULL, NULL)) < 0 ||
        (ret = hwslim_transfer_pool_create(&job->pool, job->device, HOST_BUDGET)) < 0 ||
        (ret = hwslim_transfer_create(&job->queue, job->device, DEPTH, HWSLIM_TRANSFER_DOWNLOAD,
                                      job->pool)) < 0 ||
        (ret = inverter_load(&job->inverter, job->device)) < 0 ||
        (ret = avformat_open_input(&job->input, name, NULL, NULL)) < 0 ||
        (ret = video = av_find_best_stream(job->input, AVMEDIA_TYPE_VIDEO, -1, -1, &codec, 0)) < 0)
        return ret;
    if (!(job->decoder = avcodec_alloc_context3(codec)))
        return AVERROR(ENOMEM);
    job->decoder->opaque = job->pool;
    job->decoder->get_buffer2 = get_buffer;
    if ((ret = avcodec_parameters_to_context(job->decoder, job->input->streams[video]->codecpar)) >=
        0)
        ret = avcodec_open2(job->decoder, codec, NULL);

    for (; ret >= 0 && (ret = av_read_frame(job->input, job->packet)) >= 0;
         av_packet_unref(job->packet))
        if (job->packet->stream_index == video)
            ret = decode(job, job->packet);
    if (ret == AVERROR_EOF)
        ret = decode(job, NULL);
    while (ret >= 0 && hwslim_transfer_pending(job->queue))
        ret = write_result(job);
    return ret;
}

int main(int argc, char **argv)
{
    Job job = { .packet = av_packet_alloc(),
                .decoded = av_frame_alloc(),
                .result = av_frame_alloc() };
    int ret = AVERROR(EINVAL);
    char text[128];

    if (argc != 2)
        fputs("usage: frames_in_flight INPUT >OUTPUT\n", stderr);
    else if ((ret = job.packet && job.decoded && job.result ? process(&job, argv[1])
                                                            : AVERROR(ENOMEM)) < 0)
        fprintf(stderr, "frames_in_flight: %s\n", hwslim_error_string(ret, text, sizeof(text)));
    av_frame_free(&job.decoded);
    av_frame_free(&job.result);
    av_packet_free(&job.packet);
    avcodec_free_context(&job.decoder);
    avformat_close_input(&job.input);
    hwslim_transfer_free(&job.queue);
    hwslim_transfer_pool_free(&job.pool);
    hwslim_device_unref(&job.device);
    cuda_free_functions(&job.inverter.cuda);
    return ret < 0;
}
