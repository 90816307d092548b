/* Copies between CUDA arrays and pitched memory, with conversion. */
#include "libavutil-hwcontext/device.h"
#include "libavutil-hwcontext/planes.h"

#include <libavutil/mem.h>

#include "libavutil-hwcontext/convert_pixel.h"

#define BLOCK_WIDTH 32
#define BLOCK_HEIGHT 8

/* convert.cu as PTX, which the build generates; empty if it had no compiler for that. */
extern const char hws_convert_ptx[];

struct HwslimInterop {
    AVBufferRef *device;
    CUcontext context;

    /* Made at the first conversion. The kernel reads a linear copy of the array. */
    CUmodule module;
    CUfunction kernel;
    CUdeviceptr scratch;
    size_t scratch_size;
    CUevent scratch_free;
};

int hwslim_interop_create(HwslimInterop **interop, AVBufferRef *device)
{
    const AVCUDADeviceContext *cuda = hws_cuda_device(device, HWS_AV_LOG(NULL));

    *interop = NULL;
    if (!cuda)
        return AVERROR(EINVAL);
    if (!(*interop = av_mallocz(sizeof(**interop))) ||
        !((*interop)->device = av_buffer_ref(device))) {
        av_freep(interop);
        return AVERROR(ENOMEM);
    }
    (*interop)->context = cuda->cuda_ctx;
    return 0;
}

static void free_scratch(HwslimInterop *interop, const HwsLog *log)
{
    if (interop->scratch) {
        HWS_CU(log, cuEventSynchronize, interop->scratch_free);
        hws_device_free(interop->device, interop->scratch, log);
    }
    interop->scratch = 0;
    interop->scratch_size = 0;
}

void hwslim_interop_free(HwslimInterop **interop)
{
    const HwsLog *log = HWS_AV_LOG(NULL);
    HwslimInterop *old = *interop;

    if (!old)
        return;
    if (old->module && hws_cuda_enter(old->context, log) >= 0) {
        free_scratch(old, log);
        if (old->scratch_free)
            HWS_CU(log, cuEventDestroy, old->scratch_free);
        hws_cuda_leave(HWS_CU(log, cuModuleUnload, old->module), log);
    }
    av_buffer_unref(&old->device);
    av_freep(interop);
}

static int describe_array(HwslimPlane *shape, CUarray array, const HwsLog *log)
{
    static const struct {
        CUarray_format format;
        HwslimElement element;
    } formats[] = {
        { CU_AD_FORMAT_UNSIGNED_INT8, HWSLIM_ELEMENT_U8 },
        { CU_AD_FORMAT_UNSIGNED_INT16, HWSLIM_ELEMENT_U16 },
        { CU_AD_FORMAT_UNSIGNED_INT32, HWSLIM_ELEMENT_U32 },
        { CU_AD_FORMAT_SIGNED_INT8, HWSLIM_ELEMENT_S8 },
        { CU_AD_FORMAT_SIGNED_INT16, HWSLIM_ELEMENT_S16 },
        { CU_AD_FORMAT_SIGNED_INT32, HWSLIM_ELEMENT_S32 },
        { CU_AD_FORMAT_HALF, HWSLIM_ELEMENT_HALF },
        { CU_AD_FORMAT_FLOAT, HWSLIM_ELEMENT_FLOAT },
    };
    CUDA_ARRAY3D_DESCRIPTOR real;
    int ret = HWS_CU(log, cuArray3DGetDescriptor, &real, array);

    if (ret < 0)
        return ret;
    for (int i = 0; i < HWS_COUNT(formats) && real.Depth <= 1; i++) {
        if (formats[i].format == real.Format) {
            *shape = (HwslimPlane){ .width = (int)real.Width,
                                    .height = (int)FFMAX(real.Height, 1),
                                    .channels = (int)real.NumChannels,
                                    .element = formats[i].element };
            return 0;
        }
    }
    return hws_fail(log, AVERROR(EINVAL),
                    "the array has format %#x and depth %zu; only plain 2D arrays can be copied",
                    (unsigned)real.Format, real.Depth);
}

static int refuse(const HwslimPlane *array, const HwslimPlane *memory, const char *advice,
                  const HwsLog *log)
{
    char array_name[64], memory_name[64];

    return hws_fail(log, AVERROR(EINVAL), "the array is %s and the memory is %s. %s",
                    hws_plane_name(array_name, array), hws_plane_name(memory_name, memory), advice);
}

static int read_array(const HwslimPlane *to, CUarray from, CUstream stream, const HwsLog *log)
{
    const CUDA_MEMCPY2D copy = {
        .srcMemoryType = CU_MEMORYTYPE_ARRAY,
        .srcArray = from,
        .dstMemoryType = CU_MEMORYTYPE_DEVICE,
        .dstDevice = (uintptr_t)to->data,
        .dstPitch = to->pitch,
        .WidthInBytes = hws_plane_row_size(to),
        .Height = to->height,
    };
    return HWS_CU(log, cuMemcpy2DAsync, &copy, stream);
}

/* The kernel's name for an element, or -1. */
static int sample_type(HwslimElement element)
{
    if (element == HWSLIM_ELEMENT_U8)
        return HWS_SAMPLE_U8;
    if (element == HWSLIM_ELEMENT_HALF)
        return HWS_SAMPLE_HALF;
    return element == HWSLIM_ELEMENT_FLOAT ? HWS_SAMPLE_FLOAT : -1;
}

static int prepare_kernel(HwslimInterop *interop, size_t size, const HwsLog *log)
{
    int ret = 0;

    if (!*hws_convert_ptx)
        return hws_fail(log, AVERROR(ENOSYS),
                        "this libhwslim cannot convert arrays: it was built without clang or nvcc");
    if (!interop->module)
        ret = HWS_CU(log, cuModuleLoadData, &interop->module, hws_convert_ptx);
    if (ret >= 0 && !interop->kernel)
        ret = HWS_CU(log, cuModuleGetFunction, &interop->kernel, interop->module, "hwslim_convert");
    if (ret >= 0 && !interop->scratch_free)
        ret = HWS_CU(log, cuEventCreate, &interop->scratch_free, CU_EVENT_DISABLE_TIMING);
    if (ret >= 0 && interop->scratch_size < size) {
        free_scratch(interop, log);
        if ((ret = hws_device_allocate(interop->device, &interop->scratch, size, log)) >= 0)
            interop->scratch_size = size;
    }
    return ret;
}

static int convert(HwslimInterop *interop, const HwslimPlane *to, CUarray from, HwslimPlane linear,
                   bool swap, CUstream stream, const HwsLog *log)
{
    HwsConversion job = { 0,
                          (uintptr_t)to->data,
                          hws_plane_row_size(&linear),
                          to->pitch,
                          to->width,
                          to->height,
                          sample_type(linear.element),
                          sample_type(to->element),
                          to->channels,
                          swap };
    void *parameters[] = { &job };
    int ret, err;

    if (linear.width != to->width || linear.height != to->height || linear.channels != 4 ||
        job.from_type < 0 || to->channels < 3 || job.to_type < 0 || job.to_type == HWS_SAMPLE_HALF)
        return refuse(
            &linear, to,
            "Sizes must match, and only four channels of 8-bit, half or float convert, to "
            "three or four of 8-bit or float",
            log);
    if ((ret = prepare_kernel(interop, job.from_pitch * job.height, log)) < 0)
        return ret;
    job.from = interop->scratch;
    linear.data = (void *)(uintptr_t)job.from;
    linear.pitch = job.from_pitch;

    /* The conversion before may still be reading the scratch memory, on another stream. */
    if ((ret = HWS_CU(log, cuStreamWaitEvent, stream, interop->scratch_free, 0)) < 0 ||
        (ret = read_array(&linear, from, stream, log)) < 0)
        return ret;
    ret = HWS_CU(log, cuLaunchKernel, interop->kernel, (job.width + BLOCK_WIDTH - 1) / BLOCK_WIDTH,
                 (job.height + BLOCK_HEIGHT - 1) / BLOCK_HEIGHT, 1, BLOCK_WIDTH, BLOCK_HEIGHT, 1, 0,
                 stream, parameters, NULL);
    if ((err = HWS_CU(log, cuEventRecord, interop->scratch_free, stream)) < 0)
        HWS_CU(log, cuStreamSynchronize, stream);
    return ret < 0 ? ret : err;
}

int hwslim_interop_copy_from_array(HwslimInterop *interop, const HwslimPlane *to, CUarray from,
                                   unsigned flags, CUstream stream)
{
    const HwsLog *log = HWS_AV_LOG(NULL);
    HwslimPlane shape;
    int ret;

    if (flags & ~HWSLIM_INTEROP_BGR)
        return hws_fail(log, AVERROR(EINVAL), "unknown flags for a copy: %#x", flags);
    if ((ret = hws_plane_check(to, log)) < 0 || (ret = hws_cuda_enter(interop->context, log)) < 0)
        return hws_to_averror(ret);
    if ((ret = describe_array(&shape, from, log)) >= 0)
        ret = !flags && hws_planes_alike(&shape, to)
                  ? read_array(to, from, stream, log)
                  : convert(interop, to, from, shape, flags, stream, log);
    return hws_to_averror(hws_cuda_leave(ret, log));
}

int hwslim_interop_copy_to_array(HwslimInterop *interop, CUarray to, const HwslimPlane *from,
                                 CUstream stream)
{
    const HwsLog *log = HWS_AV_LOG(NULL);
    const CUDA_MEMCPY2D copy = {
        .srcMemoryType = CU_MEMORYTYPE_DEVICE,
        .srcDevice = (uintptr_t)from->data,
        .srcPitch = from->pitch,
        .dstMemoryType = CU_MEMORYTYPE_ARRAY,
        .dstArray = to,
        .WidthInBytes = hws_plane_row_size(from),
        .Height = from->height,
    };
    HwslimPlane shape;
    int ret;

    if ((ret = hws_plane_check(from, log)) < 0 || (ret = hws_cuda_enter(interop->context, log)) < 0)
        return hws_to_averror(ret);
    if ((ret = describe_array(&shape, to, log)) >= 0)
        ret = hws_planes_alike(&shape, from)
                  ? HWS_CU(log, cuMemcpy2DAsync, &copy, stream)
                  : refuse(&shape, from, "A copy into an array converts nothing", log);
    return hws_to_averror(hws_cuda_leave(ret, log));
}
