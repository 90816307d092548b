#include <libavutil/imgutils.h>
#include <libavutil/pixdesc.h>
#include <math.h>

#include "tests/media.h"

enum { WIDTH = 333, HEIGHT = 37, PITCH = 5632, PADDING = 0xa5 };

static AVBufferRef *device;
static HwslimInterop *interop;
static uint8_t source[HEIGHT * PITCH], target[HEIGHT * PITCH];

static void start(void)
{
    device = open_device(NULL);
    OK(hwslim_interop_create(&interop, device));
    OK(hwslim_device_push(device));
}

static void stop(void)
{
    OK(hwslim_device_pop(device));
    hwslim_interop_free(&interop);
    OK(hwslim_device_unref(&device));
}

static int size_of(HwslimElement element)
{
    return element == HWSLIM_ELEMENT_U8                                      ? 1
           : element == HWSLIM_ELEMENT_U16 || element == HWSLIM_ELEMENT_HALF ? 2
                                                                             : 4;
}

static size_t row_size(const HwslimPlane *plane)
{
    return (size_t)plane->width * plane->channels * size_of(plane->element);
}

/* Arrays and memory go with the context. */
static CUarray new_array(const HwslimPlane *like)
{
    static const CUarray_format formats[] = {
        [HWSLIM_ELEMENT_U8] = CU_AD_FORMAT_UNSIGNED_INT8,
        [HWSLIM_ELEMENT_U16] = CU_AD_FORMAT_UNSIGNED_INT16,
        [HWSLIM_ELEMENT_U32] = CU_AD_FORMAT_UNSIGNED_INT32,
        [HWSLIM_ELEMENT_HALF] = CU_AD_FORMAT_HALF,
        [HWSLIM_ELEMENT_FLOAT] = CU_AD_FORMAT_FLOAT,
    };
    tcuArray3DCreate *create = test_driver_function("cuArray3DCreate_v2");
    CUarray array;

    OK(create(&array, &(CUDA_ARRAY3D_DESCRIPTOR){ like->width, like->height, 0,
                                                  formats[like->element], like->channels }));
    return array;
}

/* All its bytes are PADDING. */
static HwslimPlane new_plane(HwslimPlane plane)
{
    CUdeviceptr address;

    OK(hws_driver.cuMemAlloc(&address, sizeof(target)));
    plane.data = (void *)(uintptr_t)address;
    plane.pitch = PITCH;
    memset(target, PADDING, sizeof(target));
    write_gpu(device, plane.data, PITCH, target, PITCH, HEIGHT);
    return plane;
}

static HwslimPlane shape(int channels, HwslimElement element)
{
    return (HwslimPlane){ NULL, 0, WIDTH, HEIGHT, channels, element };
}

static void read_target(const HwslimPlane *plane)
{
    read_gpu(device, target, plane->data, PITCH, PITCH, HEIGHT);
    for (size_t i = 0; i < sizeof(target); i++)
        if (i % PITCH >= row_size(plane) || i / PITCH >= (size_t)plane->height)
            EQUAL(target[i], PADDING);
}

static void check_plane(const HwslimPlane *plane, const AVFrame *host, int index)
{
    HwslimPlane copy = new_plane(*plane);
    CUarray array;

    EQUAL(row_size(plane), av_image_get_linesize(host->format, WIDTH, index));
    if (plane->channels == 3) /* no array has three */
        return;
    array = new_array(plane);
    OK(hwslim_interop_copy_to_array(interop, array, plane, hwslim_device_stream(device)));
    OK(hwslim_interop_copy_from_array(interop, &copy, array, 0, hwslim_device_stream(device)));
    read_target(&copy);
    for (ptrdiff_t y = 0; y < plane->height; y++)
        OK(memcmp(target + y * PITCH, host->data[index] + y * host->linesize[index],
                  row_size(plane)));
}

TEST(every_formats_planes_pass_through_arrays)
{
    enum AVPixelFormat formats[64];
    AVFrame *gpu = av_frame_alloc();
    HwslimTransfer *queue;

    start();
    OK(hwslim_transfer_create(&queue, device, 1, 0, NULL));
    for (int i = cuda_formats(device, formats) - 1; i >= 0; i--) {
        AVFrame *host = random_frame(formats[i], WIDTH, HEIGHT, i);
        int count = av_pix_fmt_count_planes(formats[i]);
        HwslimPlane planes[4];

        OK(hwslim_transfer_send(queue, host, NULL, NULL));
        OK(hwslim_transfer_receive(queue, gpu, 1, NULL));
        EQUAL(hwslim_interop_view(gpu, planes), count);
        for (int plane = 0; plane < count; plane++)
            check_plane(&planes[plane], host, plane);
        EQUAL(hwslim_interop_view(host, planes), AVERROR(EINVAL));
        av_frame_free(&host);
    }
    av_frame_free(&gpu);
    hwslim_transfer_free(&queue);
    stop();
}

static double reference_value(HwslimElement element, const uint8_t *row, int index)
{
    uint16_t half;
    float single;
    int exponent;

    if (element == HWSLIM_ELEMENT_U8)
        return row[index] / 255.0;
    if (element == HWSLIM_ELEMENT_FLOAT)
        return memcpy(&single, row + (size_t)4 * index, 4), single;
    memcpy(&half, row + (size_t)2 * index, 2);
    exponent = half >> 10 & 31;
    if (exponent == 31)
        return half & 1023 ? NAN : half >> 15 ? -INFINITY : INFINITY;
    return (half >> 15 ? -1 : 1) *
           ldexp((half & 1023) + (exponent ? 1024 : 0), FFMAX(exponent, 1) - 25);
}

static void check_sample(const HwslimPlane *to, int y, int index, double expected)
{
    const uint8_t *row = target + (size_t)y * PITCH;
    double value = reference_value(to->element, row, index);

    if (to->element == HWSLIM_ELEMENT_U8) /* the nearest byte, or either one at a tie */
        CHECK(fabs(row[index] - 255 * fmin(fmax(expected, 0), 1)) <= 0.5001);
    else
        CHECK(isnan(expected) ? isnan(value) : value == (float)expected);
}

static void check_conversion(HwslimElement element, HwslimPlane to, unsigned flags)
{
    HwslimPlane from = new_plane(shape(4, element));
    CUarray array = new_array(&from);
    uint32_t seed = element;
    int ret;

    for (size_t i = 0; i < sizeof(source); i++)
        source[i] = (uint8_t)(test_random(&seed) >> 12);
    /* Random bits give every kind of float, but few in the range that matters. */
    for (size_t i = 0; element == HWSLIM_ELEMENT_FLOAT && i < sizeof(source); i += 8)
        memcpy(source + i + 4 * (i / 16 % 2),
               &(float){ (float)(test_random(&seed) % 12000) / 10000 - 0.1F }, 4);
    write_gpu(device, from.data, PITCH, source, PITCH, HEIGHT);
    OK(hwslim_interop_copy_to_array(interop, array, &from, hwslim_device_stream(device)));
    ret = hwslim_interop_copy_from_array(interop, &to, array, flags, hwslim_device_stream(device));
    if (ret == AVERROR(ENOSYS))
        test_skip("built without the conversion kernel");
    OK(ret);
    read_target(&to);
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++)
            for (int c = 0; c < to.channels; c++)
                check_sample(&to, y, x * to.channels + c,
                             reference_value(element, source + (size_t)y * PITCH,
                                             4 * x + (flags && c < 3 ? 2 - c : c)));
}

TEST(every_conversion_matches_the_reference)
{
    static const HwslimElement elements[] = { HWSLIM_ELEMENT_U8, HWSLIM_ELEMENT_FLOAT,
                                              HWSLIM_ELEMENT_HALF };

    start();
    for (int from = 0; from < 3; from++)
        for (int to = 0; to < 2; to++)
            for (int channels = 3; channels <= 4; channels++)
                for (unsigned flags = 0; flags <= HWSLIM_INTEROP_BGR; flags++)
                    check_conversion(elements[from], new_plane(shape(channels, elements[to])),
                                     flags);
    stop();
}

TEST(a_mismatch_is_refused_naming_both_formats)
{
    HwslimPlane two = shape(2, HWSLIM_ELEMENT_U16), four = shape(4, HWSLIM_ELEMENT_U8), to;

    start();
    to = new_plane(shape(3, HWSLIM_ELEMENT_U8));
    EQUAL(hwslim_interop_copy_from_array(interop, &to, new_array(&two), 0, NULL), AVERROR(EINVAL));
    SAID("the array is 333x37, 2 x 16-bit and the memory is 333x37, 3 x 8-bit");
    EQUAL(hwslim_interop_copy_to_array(interop, new_array(&four), &to, NULL), AVERROR(EINVAL));
    four.width++;
    EQUAL(hwslim_interop_copy_from_array(interop, &to, new_array(&four), 0, NULL), AVERROR(EINVAL));
    to.pitch = WIDTH; /* in pixels, by mistake */
    EQUAL(hwslim_interop_copy_from_array(interop, &to, new_array(&four), 0, NULL), AVERROR(EINVAL));
    SAID("it is in bytes, a row has 999");
    stop();
}

static void count_release(void *opaque)
{
    ++*(int *)opaque;
}

TEST(wrapped_memory_is_a_frame_until_it_is_released)
{
    AVFrame *frame = av_frame_alloc(), *host = av_frame_alloc();
    HwslimPlane planes[2], view[4];
    HwslimTransfer *queue;
    int released = 0;

    start();
    planes[0] = new_plane(shape(1, HWSLIM_ELEMENT_U8));
    planes[1] = new_plane((HwslimPlane){ NULL, 0, 167, 19, 2, HWSLIM_ELEMENT_U8 });
    EQUAL(hwslim_interop_wrap(frame, device, AV_PIX_FMT_P010, planes, count_release, &released),
          AVERROR(EINVAL));
    SAID("plane 0 is 333x37, 1 x 8-bit, where p010le has 333x37, 1 x 16-bit");
    OK(hwslim_interop_wrap(frame, device, AV_PIX_FMT_NV12, planes, count_release, &released));
    EQUAL(hwslim_interop_view(frame, view), 2);
    CHECK(view[1].data == planes[1].data && view[1].pitch == PITCH);

    OK(hwslim_transfer_create(&queue, device, 1, HWSLIM_TRANSFER_DOWNLOAD, NULL));
    OK(hwslim_transfer_send(queue, frame, NULL, NULL));
    av_frame_free(&frame);
    EQUAL(released, 0);
    OK(hwslim_transfer_receive(queue, host, 1, NULL));
    EQUAL(released, 1);
    EQUAL(host->data[1][18 * host->linesize[1] + 333], PADDING);
    av_frame_free(&host);
    hwslim_transfer_free(&queue);
    stop();
}
