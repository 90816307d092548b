#include <pthread.h>

#include "tests/media.h"

enum { WIDTH = 176, HEIGHT = 144 };

/* An encoder, and a decoder that checks what comes out of it. */
typedef struct Run {
    AVBufferRef *device;
    HwslimEncoder *encoder;
    AVCodecContext *decoder;
    uint32_t seed;
    int sent, packets, pictures;
    uint32_t keys; /* a bit for each key frame's time stamp */
} Run;

static void need_nvenc(void)
{
    AVBufferRef *device = open_device(NULL);
    HwslimEncoderCaps caps;

    if (hwslim_encoder_query(device, AV_CODEC_ID_H264, &caps) == HWSLIM_ERROR_NO_NVENC)
        test_skip("the GPU has no NVENC");
    av_buffer_unref(&device);
}

/* Lossless, so that pictures can be compared on a real encoder too. */
static int start(Run *run, const char *text)
{
    AVDictionary *options = dictionary("video_size=176x144,pixel_format=yuv420p,tune=lossless");
    int ret = run->device ? 0 : hwslim_device_create(&run->device, NULL, NULL);

    OK(av_dict_parse_string(&options, text, "=", ",", 0));
    CHECK((run->encoder = hwslim_encoder_alloc()));
    if (ret >= 0 && (ret = hwslim_encoder_open(run->encoder, run->device, &options)) >= 0)
        EQUAL(av_dict_count(options), 0);
    av_dict_free(&options);
    return ret;
}

static void stop(Run *run)
{
    avcodec_free_context(&run->decoder);
    hwslim_encoder_free(&run->encoder);
    hwslim_device_unref(&run->device);
}

static void check_pictures(Run *run, const AVPacket *packet)
{
    AVFrame *picture = av_frame_alloc();

    if (!run->decoder) {
        AVCodecParameters *parameters = avcodec_parameters_alloc();

        OK(hwslim_encoder_parameters(run->encoder, parameters, NULL));
        run->decoder = avcodec_alloc_context3(avcodec_find_decoder(parameters->codec_id));
        CHECK(avcodec_parameters_to_context(run->decoder, parameters) >= 0);
        OK(avcodec_open2(run->decoder, NULL, NULL));
        avcodec_parameters_free(&parameters);
    }
    OK(avcodec_send_packet(run->decoder, packet));
    while (avcodec_receive_frame(run->decoder, picture) >= 0) {
        AVFrame *original =
            random_frame(AV_PIX_FMT_YUV420P, WIDTH, HEIGHT, run->seed + run->pictures);

        CHECK(same_pixels(picture, original));
        EQUAL(picture->pts, run->pictures++);
        av_frame_free(&original);
    }
    av_frame_free(&picture);
}

/* NULL flushes. */
static int feed(Run *run, const AVFrame *frame)
{
    AVPacket *packet = av_packet_alloc();
    int ret = hwslim_encoder_send_frame(run->encoder, frame);

    CHECK(ret != AVERROR(EAGAIN));
    while (ret >= 0 && (ret = hwslim_encoder_receive_packet(run->encoder, packet)) >= 0) {
        run->packets++;
        run->keys |= (uint32_t)(packet->flags & AV_PKT_FLAG_KEY) << packet->pts;
        check_pictures(run, packet);
    }
    av_packet_free(&packet);
    if (ret == AVERROR_EOF) {
        check_pictures(run, NULL);
        EQUAL(run->pictures, run->sent);
    }
    return ret == (frame ? AVERROR(EAGAIN) : AVERROR_EOF) ? 0 : ret;
}

static AVFrame *next_frame(Run *run, enum AVPictureType type)
{
    AVFrame *frame = random_frame(AV_PIX_FMT_YUV420P, WIDTH, HEIGHT, run->seed + run->sent);

    frame->pts = run->sent++;
    frame->pict_type = type;
    return frame;
}

static int send_host(Run *run, enum AVPictureType type)
{
    AVFrame *frame = next_frame(run, type);
    int ret = feed(run, frame);

    av_frame_free(&frame);
    return ret;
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

static int encode_some(Run *run, int frames)
{
    int ret = 0;

    while (frames-- && ret >= 0)
        ret = send_host(run, AV_PICTURE_TYPE_NONE);
    return ret < 0 ? ret : feed(run, NULL);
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

static void check_cause(const char *variable, const char *value, const char *options, int cause,
                        const char *message)
{
    bool falls_back = cause != HWSLIM_ERROR_UNSUPPORTED && cause != AVERROR(ENOMEM);
    Run run = { 0 };
    char text[128];

    setenv(variable, value, 1);
    EQUAL(start(&run, options), cause);
    SAID(message);
    CHECK(!hwslim_encoder_name(run.encoder));
    stop(&run);
    snprintf(text, sizeof(text), "fallback=libx264,fallback_options=qp=0,%s", options);
    EQUAL(start(&run, text), falls_back ? 0 : cause);
    if (falls_back) {
        EQUAL(hwslim_encoder_fallback_cause(run.encoder), cause);
        OK(encode_some(&run, 3));
    }
    stop(&run);
    EQUAL(sim_count("objects"), 0);
    unsetenv(variable);
}

TEST(each_cause_of_failure_has_its_own_code)
{
    need_simulator();
    check_cause("HWSIM_NO_NVENC", "1", "", HWSLIM_ERROR_NO_NVENC, "has no NVENC");
    check_cause("HWSIM_NVENC_API", "91", "", HWSLIM_ERROR_DRIVER_TOO_OLD, "offers NVENC API 9.1");
    check_cause("HWSIM_SESSION_CAP", "0", "", HWSLIM_ERROR_SESSION_CAP, "session cap");
    setenv("HWSIM_CAP_STATUS", "21", 1);
    check_cause("HWSIM_SESSION_CAP", "0", "", HWSLIM_ERROR_SESSION_CAP, "session cap");
    check_cause("HWSIM_CODECS", "1", "codec=hevc", HWSLIM_ERROR_UNSUPPORTED,
                "does not encode hevc");
    check_cause("HWSIM_CODECS", "2", "video_size=8192x64", HWSLIM_ERROR_UNSUPPORTED,
                "to 4096x4096");
    check_cause("HWSIM_CODECS", "2", "pixel_format=yuv444p", HWSLIM_ERROR_UNSUPPORTED, "yuv444p");
    setenv("HWSLIM", "stack_size=driver", 1);
    check_cause("HWSIM_MEMORY_MIB", "530", "", AVERROR(ENOMEM),
                "out of memory for an NVENC session");
}

TEST(error_2_on_a_card_that_has_nvenc_names_the_container_fault)
{
    need_simulator();
    setenv("HWSIM_CAPABILITY", "89", 1);
    check_cause("HWSIM_NO_NVENC", "1", "", HWSLIM_ERROR_NO_NVENC, "drivers 570 and 580");
    CHECK(!test_said("has no NVENC"));
    setenv("HWSIM_CAPABILITY", "61", 1);
    setenv("HWSIM_NAME", "NVIDIA GeForce GT 1030", 1);
    check_cause("HWSIM_NO_NVENC", "1", "", HWSLIM_ERROR_NO_NVENC, "has no NVENC");
}

TEST(a_driver_too_old_for_ffmpeg_alone_is_named)
{
    HwslimEncoderCaps caps;
    AVBufferRef *device;

    need_simulator();
    device = open_device(NULL);
    OK(hwslim_encoder_query(device, AV_CODEC_ID_H264, &caps));
    av_buffer_unref(&device);
    if (!avcodec_find_encoder_by_name("av1_nvenc") || caps.api_version != 11 * 16 + 1)
        test_skip("needs an FFmpeg built with newer NVENC headers than hwslim");
    check_cause("HWSIM_NVENC_API", "111", "", HWSLIM_ERROR_DRIVER_TOO_OLD,
                "too old for this FFmpeg");
}

TEST(no_device_means_no_driver_or_the_fallback)
{
    AVDictionary *options = dictionary("video_size=176x144,pixel_format=yuv420p");
    Run run = { .encoder = hwslim_encoder_alloc() };

    EQUAL(hwslim_encoder_open(run.encoder, NULL, &options), HWSLIM_ERROR_NO_DRIVER);
    OK(av_opt_set(run.encoder, "fallback", "libx264", 0));
    OK(av_opt_set(run.encoder, "fallback_options", "qp=0", 0));
    OK(hwslim_encoder_open(run.encoder, NULL, &options));
    OK(encode_some(&run, 3));
    stop(&run);
}

TEST(bad_settings_and_frames_are_refused)
{
    AVFrame *small = random_frame(AV_PIX_FMT_YUV420P, 64, 64, 1);
    AVBufferRef *stranger = open_device("0,share=0"), *pool;
    Run run = { 0 };

    EQUAL(start(&run, "fallback=libx246"), AVERROR_ENCODER_NOT_FOUND);
    stop(&run);
    EQUAL(start(&run, "encoder_options=prest=p1"), AVERROR_OPTION_NOT_FOUND);
    SAID("unknown option 'prest' in encoder_options");
    stop(&run);
    OK(start(&run, "fallback=libx264"));
    EQUAL(hwslim_encoder_send_frame(run.encoder, small), AVERROR(EINVAL));
    SAID("the frame is 64x64 yuv420p, and the encoder is set to 176x144 yuv420p");
    av_frame_unref(small);
    CHECK(hwslim_pool_create(&pool, stranger, AV_PIX_FMT_YUV420P, WIDTH, HEIGHT, HWS_MIB, 0) > 0);
    OK(av_hwframe_get_buffer(pool, small, 0));
    EQUAL(hwslim_encoder_send_frame(run.encoder, small), AVERROR(EINVAL));
    SAID("not of the encoder's CUDA context");
    av_frame_free(&small);
    av_buffer_unref(&pool);
    av_buffer_unref(&stranger);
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

TEST(the_ninth_encoder_meets_a_cap_of_eight)
{
    Run runs[9] = { 0 };

    need_simulator();
    setenv("HWSIM_SESSION_CAP", "8", 1);
    for (int i = 0; i < 9; i++)
        EQUAL(start(&runs[i], ""), i < 8 ? 0 : HWSLIM_ERROR_SESSION_CAP);
    stop(&runs[8]);
    OK(start(&runs[8], "fallback=libx264"));
    OK(strcmp(hwslim_encoder_name(runs[8].encoder), "libx264"));
    for (int i = 0; i < 9; i++)
        stop(&runs[i]);
}

static int open_encode_close(void)
{
    Run run = { 0 };
    int ret = start(&run, "bf=0,low_memory=1,flags=+global_header");

    if (ret >= 0)
        ret = encode_some(&run, 2);
    stop(&run);
    return ret;
}

TEST(any_driver_call_may_fail)
{
    fail_each_call(open_encode_close);
}
