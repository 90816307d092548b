/* Page-locked host frames. Locking pages is slow, so buffers are kept for reuse. */
#include "libavutil-hwcontext/host_pool.h"

#include <libavutil/imgutils.h>
#include <libavutil/mem.h>
#include <libavutil/pixdesc.h>
#include <pthread.h>
#include <stdatomic.h>

/* For libavcodec's widest vector instructions, which may also read this far past the end. */
#define ALIGNMENT 64
#define PADDING (2 * ALIGNMENT)
#define HOST_ALLOC_PORTABLE 1

typedef struct Buffer {
    HwslimHostPool *pool;
    void *data;
    size_t size;
    struct Buffer *next;
} Buffer;

struct HwslimHostPool {
    atomic_int references; /* the owner's, the queues', and one for each frame */
    AVBufferRef *device;
    CUcontext context;
    int64_t budget;

    pthread_mutex_t lock;
    int64_t used;
    Buffer *idle;
};

int hwslim_transfer_pool_create(HwslimHostPool **pool, AVBufferRef *device, int64_t budget)
{
    const HwsLog *log = HWS_AV_LOG(NULL);
    const AVCUDADeviceContext *cuda = hws_cuda_device(device, log);
    HwslimHostPool *result;

    *pool = NULL;
    if (!cuda)
        return AVERROR(EINVAL);
    if (budget <= 0)
        return hws_fail(log, AVERROR(EINVAL), "a host pool's budget must be positive");
    if (!(result = av_mallocz(sizeof(*result))) || !(result->device = av_buffer_ref(device))) {
        av_free(result);
        return AVERROR(ENOMEM);
    }
    atomic_init(&result->references, 1);
    pthread_mutex_init(&result->lock, NULL);
    result->context = cuda->cuda_ctx;
    result->budget = budget;
    *pool = result;
    return 0;
}

HwslimHostPool *hws_host_pool_ref(HwslimHostPool *pool)
{
    atomic_fetch_add(&pool->references, 1);
    return pool;
}

static void free_first_idle(HwslimHostPool *pool, const HwsLog *log)
{
    Buffer *buffer = pool->idle;

    if (hws_cuda_enter(pool->context, log) >= 0)
        hws_cuda_leave(HWS_CU(log, cuMemFreeHost, buffer->data), log);
    pool->idle = buffer->next;
    pool->used -= (int64_t)buffer->size;
    av_free(buffer);
}

void hwslim_transfer_pool_free(HwslimHostPool **pool)
{
    HwslimHostPool *old = *pool;

    *pool = NULL;
    if (!old || atomic_fetch_sub(&old->references, 1) > 1)
        return;
    while (old->idle)
        free_first_idle(old, HWS_AV_LOG(NULL));
    pthread_mutex_destroy(&old->lock);
    av_buffer_unref(&old->device);
    av_free(old);
}

/* With the lock held. */
static int take_buffer(HwslimHostPool *pool, Buffer **buffer, size_t size, const HwsLog *log)
{
    void *data = NULL;
    int ret;

    for (Buffer **link = &pool->idle; *link; link = &(*link)->next) {
        if ((*link)->size == size) {
            *buffer = *link;
            *link = (*link)->next;
            return 0;
        }
    }
    while (pool->idle && (int64_t)size > pool->budget - pool->used)
        free_first_idle(pool, log);
    if ((int64_t)size > pool->budget - pool->used)
        return hws_fail(log, AVERROR(ENOMEM),
                        "a host frame needs %zu bytes, and frames in use hold %" PRId64
                        " of the pool's budget of %" PRId64 ". Release one, or raise the budget",
                        size, pool->used, pool->budget);
    if (!(*buffer = av_malloc(sizeof(**buffer))))
        return AVERROR(ENOMEM);
    if ((ret = hws_cuda_enter(pool->context, log)) >= 0) {
        ret = HWS_CU(log, cuMemHostAlloc, &data, size, HOST_ALLOC_PORTABLE);
        hws_cuda_leave(0, log);
    }
    if (ret < 0) {
        av_freep(buffer);
        return ret;
    }
    **buffer = (Buffer){ pool, data, size };
    pool->used += (int64_t)size;
    return 0;
}

static void give_back(void *opaque, uint8_t *data)
{
    Buffer *buffer = opaque;
    HwslimHostPool *pool = buffer->pool;

    pthread_mutex_lock(&pool->lock);
    buffer->next = pool->idle;
    pool->idle = buffer;
    pthread_mutex_unlock(&pool->lock);
    hwslim_transfer_pool_free(&pool);
}

/* Pads the width until every pitch is aligned, as decoders rely on the ratios between them. */
static int find_pitches(int pitches[4], enum AVPixelFormat format, int width)
{
    for (int step = 1;; step *= 2) {
        int ret = av_image_fill_linesizes(pitches, format, FFALIGN(width, step));

        if (ret < 0 || (pitches[0] | pitches[1] | pitches[2] | pitches[3]) % ALIGNMENT == 0)
            return ret;
    }
}

int hws_host_pool_get(HwslimHostPool *pool, AVFrame *frame, const HwsLog *log)
{
    Buffer *buffer = NULL;
    uint8_t *planes[4];
    int pitches[4], size, ret;

    if (frame->buf[0] || av_image_check_size(frame->width, frame->height, 0, NULL) < 0 ||
        find_pitches(pitches, frame->format, frame->width) < 0 ||
        (size = av_image_fill_pointers(planes, frame->format, frame->height, NULL, pitches)) < 0)
        return hws_fail(log, AVERROR(EINVAL),
                        "a host frame needs a software format and a size, and no buffer yet");
    pthread_mutex_lock(&pool->lock);
    ret = take_buffer(pool, &buffer, (size_t)size + PADDING, log);
    pthread_mutex_unlock(&pool->lock);
    if (ret < 0)
        return ret;

    hws_host_pool_ref(pool);
    if (!(frame->buf[0] = av_buffer_create(buffer->data, buffer->size, give_back, buffer, 0))) {
        give_back(buffer, NULL);
        return AVERROR(ENOMEM);
    }
    memcpy(frame->linesize, pitches, sizeof(pitches));
    av_image_fill_pointers(frame->data, frame->format, frame->height, buffer->data, pitches);
    frame->extended_data = frame->data;
    return 0;
}

int hwslim_transfer_pool_get(HwslimHostPool *pool, AVFrame *frame)
{
    return hws_to_averror(hws_host_pool_get(pool, frame, HWS_AV_LOG(NULL)));
}
