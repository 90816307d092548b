/* What the encoder wrapper encodes, and how its options take effect. */
#include <pthread.h>

#include "tests/encoding.h"

static void need_nvenc(void)
{
    AVBufferRef *device = open_device(NULL);
    HwslimEncoderCaps caps;

    if (hwslim_encoder_query(device, AV_CODEC_ID_H264, &caps) == HWSLIM_ERROR_NO_NVENC)
        test_skip("the GPU has no NVENC");
    av_buffer_unref(&device);
}

/* The upload is still queued on the device's stream when the encoder gets the frame. */
static void send_cuda(Run *run, AVBufferRef *device)
{
    AVFrame *host = next_frame(run, AV_PICTURE_TYPE_NONE), *gpu = av_frame_alloc();
    AVBufferRef *pool;

    CHECK(hwslim_pool_create(&pool, device, AV_PIX_FMT_YUV420P, WIDTH, HEIGHT, HWS_MIB, 0) > 0);
    OK(av_hwframe_get_buffer(pool, gpu, 0));
    OK(av_hwframe_transfer_data(gpu, host, 0));
    gpu->pts = host->pts;
    OK(feed(run, gpu));
    av_frame_free(&host);
    av_frame_free(&gpu);
    av_buffer_unref(&pool);
}

static void check_mixed_frames(const char *options, const char *name)
{
    AVBufferRef *neighbour = open_device(NULL);
    Run run = { 0 };

    OK(start(&run, options));
    OK(strcmp(hwslim_encoder_name(run.encoder), name));
    for (int i = 0; i < 5; i++) {
        OK(send_host(&run, i == 2 ? AV_PICTURE_TYPE_I : AV_PICTURE_TYPE_B));
        send_cuda(&run, run.device);
        send_cuda(&run, neighbour);
    }
    OK(feed(&run, NULL));
    EQUAL(run.keys, 1 << 0 | 1 << 6);
    EQUAL(hwslim_encoder_send_frame(run.encoder, NULL), AVERROR_EOF);
    stop(&run);
    OK(hwslim_device_unref(&neighbour));
}

TEST(nvenc_takes_host_and_cuda_frames_and_forced_keys)
{
    need_nvenc();
    check_mixed_frames("flags=+global_header,bf=2,g=100", "h264_nvenc");
}

TEST(the_fallback_takes_host_and_cuda_frames_and_forced_keys)
{
    check_mixed_frames(
        "nvenc=0,fallback=libx264,fallback_options=qp=0:sc_threshold=0,g=100,preset=p4", "libx264");
}

TEST(nvenc_reads_cuda_frames_in_place_on_the_one_context)
{
    Run run = { 0 };

    need_simulator();
    OK(start(&run, ""));
    send_cuda(&run, run.device);
    OK(feed(&run, NULL));
    EQUAL(sim_count("cuMemcpy2DAsync_v2"), 3); /* the test's own upload */
    EQUAL(sim_count("cuCtxCreate_v2"), 1);
    stop(&run);
}

TEST(the_fallback_gets_a_format_that_it_takes)
{
    AVFrame *frame = random_frame(AV_PIX_FMT_NV12, WIDTH, HEIGHT, 1);
    AVPacket *packet = av_packet_alloc();
    Run run = { 0 };

    OK(start(&run, "pixel_format=nv12,nvenc=0,fallback=ffv1"));
    EQUAL(hwslim_encoder_context(run.encoder)->pix_fmt, AV_PIX_FMT_YUV420P);
    OK(hwslim_encoder_send_frame(run.encoder, frame));
    OK(hwslim_encoder_receive_packet(run.encoder, packet));
    CHECK(packet->size > WIDTH * HEIGHT); /* noise does not compress */
    av_packet_free(&packet);
    av_frame_free(&frame);
    stop(&run);
}

TEST(the_bitrate_changes_at_the_next_frame)
{
    Run run = { 0 };

    need_simulator();
    OK(start(&run, "tune=ll,rc=cbr,b=1M,maxrate=2M"));
    for (int i = 0; i < 3; i++)
        OK(send_host(&run, AV_PICTURE_TYPE_NONE));
    EQUAL(hwslim_encoder_set_bitrate(run.encoder, 0), AVERROR(EINVAL));
    OK(hwslim_encoder_set_bitrate(run.encoder, 3000000));
    OK(encode_some(&run, 3));
    EQUAL(sim_count("nvEncReconfigureEncoder"), 1);
    EQUAL(run.keys, 1 << 0 | 1 << 3);
    EQUAL(hwslim_encoder_context(run.encoder)->rc_max_rate, 6000000);
    stop(&run);
}

static int64_t surfaces_with(const char *options, int b_frames)
{
    int64_t before = sim_count("nvEncCreateBitstreamBuffer");
    Run run = { 0 };

    OK(start(&run, options));
    EQUAL(hwslim_encoder_context(run.encoder)->has_b_frames > 0, b_frames);
    OK(encode_some(&run, 12));
    stop(&run);
    return sim_count("nvEncCreateBitstreamBuffer") - before;
}

TEST(low_memory_takes_the_fewest_surfaces_and_keeps_b_frames)
{
    need_simulator();
    EQUAL(surfaces_with("bf=0", 0), 4);
    EQUAL(surfaces_with("bf=0,low_memory=1", 0), 1);
    EQUAL(surfaces_with("bf=0,low_memory=1,surfaces=3", 0), 3);
    EQUAL(surfaces_with("bf=2,low_memory=1", 1), 12);
    EQUAL(surfaces_with("tune=hq,low_memory=1", 1), 16);
    EQUAL(surfaces_with("bf=0,rc-lookahead=8,low_memory=1", 0), 14);
}

TEST(low_memory_causes_no_warning)
{
    static const char *const settings[] = { "low_memory=1", "low_memory=1,tune=hq",
                                            "low_memory=1,tune=ll", "low_memory=1,tune=hq,bf=2",
                                            "low_memory=1,tune=hq,rc-lookahead=8" };

    need_nvenc();
    for (int i = 0; i < HWS_COUNT(settings); i++) {
        Run run = { 0 };

        OK(start(&run, settings[i]));
        CHECK(!test_said("requires more surfaces"));
        CHECK(!test_said("Lookahead not enabled"));
        stop(&run);
    }
}

static int64_t surfaces_kept(const char *options)
{
    Run run = { 0 };
    int64_t count;

    OK(start(&run, options));
    OK(av_opt_get_int(hwslim_encoder_context(run.encoder)->priv_data, "surfaces", 0, &count));
    stop(&run);
    return count;
}

TEST(low_memory_takes_one_surface_if_the_preset_has_no_b_frames)
{
    need_simulator();
    EQUAL(surfaces_kept("low_memory=1,tune=ll"), 1);
    EQUAL(sim_count("nvEncInitializeEncoder"), 1);
    EQUAL(surfaces_kept("low_memory=1,tune=lossless"), 1);
    EQUAL(surfaces_kept("low_memory=1,tune=hq"), 16);
}

static void check_options_after_opening(const char *options)
{
    AVFrame *small = random_frame(AV_PIX_FMT_YUV420P, 64, 64, 1);
    AVFrame *nv12 = random_frame(AV_PIX_FMT_NV12, WIDTH, HEIGHT, 1);
    AVCodecParameters *parameters = avcodec_parameters_alloc();
    Run run = { 0 };

    OK(start(&run, options));
    OK(send_host(&run, AV_PICTURE_TYPE_NONE));
    OK(av_opt_set(run.encoder, "video_size", "64x64", 0));
    EQUAL(hwslim_encoder_send_frame(run.encoder, small), AVERROR(EINVAL));
    SAID("the frame is 64x64 yuv420p, and the encoder is set to 176x144 yuv420p");
    OK(av_opt_set(run.encoder, "video_size", "176x144", 0));
    OK(av_opt_set(run.encoder, "pixel_format", "nv12", 0));
    EQUAL(hwslim_encoder_send_frame(run.encoder, nv12), AVERROR(EINVAL));
    OK(hwslim_encoder_parameters(run.encoder, parameters, NULL));
    EQUAL(parameters->format, AV_PIX_FMT_YUV420P);

    av_opt_set_defaults(run.encoder);
    send_cuda(&run, run.device);
    OK(encode_some(&run, 6));
    avcodec_parameters_free(&parameters);
    av_frame_free(&small);
    av_frame_free(&nv12);
    stop(&run);
}

TEST(options_set_after_opening_change_nothing_in_nvenc)
{
    need_nvenc();
    check_options_after_opening("low_memory=1");
}

TEST(options_set_after_opening_change_nothing_in_the_fallback)
{
    check_options_after_opening("low_memory=1,nvenc=0,fallback=libx264,fallback_options=qp=0");
}

TEST(frames_must_have_the_size_that_the_codec_was_opened_with)
{
    Run run = { 0 };

    OK(start(&run, "nvenc=0,fallback=libx264,fallback_options=video_size=352x288"));
    EQUAL(send_host(&run, AV_PICTURE_TYPE_NONE), AVERROR(EINVAL));
    SAID("the encoder is set to 352x288");
    stop(&run);
}

TEST(nvenc_opens_for_hevc_and_av1_if_it_says_it_can)
{
    static const enum AVCodecID codecs[] = { AV_CODEC_ID_HEVC, AV_CODEC_ID_AV1 };

    need_nvenc();
    for (int i = 0; i < HWS_COUNT(codecs); i++) {
        Run run = { open_device(NULL) };
        HwslimEncoderCaps caps;
        char name[32], options[64];

        OK(hwslim_encoder_query(run.device, codecs[i], &caps));
        CHECK(!on_simulator() ||
              (sim_count("sessions") == 0 && caps.max_width == 4096 && caps.max_bit_depth == 10));
        CHECK(caps.driver_api_version >= caps.api_version);
        snprintf(name, sizeof(name), "%s_nvenc", avcodec_get_name(codecs[i]));
        snprintf(options, sizeof(options), "codec=%s,tune=hq,video_size=256x256",
                 avcodec_get_name(codecs[i]));
        if (!avcodec_find_encoder_by_name(name)) {
            EQUAL(start(&run, options), HWSLIM_ERROR_UNSUPPORTED);
        } else if (caps.supported) {
            OK(start(&run, options));
            OK(strcmp(hwslim_encoder_name(run.encoder), name));
        }
        stop(&run);
    }
}

static pthread_barrier_t all_open;

static void *encode_on_thread(void *opaque)
{
    Run *run = opaque;

    OK(start(run, "low_memory=1"));
    pthread_barrier_wait(&all_open);
    EQUAL(sim_count("contexts"), 1);
    OK(encode_some(run, 8));
    stop(run);
    return NULL;
}

TEST(sixty_four_encoders_keep_their_pictures_apart)
{
    static Run runs[64];
    pthread_t threads[64];

    need_simulator();
    OK(pthread_barrier_init(&all_open, NULL, 64));
    for (int i = 0; i < 64; i++) {
        runs[i].seed = 1000 * i;
        OK(pthread_create(&threads[i], NULL, encode_on_thread, &runs[i]));
    }
    for (int i = 0; i < 64; i++) {
        OK(pthread_join(threads[i], NULL));
        EQUAL(runs[i].pictures, 8);
    }
    EQUAL(sim_count("objects"), 0);
}
