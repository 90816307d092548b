/* What the encoder wrapper refuses, the cause that it gives, and when it falls back. */
#include "tests/encoding.h"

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
