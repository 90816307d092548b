#include <libavutil/pixdesc.h>

#include "tests/media.h"

static AVBufferRef *device;
static HwslimHostPool *pool;
static HwslimTransfer *queue;
static AVFrame *result;
static sem_t gate;

static void start(int depth, unsigned flags)
{
    device = open_device(NULL);
    result = av_frame_alloc();
    OK(hwslim_transfer_pool_create(&pool, device, 64 * HWS_MIB));
    OK(hwslim_transfer_create(&queue, device, depth, flags, pool));
}

static void stop(void)
{
    av_frame_free(&result);
    hwslim_transfer_pool_free(&pool);
    hwslim_transfer_free(&queue);
    OK(hwslim_device_unref(&device));
}

static AVFrame *pinned_frame(enum AVPixelFormat format, int width, int height, uint32_t seed)
{
    AVFrame *frame = empty_frame(format, width, height);

    OK(hwslim_transfer_pool_get(pool, frame));
    fill_frame(frame, seed);
    return frame;
}

static void send_and_drop(AVFrame *frame)
{
    OK(hwslim_transfer_send(queue, frame, NULL, NULL));
    av_frame_free(&frame);
}

static void expect(enum AVPixelFormat format, int width, int height, uint32_t seed)
{
    AVFrame *original = random_frame(format, width, height, seed);

    OK(hwslim_transfer_receive(queue, result, 1, NULL));
    if (!same_pixels(result, original))
        test_fail(__FILE__, __LINE__, "%s at %dx%d differs", av_get_pix_fmt_name(format), width,
                  height);
    av_frame_free(&original);
}

TEST(every_format_and_odd_size_comes_back_whole)
{
    static const int sizes[][2] = { { 1, 1 }, { 333, 77 }, { 512, 64 }, { 640, 361 } };
    enum AVPixelFormat formats[64];

    start(2, HWSLIM_TRANSFER_DOWNLOAD);
    for (int i = cuda_formats(device, formats) - 1; i >= 0; i--) {
        for (int j = 0; j < HWS_COUNT(sizes); j++) {
            send_and_drop(random_frame(formats[i], sizes[j][0], sizes[j][1], 1));
            send_and_drop(pinned_frame(formats[i], sizes[j][0], sizes[j][1], 2));
            expect(formats[i], sizes[j][0], sizes[j][1], 1);
            expect(formats[i], sizes[j][0], sizes[j][1], 2);
        }
    }
    stop();
}

TEST(frames_keep_their_order_and_properties)
{
    AVFrame *frame;

    start(3, HWSLIM_TRANSFER_DOWNLOAD);
    EQUAL(hwslim_transfer_receive(queue, result, 1, NULL), AVERROR(EAGAIN));
    for (int i = 0; i < 4; i++) {
        frame = random_frame(AV_PIX_FMT_NV12, 64, 64, i);
        frame->pts = 100 + i;
        *av_frame_new_side_data(frame, AV_FRAME_DATA_A53_CC, 1)->data = (uint8_t)i;
        EQUAL(hwslim_transfer_send(queue, frame, NULL, NULL), i < 3 ? 0 : AVERROR(EAGAIN));
        av_frame_free(&frame);
    }
    for (int i = 0; i < 3; i++) {
        EQUAL(hwslim_transfer_pending(queue), 3 - i);
        expect(AV_PIX_FMT_NV12, 64, 64, i);
        EQUAL(result->pts, 100 + i);
        EQUAL(result->nb_side_data, 1);
        EQUAL(*av_frame_get_side_data(result, AV_FRAME_DATA_A53_CC)->data, i);
    }
    stop();
}

TEST(a_flipped_frame_is_turned_as_it_goes)
{
    AVFrame *frame;

    start(1, HWSLIM_TRANSFER_DOWNLOAD);
    frame = pinned_frame(AV_PIX_FMT_0RGB32, 40, 30, 1);
    frame->data[0] += (ptrdiff_t)29 * frame->linesize[0];
    frame->linesize[0] *= -1;
    OK(hwslim_transfer_send(queue, frame, NULL, NULL));
    OK(hwslim_transfer_receive(queue, result, 1, NULL));
    CHECK(same_pixels(result, frame));
    av_frame_free(&frame);
    stop();
}

/* Allocating would wait for a stalled stream, so all that a test needs is allocated first. */
static void warm_up(void)
{
    AVFrame *spare = pinned_frame(AV_PIX_FMT_NV12, 320, 180, 0);

    send_and_drop(pinned_frame(AV_PIX_FMT_NV12, 320, 180, 0));
    OK(hwslim_transfer_receive(queue, result, 1, NULL));
    av_frame_unref(result);
    av_frame_free(&spare);
}

TEST(a_dropped_source_is_held_while_the_stream_stalls)
{
    AVFrame *next;

    start(2, HWSLIM_TRANSFER_DOWNLOAD);
    warm_up();
    stall(device, hwslim_device_stream(device), &gate);
    send_and_drop(pinned_frame(AV_PIX_FMT_NV12, 320, 180, 1));
    next =
        pinned_frame(AV_PIX_FMT_NV12, 320, 180, 2); /* in the same buffer, had that been let go */
    EQUAL(hwslim_transfer_receive(queue, result, 0, NULL), AVERROR(EAGAIN));
    sem_post(&gate);
    expect(AV_PIX_FMT_NV12, 320, 180, 1);
    av_frame_free(&next);
    stop();
}

TEST(a_download_waits_for_whatever_makes_the_frame)
{
    AVBufferRef *producer = open_device(NULL), *frames;
    AVFrame *gpu = av_frame_alloc(), *host;

    start(1, HWSLIM_TRANSFER_DOWNLOAD);
    warm_up();
    CHECK(hwslim_pool_create(&frames, producer, AV_PIX_FMT_NV12, 320, 180, HWS_MIB, 0) > 0);
    OK(av_hwframe_get_buffer(frames, gpu, 0));
    host = pinned_frame(AV_PIX_FMT_NV12, 320, 180, 7);
    stall(producer, hwslim_device_stream(producer), &gate);
    OK(av_hwframe_transfer_data(gpu, host, 0));
    send_and_drop(gpu);
    EQUAL(hwslim_transfer_receive(queue, result, 0, NULL), AVERROR(EAGAIN));
    sem_post(&gate);
    expect(AV_PIX_FMT_NV12, 320, 180, 7);
    av_frame_free(&host);
    av_buffer_unref(&frames);
    av_buffer_unref(&producer);
    stop();
}

/* Puts a frame with only the top rows in its place. opaque is their pool, or NULL to fail. */
static int crop(void *opaque, AVFrame *frame, CUstream stream)
{
    AVFrame *cropped;

    if (!opaque)
        return AVERROR(EDOM);
    OK(av_hwframe_get_buffer(opaque, cropped = av_frame_alloc(), 0));
    OK(hws_driver.cuMemcpyAsync((uintptr_t)cropped->data[0], (uintptr_t)frame->data[0],
                                (size_t)cropped->linesize[0] * cropped->height, stream));
    av_frame_unref(frame);
    av_frame_move_ref(frame, cropped);
    av_frame_free(&cropped);
    return 0;
}

TEST(work_may_replace_the_frame_and_each_stage_is_timed)
{
    AVFrame *frame = random_frame(AV_PIX_FMT_0RGB32, 1920, 1080, 3);
    HwslimTransferTimes times;
    AVBufferRef *frames;

    start(1, HWSLIM_TRANSFER_DOWNLOAD | HWSLIM_TRANSFER_TIMING);
    CHECK(hwslim_pool_create(&frames, device, AV_PIX_FMT_0RGB32, 1920, 540, 16 * HWS_MIB, 0) > 0);
    frame->pts = 42;
    EQUAL(hwslim_transfer_send(queue, frame, crop, NULL), AVERROR(EDOM));
    EQUAL(hwslim_transfer_pending(queue), 0);
    OK(hwslim_transfer_send(queue, frame, crop, frames));
    OK(hwslim_transfer_receive(queue, result, 1, &times));
    CHECK(times.upload > 0 && times.work > 0 && times.download > 0);
    frame->height = 540;
    CHECK(same_pixels(result, frame) && result->pts == 42);
    OK(hwslim_transfer_send(queue, frame, NULL, NULL));
    OK(hwslim_transfer_receive(queue, result, 1, &times));
    CHECK(times.upload > 0 && times.work == 0);
    av_frame_free(&frame);
    av_buffer_unref(&frames);
    stop();
}

static int64_t costly_calls(void)
{
    return sim_count("cuMemAlloc_v2") + sim_count("cuMemHostAlloc") + sim_count("cuMemFree_v2") +
           sim_count("cuMemFreeHost") + sim_count("cuEventCreate") + sim_count("cuCtxSynchronize");
}

TEST(after_warm_up_nothing_is_allocated)
{
    int64_t calls = 0;

    need_simulator();
    start(4, HWSLIM_TRANSFER_DOWNLOAD);
    for (int i = 0; i < 100; i++) {
        if (i == 10)
            calls = costly_calls();
        if (i >= 4)
            expect(AV_PIX_FMT_NV12, 64, 64, i - 4);
        send_and_drop(random_frame(AV_PIX_FMT_NV12, 64, 64, i));
    }
    EQUAL(costly_calls(), calls);
    stop(); /* with frames in flight */
}

TEST(the_host_pool_keeps_to_its_budget_and_outlives_its_owner)
{
    AVFrame *frames[3];

    start(1, 0);
    for (int i = 0; i < 3; i++)
        EQUAL(hwslim_transfer_pool_get(pool, frames[i] = empty_frame(AV_PIX_FMT_P010, 3840, 2160)),
              i < 2 ? 0 : AVERROR(ENOMEM));
    SAID("budget of 67108864");
    OK(av_frame_make_writable(frames[0]));
    send_and_drop(random_frame(AV_PIX_FMT_P010, 3840, 2160, 1)); /* without staging, then */
    OK(hwslim_transfer_receive(queue, result, 1, NULL));
    EQUAL(result->format, AV_PIX_FMT_CUDA);

    av_frame_free(&frames[1]);
    frames[2]->height = 2400; /* fits only if the idle buffer goes */
    OK(hwslim_transfer_pool_get(pool, frames[2]));
    hwslim_transfer_pool_free(&pool);
    hwslim_transfer_free(&queue);
    fill_frame(frames[0], 1);
    av_frame_free(&frames[0]);
    av_frame_free(&frames[2]);
    stop();
}

static int round_trip(void)
{
    AVFrame *in = random_frame(AV_PIX_FMT_YUV420P, 64, 64, 1), *out = av_frame_alloc();
    HwslimTransferTimes times;
    int ret;

    if ((ret = hwslim_device_create(&device, NULL, NULL)) >= 0 &&
        (ret = hwslim_transfer_create(
             &queue, device, 2, HWSLIM_TRANSFER_DOWNLOAD | HWSLIM_TRANSFER_TIMING, NULL)) >= 0 &&
        (ret = hwslim_transfer_send(queue, in, NULL, NULL)) >= 0 &&
        (ret = hwslim_transfer_receive(queue, out, 1, &times)) >= 0)
        CHECK(same_pixels(in, out));
    av_frame_free(&in);
    av_frame_free(&out);
    stop();
    return ret;
}

TEST(any_driver_call_may_fail)
{
    fail_each_call(round_trip);
}
