/*
 * Run many encoders, each on its own thread and stream, in one CUDA context.
 *
 *     cc many_encoders.c $(pkg-config --cflags --libs hwslim-nvenc) -pthread -o many_encoders
 *     ./many_encoders
 */
#include <hwslim/nvenc.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { ENCODERS = 16, FRAMES = 30, WIDTH = 640, HEIGHT = 360 };

typedef struct Camera {
    pthread_t thread;
    AVBufferRef *device;
    HwslimEncoder *encoder;
    int packets, error;
} Camera;

static int encode(Camera *camera, AVFrame *frame, AVPacket *packet)
{
    int ret = av_frame_get_buffer(frame, 0);

    for (int i = 0; i <= FRAMES && ret >= 0 && (ret = av_frame_make_writable(frame)) >= 0; i++) {
        memset(frame->data[0], 16 + 7 * i, (size_t)frame->linesize[0] * HEIGHT);
        memset(frame->data[1], 128, (size_t)frame->linesize[1] * HEIGHT / 2);
        frame->pts = i;
        ret = hwslim_encoder_send_frame(camera->encoder, i < FRAMES ? frame : NULL);
        while (ret >= 0 && (ret = hwslim_encoder_receive_packet(camera->encoder, packet)) >= 0)
            camera->packets++;
        if (ret == AVERROR(EAGAIN) || ret == AVERROR_EOF)
            ret = 0;
    }
    return ret;
}

static void *run(void *opaque)
{
    Camera *camera = opaque;
    AVPacket *packet = av_packet_alloc();
    AVFrame *frame = av_frame_alloc();
    AVDictionary *options = NULL;
    int ret = av_dict_parse_string(
        &options, "video_size=640x360 low_memory=1 fallback=libx264 b=1M bf=0", "=", " ", 0);

    if (!packet || !frame || !(camera->encoder = hwslim_encoder_alloc()))
        ret = AVERROR(ENOMEM);
    /* Every device with the same limits gets the same context. */
    if (ret >= 0 && (ret = hwslim_device_create(&camera->device, "0,stack_size=128", NULL)) >= 0 &&
        (ret = hwslim_encoder_open(camera->encoder, camera->device, &options)) >= 0) {
        frame->format = AV_PIX_FMT_NV12;
        frame->width = WIDTH;
        frame->height = HEIGHT;
        ret = encode(camera, frame, packet);
    }
    av_dict_free(&options);
    av_frame_free(&frame);
    av_packet_free(&packet);
    camera->error = ret;
    return NULL;
}

int main(void)
{
    static Camera cameras[ENCODERS];
    HwslimFootprint footprint;
    int started = 0, failed;
    char text[128];

    while (started < ENCODERS &&
           !pthread_create(&cameras[started].thread, NULL, run, &cameras[started]))
        started++;
    failed = ENCODERS - started;
    for (int i = 0; i < started; i++) {
        pthread_join(cameras[i].thread, NULL);
        failed += cameras[i].error < 0;
        printf("encoder %d: %d packets, %s\n", i, cameras[i].packets,
               cameras[i].error < 0 ? hwslim_error_string(cameras[i].error, text, sizeof(text))
                                    : hwslim_encoder_name(cameras[i].encoder));
    }
    if (!failed && hwslim_device_footprint(cameras[0].device, &footprint) >= 0)
        printf("%d devices share one context\n", footprint.devices);
    for (int i = 0; i < started; i++) {
        hwslim_encoder_free(&cameras[i].encoder);
        hwslim_device_unref(&cameras[i].device);
    }
    return failed > 0;
}
