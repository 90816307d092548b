/* The libraries in a program that links the plugin: accounts, caps and one pool of contexts. */
#include <libavformat/avformat.h>
#include <pthread.h>

#include "tests/media.h"

static HwslimUsage usage_of(const AVBufferRef *device)
{
    HwslimUsage usage;

    OK(hwslim_device_usage(device, &usage));
    EQUAL(usage.current, usage.context.current + usage.decoders.current + usage.frames.current +
                             usage.encoders.current);
    return usage;
}

/* FFmpeg's own pool of 1080p frames, each of which takes 4 MiB. */
static AVBufferRef *new_pool(AVBufferRef *device)
{
    AVBufferRef *pool = av_hwframe_ctx_alloc(device);
    AVHWFramesContext *frames = (AVHWFramesContext *)pool->data;

    frames->format = AV_PIX_FMT_CUDA;
    frames->sw_format = AV_PIX_FMT_NV12;
    frames->width = 1920;
    frames->height = 1080;
    OK(av_hwframe_ctx_init(pool));
    return pool;
}

/* Takes up to count frames at once, and leaves them idle in the pool. Returns how many it got. */
static int fill(AVBufferRef *pool, int count)
{
    AVFrame *frames[16] = { 0 };
    int got = 0;

    while (got < count && av_hwframe_get_buffer(pool, frames[got] = av_frame_alloc(), 0) >= 0)
        got++;
    for (int i = 0; i < count; i++)
        av_frame_free(&frames[i]);
    return got;
}

TEST(devices_on_one_context_and_one_thread_each_have_their_own_figure)
{
    AVBufferRef *a = open_device(NULL), *b = open_device(NULL);
    AVBufferRef *pool_a = new_pool(a), *pool_b = new_pool(b);

    CHECK(context_of(a) == context_of(b));
    EQUAL(fill(pool_a, 1) + fill(pool_b, 3), 4);
    /* Whoever pushed further out, the frames are those of the pool's device. */
    OK(hwslim_device_push(b));
    EQUAL(fill(pool_a, 2), 2);
    OK(hwslim_device_pop(b));
    EQUAL(usage_of(a).frames.current, 8 * HWS_MIB);
    EQUAL(usage_of(b).current, 12 * HWS_MIB);
    av_buffer_unref(&pool_b);
    EQUAL(usage_of(b).current, 0);
    EQUAL(usage_of(b).peak, 12 * HWS_MIB);
    EQUAL(usage_of(a).current, 8 * HWS_MIB);
    CHECK(!usage_of(a).estimated && !usage_of(a).limit);
    av_buffer_unref(&pool_a);
    OK(hwslim_device_unref(&a));
    OK(hwslim_device_unref(&b));
}

TEST(a_cap_refuses_its_own_device_alone_and_before_the_driver_is_asked)
{
    AVBufferRef *capped = open_device("name=small,max_memory=10MiB"), *other = open_device(NULL);
    AVBufferRef *pool = new_pool(capped), *other_pool = new_pool(other);

    EQUAL(fill(pool, 5), 2);
    SAID("small has reached max_memory=10MiB: it holds 8 MiB (context 0, decoders 0, frames 8, "
         "encoders 0), and a frame or buffer needs 4 MiB");
    if (on_simulator())
        EQUAL(sim_count("cuMemAlloc_v2"), 2);
    EQUAL(fill(other_pool, 5), 5);
    EQUAL(fill(pool, 2), 2);
    EQUAL(usage_of(capped).peak, 8 * HWS_MIB);
    EQUAL(usage_of(capped).limit, 10 * HWS_MIB);
    av_buffer_unref(&pool);
    av_buffer_unref(&other_pool);
    OK(hwslim_device_unref(&capped));
    OK(hwslim_device_unref(&other));
}

TEST(a_budgeted_pool_counts_toward_its_device)
{
    AVBufferRef *device = open_device("max_memory=20MiB"), *pool;

    EQUAL(hwslim_pool_create(&pool, device, AV_PIX_FMT_NV12, 1920, 1080, 40 * HWS_MIB,
                             HWSLIM_POOL_PREALLOCATE),
          AVERROR(ENOMEM));
    SAID("has reached max_memory=20MiB");
    EQUAL(hwslim_pool_create(&pool, device, AV_PIX_FMT_NV12, 1920, 1080, 12 * HWS_MIB, 0), 3);
    EQUAL(fill(pool, 3), 3);
    EQUAL(usage_of(device).frames.current, 12 * HWS_MIB);
    av_buffer_unref(&pool);
    EQUAL(usage_of(device).current, 0);
    OK(hwslim_device_unref(&device));
}

static void *churn(void *opaque)
{
    for (int round = 0; round < 20; round++) {
        AVBufferRef *device = open_device(NULL), *pool = new_pool(device);
        int count = 1 + (int)((intptr_t)opaque + round) % 4;

        EQUAL(fill(pool, count), count);
        EQUAL(usage_of(device).current, count * 4 * HWS_MIB);
        av_buffer_unref(&pool);
        OK(hwslim_device_unref(&device));
    }
    return NULL;
}

TEST(devices_come_and_go_on_many_threads)
{
    AVBufferRef *keeper = open_device(NULL);
    pthread_t threads[6];

    for (intptr_t i = 0; i < HWS_COUNT(threads); i++)
        OK(pthread_create(&threads[i], NULL, churn, (void *)i));
    for (int i = 0; i < HWS_COUNT(threads); i++)
        OK(pthread_join(threads[i], NULL));
    EQUAL(usage_of(keeper).peak, 0);
    OK(hwslim_device_unref(&keeper));
}

TEST(more_devices_than_there_are_thunks_can_come_one_after_another)
{
    AVBufferRef *keeper, *device;

    need_simulator();
    keeper = open_device(NULL);
    for (int round = 0; round < 4200; round++) {
        device = open_device("max_memory=1MiB");
        OK(hwslim_device_unref(&device));
    }
    OK(hwslim_device_unref(&keeper));
}

TEST(ffmpegs_devices_and_the_librarys_share_a_context)
{
    AVBufferRef *ours = open_device("stack_size=128"), *theirs, *pool;

    OK(av_hwdevice_ctx_create(&theirs, AV_HWDEVICE_TYPE_CUDA, "0,stack_size=128", NULL, 0));
    CHECK(context_of(ours) == context_of(theirs));
    EQUAL(footprint_of(ours).devices, 2);
    pool = new_pool(theirs);
    EQUAL(fill(pool, 1), 1);
    EQUAL(usage_of(ours).current, 0);
    av_buffer_unref(&pool);
    OK(hwslim_device_unref(&ours));
    av_buffer_unref(&theirs);
    if (on_simulator())
        EQUAL(sim_count("contexts"), 0);
}

static int open_libavcodec_nvenc(AVCodecContext **encoder, AVBufferRef *device)
{
    *encoder = avcodec_alloc_context3(avcodec_find_encoder_by_name("h264_nvenc"));
    (*encoder)->width = 1280;
    (*encoder)->height = 720;
    (*encoder)->time_base = (AVRational){ 1, 30 };
    (*encoder)->pix_fmt = AV_PIX_FMT_NV12;
    (*encoder)->hw_device_ctx = av_buffer_ref(device);
    return avcodec_open2(*encoder, NULL, NULL);
}

TEST(an_encoder_counts_toward_its_device_as_an_estimate)
{
    AVBufferRef *device, *capped;
    AVCodecContext *encoder;

    need_simulator();
    device = open_device(NULL);
    capped = open_device("max_memory=10MiB");
    OK(open_libavcodec_nvenc(&encoder, device));
    CHECK(usage_of(device).encoders.current > 20 * HWS_MIB);
    CHECK(usage_of(device).encoders.estimated && usage_of(device).estimated &&
          !usage_of(device).frames.estimated);
    avcodec_free_context(&encoder);
    EQUAL(usage_of(device).current, 0);

    CHECK(open_libavcodec_nvenc(&encoder, capped) < 0);
    SAID("an NVENC encoder needs an estimated");
    avcodec_free_context(&encoder);
    EQUAL(usage_of(capped).peak, 0);
    EQUAL(sim_count("sessions"), 0);
    OK(hwslim_device_unref(&device));
    OK(hwslim_device_unref(&capped));
}

static enum AVPixelFormat give_pool(AVCodecContext *decoder, const enum AVPixelFormat *formats)
{
    while (formats[1] != AV_PIX_FMT_NONE && *formats != AV_PIX_FMT_CUDA)
        formats++;
    if (*formats == AV_PIX_FMT_CUDA)
        decoder->hw_frames_ctx = av_buffer_ref(decoder->opaque);
    return *formats;
}

TEST(a_pool_that_reaches_nvdec_is_explained)
{
    AVCodecContext *decoder = avcodec_alloc_context3(avcodec_find_decoder(AV_CODEC_ID_H264));
    AVBufferRef *device = open_device(NULL), *pool;
    AVPacket *packet = av_packet_alloc();
    AVFormatContext *input = NULL;

    CHECK(hwslim_pool_create(&pool, device, AV_PIX_FMT_NV12, 320, 192, 8 * HWS_MIB, 0) > 0);
    OK(avformat_open_input(&input, getenv("CLIP"), NULL, NULL));
    CHECK(avcodec_parameters_to_context(decoder, input->streams[0]->codecpar) >= 0);
    decoder->opaque = pool;
    decoder->get_format = give_pool;
    OK(hwslim_decoder_attach(decoder, device, 0));
    OK(avcodec_open2(decoder, NULL, NULL));
    OK(av_read_frame(input, packet));
    avcodec_send_packet(decoder, packet);
    SAID("a decoder was given a pool that names no surfaces: NVDEC decodes into surfaces of its "
         "own");
    av_packet_free(&packet);
    avcodec_free_context(&decoder);
    avformat_close_input(&input);
    av_buffer_unref(&pool);
    OK(hwslim_device_unref(&device));
}
