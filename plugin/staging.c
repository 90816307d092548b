#include <pthread.h>
#include <stdlib.h>

#include "plugin/hook.h"
#include "plugin/staging.h"

/* Holds the luma of a 1080p frame. A larger plane goes in bands. */
#define BUFFER_SIZE ((size_t)(2 * HWS_MIB))

/* How many threads of one context can copy at once. Any more are left to the driver. */
#define MAX_BUFFERS 64

/* Copies are staged for this long after two have last overlapped. */
#define LINGER HWS_SECOND

typedef struct Stage {
    CUcontext context;
    int users, copying;
    int64_t contended_until;
    int buffers, idle_count;
    void *idle[MAX_BUFFERS];
    struct Stage *next;
} Stage;

static int (*real_cuMemcpy2DAsync_v2)(const CUDA_MEMCPY2D *, CUstream);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Stage *stages;

static Stage **find(CUcontext context)
{
    Stage **link = &stages;

    while (*link && (*link)->context != context)
        link = &(*link)->next;
    return link;
}

void hws_staging_join(CUcontext context)
{
    Stage **link;

    pthread_mutex_lock(&lock);
    link = find(context);
    if (*link || (*link = calloc(1, sizeof(**link)))) {
        (*link)->context = context;
        (*link)->users++;
    }
    pthread_mutex_unlock(&lock);
}

void hws_staging_leave(CUcontext context)
{
    Stage **link, *ended = NULL;

    pthread_mutex_lock(&lock);
    link = find(context);
    if (*link && !--(*link)->users) {
        ended = *link;
        *link = ended->next;
    }
    pthread_mutex_unlock(&lock);
    /* On a context that has faulted this fails, and its end takes the buffers along. */
    if (ended && ended->idle_count && hws_cuda_enter(context, NULL) >= 0) {
        while (ended->idle_count)
            hws_driver.cuMemFreeHost(ended->idle[--ended->idle_count]);
        hws_cuda_leave(0, NULL);
    }
    free(ended);
}

/* The current context's stage, if any. *buffer stays NULL if the driver is to copy without one. */
static Stage *begin_copy(void **buffer)
{
    int64_t now = hws_now();
    CUcontext context;
    Stage *stage = NULL;
    bool may_add = false;

    pthread_mutex_lock(&lock);
    /* While there is no stage, our own copy of the driver's functions may not be loaded. */
    if (stages && !hws_driver.cuCtxGetCurrent(&context))
        stage = *find(context);
    if (stage && stage->copying++)
        stage->contended_until = now + LINGER;
    if (stage && now < stage->contended_until) {
        if (stage->idle_count)
            *buffer = stage->idle[--stage->idle_count];
        else if ((may_add = stage->buffers < MAX_BUFFERS))
            stage->buffers++; /* a failure counts too, so that it is not tried for ever */
    }
    pthread_mutex_unlock(&lock);
    if (may_add && hws_driver.cuMemHostAlloc(buffer, BUFFER_SIZE, 0))
        *buffer = NULL;
    return stage;
}

static void end_copy(Stage *stage, void *buffer)
{
    pthread_mutex_lock(&lock);
    stage->copying--;
    if (buffer)
        stage->idle[stage->idle_count++] = buffer;
    pthread_mutex_unlock(&lock);
}

static void copy_rows(char *to, size_t to_pitch, const char *from, size_t from_pitch,
                      const CUDA_MEMCPY2D *band)
{
    for (size_t y = 0; y < band->Height; y++)
        memcpy(to + y * to_pitch, from + y * from_pitch, band->WidthInBytes);
}

static int copy_and_wait(const CUDA_MEMCPY2D *copy, CUstream stream)
{
    int result = real_cuMemcpy2DAsync_v2(copy, stream);
    return result ? result : hws_driver.cuStreamSynchronize(stream);
}

static int download(CUDA_MEMCPY2D band, void *buffer, CUstream stream)
{
    char *host = (char *)band.dstHost + band.dstY * band.dstPitch + band.dstXInBytes;
    size_t pitch = band.dstPitch;
    int result;

    band.dstHost = buffer;
    band.dstPitch = band.WidthInBytes;
    band.dstXInBytes = band.dstY = 0;
    if (!(result = copy_and_wait(&band, stream)))
        copy_rows(host, pitch, buffer, band.dstPitch, &band);
    return result;
}

static int upload(CUDA_MEMCPY2D band, void *buffer, CUstream stream)
{
    const char *host = (const char *)band.srcHost + band.srcY * band.srcPitch + band.srcXInBytes;

    copy_rows(buffer, band.WidthInBytes, host, band.srcPitch, &band);
    band.srcHost = buffer;
    band.srcPitch = band.WidthInBytes;
    band.srcXInBytes = band.srcY = 0;
    return copy_and_wait(&band, stream);
}

static int copy_in_bands(const CUDA_MEMCPY2D *copy, bool down, void *buffer, CUstream stream)
{
    CUDA_MEMCPY2D band = *copy;
    int result = CUDA_SUCCESS;

    for (size_t y = 0; y < copy->Height && !result; y += band.Height) {
        band.Height = HWS_MIN(copy->Height - y, BUFFER_SIZE / copy->WidthInBytes);
        band.srcY = copy->srcY + y;
        band.dstY = copy->dstY + y;
        result = down ? download(band, buffer, stream) : upload(band, buffer, stream);
    }
    return result;
}

static int wrap_cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D *copy, CUstream stream)
{
    bool down = copy->dstMemoryType == CU_MEMORYTYPE_HOST;
    bool up = copy->srcMemoryType == CU_MEMORYTYPE_HOST;
    size_t width = copy->WidthInBytes, host_pitch = down ? copy->dstPitch : copy->srcPitch;
    void *buffer = NULL;
    Stage *stage;
    int result;

    /* A bottom-up frame has a negative pitch, which is for the driver to refuse. */
    if (up == down || !width || width > BUFFER_SIZE || host_pitch < width ||
        host_pitch > INT32_MAX || !(stage = begin_copy(&buffer)))
        return real_cuMemcpy2DAsync_v2(copy, stream);
    if (buffer)
        result = copy_in_bands(copy, down, buffer, stream);
    else if (!down || !(result = hws_driver.cuStreamSynchronize(stream)))
        result = real_cuMemcpy2DAsync_v2(copy, stream);
    end_copy(stage, buffer);
    return result;
}

const HwsHook hws_staging_hooks[] = {
    HWS_HOOK(cuMemcpy2DAsync_v2),
    { NULL },
};
