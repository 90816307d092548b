#include "tests/media.h"

#include <libavutil/imgutils.h>
#include <libavutil/pixdesc.h>

static void forward(void *context, int level, const char *format, va_list args)
{
    char line[1024];

    if (level <= AV_LOG_WARNING) {
        vsnprintf(line, sizeof(line), format, args);
        test_log.write(NULL, HWS_ERROR, line);
    }
}

__attribute__((constructor)) static void capture_log(void)
{
    av_log_set_callback(forward);
}

AVBufferRef *open_device(const char *name)
{
    AVBufferRef *device;

    OK(hwslim_device_create(&device, name, NULL));
    OK(hws_driver_load(HWS_CUDA, NULL));
    return device;
}

CUcontext context_of(const AVBufferRef *device)
{
    return ((AVCUDADeviceContext *)((AVHWDeviceContext *)device->data)->hwctx)->cuda_ctx;
}

HwslimFootprint footprint_of(const AVBufferRef *device)
{
    HwslimFootprint footprint;

    OK(hwslim_device_footprint(device, &footprint));
    return footprint;
}

AVDictionary *dictionary(const char *text)
{
    AVDictionary *result = NULL;

    OK(av_dict_parse_string(&result, text, "=", ",", 0));
    return result;
}

AVFrame *empty_frame(enum AVPixelFormat format, int width, int height)
{
    AVFrame *frame = av_frame_alloc();

    CHECK(frame);
    frame->format = format;
    frame->width = width;
    frame->height = height;
    return frame;
}

static int rows_of(const AVFrame *frame, int plane)
{
    int shift = plane == 1 || plane == 2 ? av_pix_fmt_desc_get(frame->format)->log2_chroma_h : 0;
    return AV_CEIL_RSHIFT(frame->height, shift);
}

static uint8_t *row_of(const AVFrame *frame, int plane, int y)
{
    return frame->data[plane] + (ptrdiff_t)y * frame->linesize[plane];
}

void fill_frame(AVFrame *frame, uint32_t seed)
{
    for (int plane = 0; plane < av_pix_fmt_count_planes(frame->format); plane++) {
        int size = av_image_get_linesize(frame->format, frame->width, plane);
        for (int y = 0; y < rows_of(frame, plane); y++)
            for (int x = 0; x < size; x++)
                row_of(frame, plane, y)[x] = (uint8_t)(test_random(&seed) >> 12);
    }
}

AVFrame *random_frame(enum AVPixelFormat format, int width, int height, uint32_t seed)
{
    AVFrame *frame = empty_frame(format, width, height);

    OK(av_frame_get_buffer(frame, 0));
    fill_frame(frame, seed);
    return frame;
}

bool same_pixels(const AVFrame *a, const AVFrame *b)
{
    if (a->format != b->format || a->width != b->width || a->height != b->height)
        return false;
    for (int plane = 0; plane < av_pix_fmt_count_planes(a->format); plane++)
        for (int y = 0; y < rows_of(a, plane); y++)
            if (memcmp(row_of(a, plane, y), row_of(b, plane, y),
                       av_image_get_linesize(a->format, a->width, plane)) != 0)
                return false;
    return true;
}

static void copy_and_wait(const AVBufferRef *device, const CUDA_MEMCPY2D *copy)
{
    OK(hwslim_device_push(device));
    OK(hws_driver.cuMemcpy2DAsync(copy, hwslim_device_stream(device)));
    OK(hws_driver.cuStreamSynchronize(hwslim_device_stream(device)));
    OK(hwslim_device_pop(device));
}

void write_gpu(const AVBufferRef *device, void *to, size_t pitch, const void *from, size_t width,
               size_t height)
{
    copy_and_wait(device, &(CUDA_MEMCPY2D){ .srcMemoryType = CU_MEMORYTYPE_HOST,
                                            .srcHost = from,
                                            .srcPitch = width,
                                            .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                                            .dstDevice = (uintptr_t)to,
                                            .dstPitch = pitch,
                                            .WidthInBytes = width,
                                            .Height = height });
}

void read_gpu(const AVBufferRef *device, void *to, const void *from, size_t pitch, size_t width,
              size_t height)
{
    copy_and_wait(device, &(CUDA_MEMCPY2D){ .srcMemoryType = CU_MEMORYTYPE_DEVICE,
                                            .srcDevice = (uintptr_t)from,
                                            .srcPitch = pitch,
                                            .dstMemoryType = CU_MEMORYTYPE_HOST,
                                            .dstHost = to,
                                            .dstPitch = width,
                                            .WidthInBytes = width,
                                            .Height = height });
}

/* Not for ever, so that a test that fails does not leave a real GPU waiting. */
static void wait_at(void *gate)
{
    struct timespec deadline = { time(NULL) + 20 };
    sem_timedwait(gate, &deadline);
}

void stall(const AVBufferRef *device, CUstream stream, sem_t *gate)
{
    int (*launch)(CUstream, void (*)(void *), void *) = test_driver_function("cuLaunchHostFunc");

    OK(sem_init(gate, 0, 0));
    OK(hwslim_device_push(device));
    OK(launch(stream, wait_at, gate));
    OK(hwslim_device_pop(device));
}

int cuda_formats(AVBufferRef *device, enum AVPixelFormat formats[64])
{
    AVHWFramesConstraints *constraints = av_hwdevice_get_hwframe_constraints(device, NULL);
    int count = 0;

    CHECK(constraints);
    for (const enum AVPixelFormat *format = constraints->valid_sw_formats;
         *format != AV_PIX_FMT_NONE && count < 64; format++)
        if (!(av_pix_fmt_desc_get(*format)->flags & AV_PIX_FMT_FLAG_HWACCEL))
            formats[count++] = *format;
    av_hwframe_constraints_free(&constraints);
    CHECK(count >= 9);
    return count;
}
