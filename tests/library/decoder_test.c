#include <libavformat/avformat.h>

#include "tests/media.h"

/* Decodes the test clip while holding its last few frames. Returns the number of frames. */
static int decode_holding(int queue, int held_count)
{
    AVBufferRef *device = open_device(NULL);
    AVCodecContext *decoder = avcodec_alloc_context3(avcodec_find_decoder(AV_CODEC_ID_H264));
    AVPacket *packet = av_packet_alloc();
    AVFrame *held[32] = { 0 }, *frame = av_frame_alloc();
    AVFormatContext *input = NULL;
    int frames = 0;

    OK(avformat_open_input(&input, getenv("CLIP"), NULL, NULL));
    CHECK(avcodec_parameters_to_context(decoder, input->streams[0]->codecpar) >= 0);
    decoder->thread_count = 0;
    OK(hwslim_decoder_attach(decoder, device, queue));
    OK(avcodec_open2(decoder, NULL, NULL));
    EQUAL(decoder->thread_count, 1);
    for (bool more = true; more; av_packet_unref(packet)) {
        more = av_read_frame(input, packet) >= 0;
        OK(avcodec_send_packet(decoder, more ? packet : NULL));
        for (; avcodec_receive_frame(decoder, frame) >= 0; frames++) {
            EQUAL(frame->format, AV_PIX_FMT_CUDA);
            av_frame_free(&held[frames % held_count]);
            held[frames % held_count] = av_frame_clone(frame);
        }
    }
    EQUAL(decoder->extra_hw_frames, LIBAVCODEC_VERSION_MAJOR < 60 ? FFMAX(queue - 3, 0) : 0);
    for (int i = 0; i < held_count; i++)
        av_frame_free(&held[i]);
    av_frame_free(&frame);
    av_packet_free(&packet);
    avcodec_free_context(&decoder);
    avformat_close_input(&input);
    OK(hwslim_device_unref(&device));
    return frames;
}

TEST(there_are_surfaces_for_the_callers_queue)
{
    EQUAL(decode_holding(1, 1), 30);
    EQUAL(decode_holding(3, 3), 30);
    EQUAL(decode_holding(12, 12), 30);
}

static int threads_after(const char *device_name, int before)
{
    AVCodecContext *decoder = avcodec_alloc_context3(avcodec_find_decoder(AV_CODEC_ID_H264));
    AVBufferRef *device = open_device(device_name);
    int after;

    decoder->thread_count = before;
    OK(hwslim_decoder_attach(decoder, device, 0));
    after = decoder->thread_count;
    avcodec_free_context(&decoder);
    OK(hwslim_device_unref(&device));
    return after;
}

TEST(decode_threads_applies_where_the_caller_named_none)
{
    EQUAL(threads_after("decode_threads=3", 1), 3);
    EQUAL(threads_after("decode_threads=keep", 0), 0);
    EQUAL(threads_after(NULL, 4), 4);
}

TEST(a_decoder_without_nvdec_is_refused)
{
    AVCodecContext *decoder = avcodec_alloc_context3(avcodec_find_decoder(AV_CODEC_ID_FFV1));
    AVBufferRef *device = open_device(NULL);

    EQUAL(hwslim_decoder_attach(decoder, device, 0), HWSLIM_ERROR_UNSUPPORTED);
    avcodec_free_context(&decoder);
    OK(hwslim_device_unref(&device));
}

TEST(a_pool_that_libavcodec_would_drop_is_explained)
{
    AVCodecContext *decoder = avcodec_alloc_context3(avcodec_find_decoder(AV_CODEC_ID_H264));
    AVBufferRef *device = open_device(NULL);

    CHECK(hwslim_pool_create(&decoder->hw_frames_ctx, device, AV_PIX_FMT_NV12, 320, 192,
                             8 * HWS_MIB, 0) > 0);
    OK(hwslim_decoder_attach(decoder, device, 0));
    SAID("libavcodec will drop the decoder's pool: NVDEC decodes into surfaces of its own");
    avcodec_free_context(&decoder);
    SAID("a pool ends without having been asked for a frame");
    OK(hwslim_device_unref(&device));
}
