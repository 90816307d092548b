/*
 * Bring an RGBA array, as a mapped OpenGL texture would give, into pitched BGR memory like that of
 * a cv::cuda::GpuMat of type CV_8UC3.
 *
 *     cc texture_to_bgr.c $(pkg-config --cflags --libs hwslim ffnvcodec) -ldl -o texture_to_bgr
 *     ./texture_to_bgr
 */
#include <ffnvcodec/dynlink_loader.h>
#include <hwslim/interop.h>
#include <stdio.h>

enum { WIDTH = 333, HEIGHT = 100 };

static uint8_t rgba[HEIGHT][WIDTH][4];

/* Stands in for cuGraphicsSubResourceGetMappedArray(): an array whose red is x and green is y. */
static CUresult make_texture(const CudaFunctions *cuda, CUarray *texture, CUstream stream)
{
    const CUDA_ARRAY3D_DESCRIPTOR format = { WIDTH, HEIGHT, 0, CU_AD_FORMAT_UNSIGNED_INT8, 4, 0 };
    CUDA_MEMCPY2D copy = { .srcMemoryType = CU_MEMORYTYPE_HOST,
                           .srcHost = rgba,
                           .srcPitch = sizeof(rgba[0]),
                           .dstMemoryType = CU_MEMORYTYPE_ARRAY,
                           .WidthInBytes = sizeof(rgba[0]),
                           .Height = HEIGHT };
    CUresult result = cuda->cuArray3DCreate(texture, &format);

    for (int y = 0; y < HEIGHT; y++) {
        for (int x = 0; x < WIDTH; x++) {
            rgba[y][x][0] = (uint8_t)x;
            rgba[y][x][1] = (uint8_t)y;
            rgba[y][x][2] = 200;
        }
    }
    copy.dstArray = *texture;
    return result ? result : cuda->cuMemcpy2DAsync(&copy, stream);
}

/* The texture and the memory go when the context does. */
static int convert(const CudaFunctions *cuda, HwslimInterop *interop, CUstream stream,
                   uint8_t last[3])
{
    HwslimPlane bgr = { NULL, 0, WIDTH, HEIGHT, 3, HWSLIM_ELEMENT_U8 };
    CUDA_MEMCPY2D peek = { .srcMemoryType = CU_MEMORYTYPE_DEVICE,
                           .srcXInBytes = (size_t)3 * (WIDTH - 1),
                           .srcY = HEIGHT - 1,
                           .dstMemoryType = CU_MEMORYTYPE_HOST,
                           .dstHost = last,
                           .dstPitch = 3,
                           .WidthInBytes = 3,
                           .Height = 1 };
    CUarray texture = NULL;
    int ret;

    if (make_texture(cuda, &texture, stream) ||
        cuda->cuMemAllocPitch(&peek.srcDevice, &peek.srcPitch, (size_t)3 * WIDTH, HEIGHT, 4))
        return AVERROR_EXTERNAL;
    bgr.data = (void *)(uintptr_t)peek.srcDevice;
    bgr.pitch = peek.srcPitch;
    if ((ret = hwslim_interop_copy_from_array(interop, &bgr, texture, HWSLIM_INTEROP_BGR, stream)) <
        0)
        return ret;
    return cuda->cuMemcpy2DAsync(&peek, stream) || cuda->cuStreamSynchronize(stream)
               ? AVERROR_EXTERNAL
               : 0;
}

int main(void)
{
    HwslimInterop *interop = NULL;
    CudaFunctions *cuda = NULL;
    AVBufferRef *device;
    uint8_t last[3] = { 0 };
    char text[128];
    int ret = hwslim_device_create(&device, NULL, NULL);

    if (ret >= 0 && cuda_load_functions(&cuda, NULL) < 0)
        ret = AVERROR_EXTERNAL;
    if (ret >= 0 && (ret = hwslim_interop_create(&interop, device)) >= 0 &&
        (ret = hwslim_device_push(device)) >= 0) {
        ret = convert(cuda, interop, hwslim_device_stream(device), last);
        hwslim_device_pop(device);
    }
    if (ret >= 0)
        printf("the last pixel is B=%d G=%d R=%d\n", last[0], last[1], last[2]);
    else
        fprintf(stderr, "texture_to_bgr: %s\n", hwslim_error_string(ret, text, sizeof(text)));
    hwslim_interop_free(&interop);
    hwslim_device_unref(&device);
    cuda_free_functions(&cuda);
    return ret < 0;
}
