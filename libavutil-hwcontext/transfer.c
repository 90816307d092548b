/* A ring of frames in flight, each with a stream of its own. */
#include "libavutil-hwcontext/host_pool.h"

#include <libavutil/mem.h>

#include "libavutil-hwcontext/planes.h"

#define DEFAULT_BUDGET HWS_GIB
#define POINTER_MEMORY_TYPE 2

/* Moments in a frame's passage. Without timing, only the first and last have events. */
enum { PRODUCED, STARTED, UPLOADED, WORKED, FINISHED, EVENT_COUNT };

/* A frame's forms, each held until the GPU has finished. */
enum { SOURCE, INPUT, OUTPUT, DOWNLOADED, FRAME_COUNT };

typedef struct Slot {
    CUstream stream;
    CUevent events[EVENT_COUNT];
    AVFrame *frames[FRAME_COUNT];
    bool uploaded, worked;
} Slot;

struct HwslimTransfer {
    AVBufferRef *device;
    const AVCUDADeviceContext *cuda;
    HwslimHostPool *pool;
    AVBufferRef *upload_frames;
    bool download, timing;
    int depth, first, pending;
    Slot slots[HWSLIM_TRANSFER_MAX_DEPTH];
};

static int open_slot(Slot *slot, bool timing, const HwsLog *log)
{
    int ret = HWS_CU(log, cuStreamCreate, &slot->stream, CU_STREAM_NON_BLOCKING);

    for (int i = 0; i < EVENT_COUNT && ret >= 0; i++)
        if (timing || i == PRODUCED || i == FINISHED)
            ret = HWS_CU(log, cuEventCreate, &slot->events[i],
                         (i == FINISHED ? CU_EVENT_BLOCKING_SYNC : 0) |
                             (timing && i != PRODUCED ? 0 : CU_EVENT_DISABLE_TIMING));
    for (int i = 0; i < FRAME_COUNT && ret >= 0; i++)
        if (!(slot->frames[i] = av_frame_alloc()))
            ret = AVERROR(ENOMEM);
    return ret;
}

static void clear_slot(Slot *slot)
{
    for (int i = 0; i < FRAME_COUNT; i++)
        av_frame_unref(slot->frames[i]);
}

static void close_slot(Slot *slot, const HwsLog *log)
{
    if (slot->stream) {
        HWS_CU(log, cuStreamSynchronize, slot->stream);
        HWS_CU(log, cuStreamDestroy, slot->stream);
    }
    for (int i = 0; i < EVENT_COUNT; i++)
        if (slot->events[i])
            HWS_CU(log, cuEventDestroy, slot->events[i]);
    for (int i = 0; i < FRAME_COUNT; i++)
        av_frame_free(&slot->frames[i]);
}

static int open_transfer(HwslimTransfer *transfer, AVBufferRef *device, HwslimHostPool *pool,
                         const HwsLog *log)
{
    int ret = 0;

    if (!(transfer->device = av_buffer_ref(device)))
        return AVERROR(ENOMEM);
    if (pool)
        transfer->pool = hws_host_pool_ref(pool);
    else
        ret = hwslim_transfer_pool_create(&transfer->pool, device, DEFAULT_BUDGET);
    if (ret < 0 || (ret = hws_cuda_enter(transfer->cuda->cuda_ctx, log)) < 0)
        return ret;
    for (int i = 0; i < transfer->depth && ret >= 0; i++)
        ret = open_slot(&transfer->slots[i], transfer->timing, log);
    return hws_cuda_leave(ret, log);
}

int hwslim_transfer_create(HwslimTransfer **transfer, AVBufferRef *device, int depth,
                           unsigned flags, HwslimHostPool *pool)
{
    const HwsLog *log = HWS_AV_LOG(NULL);
    const AVCUDADeviceContext *cuda = hws_cuda_device(device, log);
    HwslimTransfer *result;
    int ret;

    *transfer = NULL;
    if (!cuda)
        return AVERROR(EINVAL);
    if (depth < 1 || depth > HWSLIM_TRANSFER_MAX_DEPTH)
        return hws_fail(log, AVERROR(EINVAL), "a queue's depth cannot be %d. It takes 1 to %d",
                        depth, HWSLIM_TRANSFER_MAX_DEPTH);
    if (flags & ~(HWSLIM_TRANSFER_DOWNLOAD | HWSLIM_TRANSFER_TIMING))
        return hws_fail(log, AVERROR(EINVAL), "unknown flags for a queue: %#x", flags);
    if (!(result = av_mallocz(sizeof(*result))))
        return AVERROR(ENOMEM);
    result->cuda = cuda;
    result->depth = depth;
    result->download = flags & HWSLIM_TRANSFER_DOWNLOAD;
    result->timing = flags & HWSLIM_TRANSFER_TIMING;
    if ((ret = open_transfer(result, device, pool, log)) < 0)
        hwslim_transfer_free(&result);
    *transfer = result;
    return hws_to_averror(ret);
}

void hwslim_transfer_free(HwslimTransfer **transfer)
{
    const HwsLog *log = HWS_AV_LOG(NULL);
    HwslimTransfer *old = *transfer;
    bool entered;

    if (!old)
        return;
    /* Streams and events know their context, so they can go even if it cannot be entered. */
    entered = hws_cuda_enter(old->cuda->cuda_ctx, log) >= 0;
    for (int i = 0; i < old->depth; i++)
        close_slot(&old->slots[i], log);
    if (entered)
        hws_cuda_leave(0, log);
    av_buffer_unref(&old->upload_frames);
    hwslim_transfer_pool_free(&old->pool);
    av_buffer_unref(&old->device);
    av_freep(transfer);
}

/* Whether a plane starts just where the rows before it end, so that one copy can take both. */
static bool continues(const AVFrame *frame, int first, int plane, size_t rows)
{
    const AVBufferRef *buffer = frame->buf[0];

    /* Separate allocations may touch by chance, and a copy must stay within one. */
    return (uintptr_t)frame->data[first] - (uintptr_t)buffer->data < buffer->size &&
           (uintptr_t)frame->data[plane] - (uintptr_t)buffer->data < buffer->size &&
           frame->linesize[plane] == frame->linesize[first] &&
           (uintptr_t)frame->data[plane] ==
               (uintptr_t)frame->data[first] + rows * frame->linesize[first];
}

/* One frame is a host frame and the other a CUDA frame. Only pixels are copied, never padding. */
static int copy_frame(AVFrame *to, const AVFrame *from, CUstream stream, const HwsLog *log)
{
    bool up = to->format == AV_PIX_FMT_CUDA;
    HwslimPlane planes[4];
    int count = hwslim_interop_view(up ? to : from, planes), ret = FFMIN(count, 0);

    for (int first = 0, next; first < count && ret >= 0; first = next) {
        CUDA_MEMCPY2D copy = {
            .srcMemoryType = up ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE,
            .dstMemoryType = up ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST,
            .srcHost = from->data[first],
            .dstHost = to->data[first],
            .srcDevice = (uintptr_t)from->data[first],
            .dstDevice = (uintptr_t)to->data[first],
            .srcPitch = from->linesize[first],
            .dstPitch = to->linesize[first],
            .WidthInBytes = hws_plane_row_size(&planes[first]),
            .Height = planes[first].height,
        };

        for (next = first + 1;
             next < count && hws_plane_row_size(&planes[next]) == copy.WidthInBytes &&
             continues(from, first, next, copy.Height) && continues(to, first, next, copy.Height);
             next++)
            copy.Height += planes[next].height;
        ret = HWS_CU(log, cuMemcpy2DAsync, &copy, stream);
    }
    return ret;
}

/* The singular cuPointerGetAttribute() fails for pageable memory, which CUDA's tools report. */
static bool is_page_locked(const AVFrame *frame)
{
    for (int i = 0; i < 4 && frame->data[i]; i++) {
        int attribute = POINTER_MEMORY_TYPE;
        unsigned type = 0;
        void *value = &type;

        if (frame->linesize[i] < 0 ||
            hws_driver.cuPointerGetAttributes(1, &attribute, &value, (uintptr_t)frame->data[i]) ||
            type != CU_MEMORYTYPE_HOST)
            return false;
    }
    return true;
}

/* The driver's own way with pageable memory is several times slower, and blocks. */
static int hold_source(HwslimTransfer *transfer, AVFrame *held, const AVFrame *frame,
                       const HwsLog *log)
{
    bool flipped = frame->linesize[0] < 0;
    int ret;

    if (frame->buf[0] && is_page_locked(frame))
        return av_frame_ref(held, frame);
    held->format = frame->format;
    held->width = frame->width;
    held->height = frame->height;
    if ((ret = hws_host_pool_get(transfer->pool, held, flipped ? log : NULL)) >= 0)
        return av_frame_copy(held, frame);
    av_frame_unref(held);
    return flipped ? ret : av_frame_ref(held, frame);
}

static int get_upload_frame(HwslimTransfer *transfer, AVFrame *frame, const AVFrame *like)
{
    const AVHWFramesContext *frames =
        transfer->upload_frames ? (const AVHWFramesContext *)transfer->upload_frames->data : NULL;
    int height = hws_pool_height(like->format, like->height), ret = 0;

    if (!frames || frames->sw_format != like->format || frames->width != like->width ||
        frames->height != height) {
        av_buffer_unref(&transfer->upload_frames);
        ret = hws_frames_create(&transfer->upload_frames, transfer->device, like->format,
                                like->width, height);
    }
    if (ret < 0 || (ret = av_hwframe_get_buffer(transfer->upload_frames, frame, 0)) < 0)
        return ret;
    frame->height = like->height;
    return av_frame_copy_props(frame, like);
}

static int mark(const Slot *slot, int moment, const HwsLog *log)
{
    return slot->events[moment] ? HWS_CU(log, cuEventRecord, slot->events[moment], slot->stream)
                                : 0;
}

/* Puts the slot's stream behind the work that is on a CUDA frame's device's stream by now. */
static int follow_device(const HwslimTransfer *transfer, const Slot *slot, const AVFrame *frame,
                         const HwsLog *log)
{
    const AVHWFramesContext *frames = hws_cuda_frames(frame);
    const AVCUDADeviceContext *cuda = frames ? frames->device_ctx->hwctx : NULL;
    int ret;

    if (!cuda || cuda->cuda_ctx != transfer->cuda->cuda_ctx)
        return hws_fail(log, AVERROR(EINVAL), "that is no CUDA frame of this queue's context");
    if ((ret = HWS_CU(log, cuEventRecord, slot->events[PRODUCED], cuda->stream)) < 0)
        return ret;
    return HWS_CU(log, cuStreamWaitEvent, slot->stream, slot->events[PRODUCED], 0);
}

static int take_input(HwslimTransfer *transfer, Slot *slot, const AVFrame *frame, const HwsLog *log)
{
    AVFrame *input = slot->frames[INPUT], *source = slot->frames[SOURCE];
    int ret;

    slot->uploaded = !frame->hw_frames_ctx;
    if (!slot->uploaded)
        ret = av_frame_ref(input, frame);
    else if ((ret = get_upload_frame(transfer, input, frame)) >= 0)
        ret = hold_source(transfer, source, frame, log);
    /* That stream may be making the frame, or still reading what a reused buffer held before. */
    if (ret < 0 || (ret = follow_device(transfer, slot, input, log)) < 0 ||
        (ret = mark(slot, STARTED, log)) < 0)
        return ret;
    return slot->uploaded ? copy_frame(input, source, slot->stream, log) : 0;
}

static int download(HwslimTransfer *transfer, Slot *slot, const HwsLog *log)
{
    const AVFrame *output = slot->frames[OUTPUT];
    AVFrame *host = slot->frames[DOWNLOADED];
    int ret;

    host->format = hws_cuda_frames(output)->sw_format;
    host->width = output->width;
    host->height = output->height;
    if ((ret = hws_host_pool_get(transfer->pool, host, log)) < 0 ||
        (ret = av_frame_copy_props(host, output)) < 0)
        return ret;
    return copy_frame(host, output, slot->stream, log);
}

static int start(HwslimTransfer *transfer, Slot *slot, const AVFrame *frame,
                 HwslimTransferWork *work, void *opaque, const HwsLog *log)
{
    const AVFrame *input = slot->frames[INPUT];
    AVFrame *output = slot->frames[OUTPUT];
    int ret;

    slot->worked = work != NULL;
    if ((ret = take_input(transfer, slot, frame, log)) < 0 ||
        (ret = mark(slot, UPLOADED, log)) < 0 || (ret = av_frame_ref(output, input)) < 0 ||
        (work && (ret = work(opaque, output, slot->stream)) < 0))
        return ret;
    if (!hws_cuda_frames(output))
        return hws_fail(log, AVERROR(EINVAL), "the work left no CUDA frame");
    if ((output->data[0] != input->data[0] && (ret = av_frame_copy_props(output, input)) < 0) ||
        (ret = mark(slot, WORKED, log)) < 0 ||
        (transfer->download && (ret = download(transfer, slot, log)) < 0))
        return ret;
    return mark(slot, FINISHED, log);
}

int hwslim_transfer_send(HwslimTransfer *transfer, const AVFrame *frame, HwslimTransferWork *work,
                         void *opaque)
{
    Slot *slot = &transfer->slots[(transfer->first + transfer->pending) % transfer->depth];
    const HwsLog *log = HWS_AV_LOG(NULL);
    int ret;

    if (!frame || !frame->data[0])
        return hws_fail(log, AVERROR(EINVAL), "the frame has no pixels");
    if (transfer->pending == transfer->depth)
        return AVERROR(EAGAIN);
    if ((ret = hws_cuda_enter(transfer->cuda->cuda_ctx, log)) < 0)
        return hws_to_averror(ret);
    if ((ret = hws_cuda_leave(start(transfer, slot, frame, work, opaque, log), log)) < 0) {
        /* What was queued before the failure is still using the frames. */
        HWS_CU(log, cuStreamSynchronize, slot->stream);
        clear_slot(slot);
        return hws_to_averror(ret);
    }
    transfer->pending++;
    return 0;
}

static int measure(double *time, const Slot *slot, int end, bool ran, const HwsLog *log)
{
    float milliseconds = 0;
    int ret = ran ? HWS_CU(log, cuEventElapsedTime, &milliseconds, slot->events[end - 1],
                           slot->events[end])
                  : 0;

    *time = 1000 * (double)milliseconds;
    return ret;
}

int hwslim_transfer_receive(HwslimTransfer *transfer, AVFrame *frame, int wait,
                            HwslimTransferTimes *times)
{
    Slot *slot = &transfer->slots[transfer->first];
    const HwsLog *log = HWS_AV_LOG(NULL);
    int ret;

    av_frame_unref(frame);
    if (times && !transfer->timing)
        return hws_fail(log, AVERROR(EINVAL), "times need a queue with HWSLIM_TRANSFER_TIMING");
    if (!transfer->pending)
        return AVERROR(EAGAIN);
    ret = hws_driver.cuEventQuery(slot->events[FINISHED]);
    if (ret == CUDA_ERROR_NOT_READY && !wait)
        return AVERROR(EAGAIN);
    if (ret == CUDA_ERROR_NOT_READY)
        ret = hws_driver.cuEventSynchronize(slot->events[FINISHED]);
    ret = hws_cuda_check(log, ret, "a frame's transfer or work");

    if (ret >= 0 && times &&
        (ret = measure(&times->upload, slot, UPLOADED, slot->uploaded, log)) >= 0 &&
        (ret = measure(&times->work, slot, WORKED, slot->worked, log)) >= 0)
        ret = measure(&times->download, slot, FINISHED, transfer->download, log);
    if (ret >= 0)
        av_frame_move_ref(frame, slot->frames[transfer->download ? DOWNLOADED : OUTPUT]);
    else
        HWS_CU(log, cuStreamSynchronize, slot->stream);
    clear_slot(slot);
    transfer->first = (transfer->first + 1) % transfer->depth;
    transfer->pending--;
    return hws_to_averror(ret);
}

int hwslim_transfer_pending(const HwslimTransfer *transfer)
{
    return transfer->pending;
}
