/*
 * Run a kernel of your own on a device's context and stream, between FFmpeg's transfers.
 *
 *     cc own_kernel.c $(pkg-config --cflags --libs hwslim ffnvcodec) -ldl -o own_kernel
 *     ./own_kernel
 */
#include <libavutil/hwcontext.h>
#include <libavutil/opt.h>
#include <stdio.h>
#include <string.h>

#include "invert.h"

enum { WIDTH = 640, HEIGHT = 360, BUDGET = 8 << 20 };

static int invert_frame(AVBufferRef *device, Inverter *inverter, AVFrame *host, AVFrame *gpu)
{
    AVBufferRef *pool;
    int ret = hwslim_pool_create(&pool, device, AV_PIX_FMT_NV12, WIDTH, HEIGHT, BUDGET, 0);

    if (ret >= 0)
        ret = av_hwframe_get_buffer(pool, gpu, 0);
    av_buffer_unref(&pool); /* the frame keeps it alive */
    host->format = AV_PIX_FMT_NV12;
    host->width = WIDTH;
    host->height = HEIGHT;
    if (ret < 0 || (ret = av_frame_get_buffer(host, 0)) < 0)
        return ret;
    memset(host->buf[0]->data, 16, host->buf[0]->size);

    if ((ret = av_hwframe_transfer_data(gpu, host, 0)) < 0 ||
        (ret = hwslim_device_push(device)) < 0)
        return ret;
    ret = inverter_run(inverter, gpu, hwslim_device_stream(device));
    hwslim_device_pop(device);
    return ret < 0 ? ret : av_hwframe_transfer_data(host, gpu, 0);
}

int main(void)
{
    HwslimDevice *device = hwslim_device_alloc();
    AVFrame *host = av_frame_alloc(), *gpu = av_frame_alloc();
    Inverter inverter = { 0 };
    HwslimFootprint footprint;
    int ret = device && host && gpu ? av_opt_set_int(device, "stack_size", 0, 0) : AVERROR(ENOMEM);
    char text[128];

    if (ret >= 0 && (ret = hwslim_device_open(device)) >= 0 &&
        (ret = inverter_load(&inverter, hwslim_device_get(device))) >= 0 &&
        (ret = invert_frame(hwslim_device_get(device), &inverter, host, gpu)) >= 0 &&
        (ret = hwslim_device_footprint(hwslim_device_get(device), &footprint)) >= 0)
        printf("16 became %d, with a stack of %d bytes that saves %d MiB\n", host->data[0][0],
               (int)footprint.stack_size, (int)(footprint.saved >> 20));
    else
        fprintf(stderr, "own_kernel: %s\n", hwslim_error_string(ret, text, sizeof(text)));
    av_frame_free(&host);
    av_frame_free(&gpu);
    hwslim_device_free(&device);
    cuda_free_functions(&inverter.cuda);
    return ret < 0;
}
