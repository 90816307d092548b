#include "tests/media.h"

static void check_budget(unsigned flags, int expected)
{
    AVBufferRef *device = open_device(NULL), *pool;
    AVFrame *frames[8], *in = random_frame(AV_PIX_FMT_NV12, 1920, 1080, 1), *out = av_frame_alloc();
    int64_t base = on_simulator() ? sim_count("bytes") : 0;

    EQUAL(hwslim_pool_create(&pool, device, AV_PIX_FMT_NV12, 1920, 1080, 17 * HWS_MIB, flags),
          expected);
    CHECK(!on_simulator() || sim_count("bytes") - base == (flags ? 16 * HWS_MIB : 0));
    for (int i = 0; i <= expected; i++)
        EQUAL(av_hwframe_get_buffer(pool, frames[i] = av_frame_alloc(), 0),
              i < expected ? 0 : AVERROR(ENOMEM));
    SAID("its budget of 17825792 bytes allows no more");
    CHECK(!on_simulator() || sim_count("bytes") - base == 16 * HWS_MIB);

    av_frame_unref(frames[expected - 1]);
    OK(av_hwframe_get_buffer(pool, frames[expected], 0));
    OK(av_hwframe_transfer_data(frames[expected], in, 0));
    OK(av_hwframe_transfer_data(out, frames[expected], 0));
    CHECK(same_pixels(in, out));
    av_buffer_unref(&pool);
    for (int i = 0; i <= expected; i++)
        av_frame_free(&frames[i]);
    av_frame_free(&in);
    av_frame_free(&out);
    OK(hwslim_device_unref(&device));
}

TEST(a_pool_grows_up_to_its_budget)
{
    check_budget(0, 4);
}

TEST(a_preallocated_pool_packs_more_frames)
{
    check_budget(HWSLIM_POOL_PREALLOCATE, 5);
}

TEST(a_pool_refuses_what_makes_no_sense)
{
    AVBufferRef *device = open_device(NULL), *pool;

    EQUAL(hwslim_pool_create(&pool, device, AV_PIX_FMT_NV12, 1920, 1080, HWS_MIB, 0),
          AVERROR(EINVAL));
    SAID("holds no frame: one takes 4194304");
    EQUAL(hwslim_pool_create(&pool, device, AV_PIX_FMT_NV12, 0, -1, HWS_GIB, 0), AVERROR(EINVAL));
    EQUAL(hwslim_pool_create(&pool, device, AV_PIX_FMT_MONOWHITE, 64, 64, HWS_GIB, 0),
          AVERROR(ENOSYS));
    EQUAL(hwslim_pool_create(&pool, NULL, AV_PIX_FMT_NV12, 64, 64, HWS_GIB, 0), AVERROR(EINVAL));
    OK(hwslim_device_unref(&device));
}
