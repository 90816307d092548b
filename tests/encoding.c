#include "tests/encoding.h"

/* Lossless, so that pictures can be compared on a real encoder too. */
int start(Run *run, const char *text)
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

void stop(Run *run)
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

int feed(Run *run, const AVFrame *frame)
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

AVFrame *next_frame(Run *run, enum AVPictureType type)
{
    AVFrame *frame = random_frame(AV_PIX_FMT_YUV420P, WIDTH, HEIGHT, run->seed + run->sent);

    frame->pts = run->sent++;
    frame->pict_type = type;
    return frame;
}

int send_host(Run *run, enum AVPictureType type)
{
    AVFrame *frame = next_frame(run, type);
    int ret = feed(run, frame);

    av_frame_free(&frame);
    return ret;
}

int encode_some(Run *run, int frames)
{
    int ret = 0;

    while (frames-- && ret >= 0)
        ret = send_host(run, AV_PICTURE_TYPE_NONE);
    return ret < 0 ? ret : feed(run, NULL);
}
