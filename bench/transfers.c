/* Frames a second through an upload and a download of NV12, four ways, as JSON. */
#include <hwslim/transfer.h>
#include <libavutil/hwcontext.h>
#include <stdlib.h>

#include "core/base/json.h"
#include "core/driver/driver.h"

#define DEPTH 4
#define DURATION (HWS_SECOND / 4)
#define WARM_UP_FRAMES 32

typedef struct Bench {
    AVBufferRef *device;
    HwslimHostPool *pool;
    HwslimTransfer *queue;
    AVFrame *pageable[DEPTH], *pinned[DEPTH], *landing[DEPTH], *gpu, *host, *result;
    CUstream streams[DEPTH];
    CUdeviceptr flat[DEPTH];
    size_t size;
} Bench;

static void must(int ret)
{
    if (ret < 0)
        exit(hws_fail(&hws_stderr, EXIT_FAILURE, "the benchmark failed: %s", av_err2str(ret)));
}

static AVFrame *new_frame(HwslimHostPool *pool, int width, int height)
{
    AVFrame *frame = av_frame_alloc();

    must(frame ? 0 : AVERROR(ENOMEM));
    frame->format = AV_PIX_FMT_NV12;
    frame->width = width;
    frame->height = height;
    must(pool ? hwslim_transfer_pool_get(pool, frame) : av_frame_get_buffer(frame, 0));
    for (size_t i = 0; i < frame->buf[0]->size; i++)
        frame->buf[0]->data[i] = (uint8_t)(i * 2654435761U >> 16);
    return frame;
}

static void with_ffmpeg(Bench *bench, int slot)
{
    must(av_hwframe_transfer_data(bench->gpu, bench->pageable[slot], 0));
    must(av_hwframe_transfer_data(bench->host, bench->gpu, 0));
}

/* The ceiling: no pitch, no frames, no events. */
static void with_flat_copies(Bench *bench, int slot)
{
    CUstream stream = bench->streams[slot];

    must(HWS_CU(&hws_stderr, cuStreamSynchronize, stream));
    must(HWS_CU(&hws_stderr, cuMemcpyAsync, bench->flat[slot],
                (uintptr_t)bench->pinned[slot]->data[0], bench->size, stream));
    must(HWS_CU(&hws_stderr, cuMemcpyAsync, (uintptr_t)bench->landing[slot]->data[0],
                bench->flat[slot], bench->size, stream));
}

static void pass_through_queue(Bench *bench, const AVFrame *frame)
{
    if (hwslim_transfer_pending(bench->queue) == DEPTH)
        must(hwslim_transfer_receive(bench->queue, bench->result, 1, NULL));
    must(hwslim_transfer_send(bench->queue, frame, NULL, NULL));
}

static void with_pinned_frames(Bench *bench, int slot)
{
    pass_through_queue(bench, bench->pinned[slot]);
}

static void with_pageable_frames(Bench *bench, int slot)
{
    pass_through_queue(bench, bench->pageable[slot]);
}

static void drain(Bench *bench)
{
    while (hwslim_transfer_pending(bench->queue))
        must(hwslim_transfer_receive(bench->queue, bench->result, 1, NULL));
    for (int i = 0; i < DEPTH; i++)
        must(HWS_CU(&hws_stderr, cuStreamSynchronize, bench->streams[i]));
}

static double rate(Bench *bench, void (*step)(Bench *, int))
{
    int64_t start;
    int frames = 0;

    for (int i = 0; i < WARM_UP_FRAMES; i++)
        step(bench, i % DEPTH);
    drain(bench);
    for (start = hws_now(); hws_now() - start < DURATION; frames++)
        step(bench, frames % DEPTH);
    drain(bench);
    return (double)frames * HWS_SECOND / (double)(hws_now() - start);
}

/* What it allocates goes with the process. */
static void set_up(Bench *bench, int width, int height)
{
    AVBufferRef *frames;

    bench->size = (size_t)width * height * 3 / 2;
    must(hwslim_device_create(&bench->device, NULL, NULL));
    must(hws_driver_load(HWS_CUDA, &hws_stderr));
    must(hwslim_device_push(bench->device));
    must(hwslim_transfer_pool_create(&bench->pool, bench->device, HWS_GIB));
    must(hwslim_transfer_create(&bench->queue, bench->device, DEPTH, HWSLIM_TRANSFER_DOWNLOAD,
                                bench->pool));
    must(hwslim_pool_create(&frames, bench->device, AV_PIX_FMT_NV12, width, height, HWS_GIB, 0));
    must((bench->gpu = av_frame_alloc()) && (bench->result = av_frame_alloc()) ? 0
                                                                               : AVERROR(ENOMEM));
    must(av_hwframe_get_buffer(frames, bench->gpu, 0));
    av_buffer_unref(&frames);
    bench->host = new_frame(NULL, width, height);
    for (int i = 0; i < DEPTH; i++) {
        bench->pageable[i] = new_frame(NULL, width, height);
        bench->pinned[i] = new_frame(bench->pool, width, height);
        bench->landing[i] = new_frame(bench->pool, width, height);
        must(HWS_CU(&hws_stderr, cuStreamCreate, &bench->streams[i], CU_STREAM_NON_BLOCKING));
        must(HWS_CU(&hws_stderr, cuMemAlloc, &bench->flat[i], bench->size));
    }
}

int main(void)
{
    static const int heights[] = { 360, 1080, 2160 };
    static Bench benches[HWS_COUNT(heights)];
    HwsJson json = { .file = stdout };

    av_log_set_level(AV_LOG_WARNING);
    hws_json_open(&json, NULL, '[');
    for (int i = 0; i < HWS_COUNT(heights); i++) {
        set_up(&benches[i], heights[i] * 16 / 9, heights[i]);
        hws_json_open(&json, NULL, '{');
        hws_json_integer(&json, "height", heights[i]);
        hws_json_real(&json, "ffmpeg", rate(&benches[i], with_ffmpeg));
        hws_json_real(&json, "flat", rate(&benches[i], with_flat_copies));
        hws_json_real(&json, "pinned", rate(&benches[i], with_pinned_frames));
        hws_json_real(&json, "pageable", rate(&benches[i], with_pageable_frames));
        hws_json_close(&json, '}');
    }
    hws_json_close(&json, ']');
    return EXIT_SUCCESS;
}
