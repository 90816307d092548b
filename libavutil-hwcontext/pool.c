/* A pool of CUDA frames with a budget. */
#include "libavutil-hwcontext/device.h"

#include <libavutil/imgutils.h>
#include <libavutil/mem.h>

typedef struct Pool {
    AVBufferRef *device;
    CUcontext context;
    int64_t budget, stride;
    int capacity, count; /* libavutil's own lock on the pool guards count */
    CUdeviceptr block;   /* all the frames, if they were allocated up front */
    bool handed_out, asked;
} Pool;

/* What the driver takes for an allocation: it packs only small ones. */
static int64_t cost_of(int64_t size)
{
    return size > HWS_GRANULE / 2 ? FFALIGN(size, HWS_GRANULE) : size;
}

static int allocate(const Pool *pool, CUdeviceptr *address, int64_t size)
{
    const HwsLog *log = HWS_AV_LOG(NULL);
    int ret = hws_cuda_enter(pool->context, log);

    if (ret < 0)
        return ret;
    ret = hws_device_allocate(pool->device, address, (size_t)size, log);
    hws_cuda_leave(0, log);
    return ret;
}

static void release(const Pool *pool, CUdeviceptr address)
{
    const HwsLog *log = HWS_AV_LOG(NULL);

    if (hws_cuda_enter(pool->context, log) >= 0)
        hws_cuda_leave(hws_device_free(pool->device, address, log), log);
}

static void free_frame(void *opaque, uint8_t *data)
{
    const Pool *pool = opaque;

    if (!pool->block)
        release(pool, (uintptr_t)data);
}

static AVBufferRef *allocate_frame(void *opaque, size_t size)
{
    Pool *pool = opaque;
    CUdeviceptr address = pool->block + pool->count * pool->stride;
    AVBufferRef *buffer;

    pool->asked = true;
    if (pool->count == pool->capacity)
        return hws_fail(HWS_AV_LOG(NULL), NULL,
                        "all %d frames of a pool are in use, and its budget of %" PRId64
                        " bytes allows no more. Release a frame, or raise the budget",
                        pool->capacity, pool->budget);
    if (!pool->block && allocate(pool, &address, pool->stride) < 0)
        return NULL;
    if ((buffer = av_buffer_create((uint8_t *)(uintptr_t)address, size, free_frame, pool, 0)))
        pool->count++;
    else
        free_frame(pool, (uint8_t *)(uintptr_t)address);
    return buffer;
}

static void free_pool(void *opaque)
{
    Pool *pool = opaque;

    /*
     * libavcodec drops a pool that it cannot use without a word, and this is the only sign of it.
     */
    if (pool->handed_out && !pool->asked)
        hws_log(HWS_AV_LOG(NULL), HWS_WARNING,
                "a pool ends without having been asked for a frame. If it was meant for a "
                "decoder: " HWS_NO_POOL_FOR_NVDEC);
    if (pool->block)
        release(pool, pool->block);
    av_buffer_unref(&pool->device);
    av_free(pool);
}

static void free_frames(AVHWFramesContext *frames)
{
    av_buffer_pool_uninit(&frames->pool);
}

/* The size of a frame as libavutil lays it out in a buffer, or an error. */
static int frame_size(const AVHWFramesContext *frames, CUcontext context, int *alignment,
                      const HwsLog *log)
{
    CUdevice gpu;
    int ret;

    if ((ret = hws_cuda_enter(context, log)) < 0 ||
        (ret = hws_cuda_leave(HWS_CU(log, cuCtxGetDevice, &gpu), log)) < 0 ||
        (ret = HWS_CU(log, cuDeviceGetAttribute, alignment, CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT,
                      gpu)) < 0)
        return ret;
    ret = av_image_get_buffer_size(frames->sw_format, frames->width, frames->height,
                                   *alignment * (frames->sw_format == AV_PIX_FMT_YUV420P ? 2 : 1));
    return ret > 0 ? ret : hws_fail(log, AVERROR(EINVAL), "that is no valid format and size");
}

static int fill_frames(AVBufferRef *reference, CUcontext context, int64_t budget, bool up_front,
                       const HwsLog *log)
{
    AVHWFramesContext *frames = (AVHWFramesContext *)reference->data;
    int alignment = 0, size = frame_size(frames, context, &alignment, log), ret;
    int64_t stride = FFALIGN((int64_t)size, alignment), capacity;
    Pool *pool;

    if (size < 0)
        return size;
    if (budget < cost_of(stride))
        return hws_fail(log, AVERROR(EINVAL),
                        "a budget of %" PRId64 " bytes holds no frame: one takes %" PRId64, budget,
                        cost_of(stride));
    if (up_front)
        capacity = (budget < HWS_GRANULE ? FFMIN(budget, HWS_GRANULE / 2)
                                         : budget / HWS_GRANULE * HWS_GRANULE) /
                   stride;
    else
        capacity = budget / cost_of(stride);

    if (!(pool = av_mallocz(sizeof(*pool))))
        return AVERROR(ENOMEM);
    *pool = (Pool){ av_buffer_ref(frames->device_ref), context, budget, stride,
                    (int)FFMIN(capacity, INT_MAX) };
    if (!pool->device ||
        !(frames->pool = av_buffer_pool_init2(size, pool, allocate_frame, free_pool))) {
        free_pool(pool);
        return AVERROR(ENOMEM);
    }
    frames->free = free_frames;
    if ((ret = av_hwframe_ctx_init(reference)) < 0 ||
        (up_front && (ret = allocate(pool, &pool->block, pool->capacity * stride)) < 0))
        return ret;
    pool->handed_out = true;
    return pool->capacity;
}

int hwslim_pool_create(AVBufferRef **frames, AVBufferRef *device, enum AVPixelFormat format,
                       int width, int height, int64_t budget, unsigned flags)
{
    const HwsLog *log = HWS_AV_LOG(NULL);
    const AVCUDADeviceContext *cuda = hws_cuda_device(device, log);
    int ret;

    *frames = NULL;
    if (!cuda)
        return AVERROR(EINVAL);
    if (flags & ~HWSLIM_POOL_PREALLOCATE)
        return hws_fail(log, AVERROR(EINVAL), "unknown flags for a pool: %#x", flags);
    if (!(*frames = hws_frames_alloc(device, format, width, hws_pool_height(format, height))))
        return AVERROR(ENOMEM);
    if ((ret = fill_frames(*frames, cuda->cuda_ctx, budget, flags, log)) < 0)
        av_buffer_unref(frames);
    return hws_to_averror(ret);
}
