#include <stdlib.h>

#include "core/instance/staging.h"

/* Holds the luma of a 1080p frame. A larger plane goes in bands. */
#define BUFFER_SIZE ((size_t)(2 * HWS_MIB))

/* How many threads of one context can copy at once. Any more are left to the driver. */
#define MAX_BUFFERS 64

/* Copies are staged for this long after two have last overlapped. */
#define LINGER HWS_SECOND

/* The buffers of one context. */
typedef struct HwsStage {
    CUcontext context;
    int users, copying;
    int64_t contended_until;
    int buffers, idle_count;
    void *idle[MAX_BUFFERS];
    struct HwsStage *next;
} Stage;

static Stage **find(HwsStaging *staging, CUcontext context)
{
    Stage **link = &staging->stages;

    while (*link && (*link)->context != context)
        link = &(*link)->next;
    return link;
}

void hws_staging_join(HwsStaging *staging, CUcontext context)
{
    Stage **link;

    pthread_mutex_lock(&staging->lock);
    link = find(staging, context);
    if (*link || (*link = calloc(1, sizeof(**link)))) {
        (*link)->context = context;
        (*link)->users++;
    }
    pthread_mutex_unlock(&staging->lock);
}

void hws_staging_leave(HwsStaging *staging, CUcontext context)
{
    Stage **link, *ended = NULL;

    pthread_mutex_lock(&staging->lock);
    link = find(staging, context);
    if (*link && !--(*link)->users) {
        ended = *link;
        *link = ended->next;
    }
    pthread_mutex_unlock(&staging->lock);
    /* This fails on a context that has faulted. Destroying that frees the buffers too. */
    if (ended && ended->idle_count && hws_cuda_enter(context, NULL) >= 0) {
        while (ended->idle_count)
            staging->driver->cuMemFreeHost(ended->idle[--ended->idle_count]);
        hws_cuda_leave(0, NULL);
    }
    free(ended);
}

/* The current context's stage, if any. *buffer stays NULL if the driver is to copy without one. */
static Stage *begin_copy(HwsStaging *staging, void **buffer)
{
    int64_t now = hws_now();
    CUcontext context;
    Stage *stage = NULL;
    bool may_add = false;

    pthread_mutex_lock(&staging->lock);
    if (staging->stages && !staging->driver->cuCtxGetCurrent(&context))
        stage = *find(staging, context);
    if (stage && stage->copying++)
        stage->contended_until = now + LINGER;
    if (stage && now < stage->contended_until) {
        if (stage->idle_count)
            *buffer = stage->idle[--stage->idle_count];
        else if ((may_add = stage->buffers < MAX_BUFFERS))
            stage->buffers++; /* a failure counts too, so that it is not tried for ever */
    }
    pthread_mutex_unlock(&staging->lock);
    if (may_add && staging->driver->cuMemHostAlloc(buffer, BUFFER_SIZE, 0))
        *buffer = NULL;
    return stage;
}

static void end_copy(HwsStaging *staging, Stage *stage, void *buffer)
{
    pthread_mutex_lock(&staging->lock);
    stage->copying--;
    if (buffer)
        stage->idle[stage->idle_count++] = buffer;
    pthread_mutex_unlock(&staging->lock);
}

static void copy_rows(char *to, size_t to_pitch, const char *from, size_t from_pitch,
                      const CUDA_MEMCPY2D *band)
{
    for (size_t y = 0; y < band->Height; y++)
        memcpy(to + y * to_pitch, from + y * from_pitch, band->WidthInBytes);
}

static int copy_and_wait(const HwsDriver *driver, const CUDA_MEMCPY2D *copy, CUstream stream)
{
    int result = driver->cuMemcpy2DAsync(copy, stream);
    return result ? result : driver->cuStreamSynchronize(stream);
}

static int download(const HwsDriver *driver, CUDA_MEMCPY2D band, void *buffer, CUstream stream)
{
    char *host = (char *)band.dstHost + band.dstY * band.dstPitch + band.dstXInBytes;
    size_t pitch = band.dstPitch;
    int result;

    band.dstHost = buffer;
    band.dstPitch = band.WidthInBytes;
    band.dstXInBytes = band.dstY = 0;
    if (!(result = copy_and_wait(driver, &band, stream)))
        copy_rows(host, pitch, buffer, band.dstPitch, &band);
    return result;
}

static int upload(const HwsDriver *driver, CUDA_MEMCPY2D band, void *buffer, CUstream stream)
{
    const char *host = (const char *)band.srcHost + band.srcY * band.srcPitch + band.srcXInBytes;

    copy_rows(buffer, band.WidthInBytes, host, band.srcPitch, &band);
    band.srcHost = buffer;
    band.srcPitch = band.WidthInBytes;
    band.srcXInBytes = band.srcY = 0;
    return copy_and_wait(driver, &band, stream);
}

static int copy_in_bands(const HwsDriver *driver, const CUDA_MEMCPY2D *copy, bool down,
                         void *buffer, CUstream stream)
{
    CUDA_MEMCPY2D band = *copy;
    int result = CUDA_SUCCESS;

    for (size_t y = 0; y < copy->Height && !result; y += band.Height) {
        band.Height = HWS_MIN(copy->Height - y, BUFFER_SIZE / copy->WidthInBytes);
        band.srcY = copy->srcY + y;
        band.dstY = copy->dstY + y;
        result =
            down ? download(driver, band, buffer, stream) : upload(driver, band, buffer, stream);
    }
    return result;
}

int hws_staging_copy(HwsStaging *staging, const CUDA_MEMCPY2D *copy, CUstream stream)
{
    bool down = copy->dstMemoryType == CU_MEMORYTYPE_HOST;
    bool up = copy->srcMemoryType == CU_MEMORYTYPE_HOST;
    size_t width = copy->WidthInBytes, host_pitch = down ? copy->dstPitch : copy->srcPitch;
    void *buffer = NULL;
    Stage *stage;
    int result;

    /* A bottom-up frame has a negative pitch, which is for the driver to refuse. */
    if (up == down || !width || width > BUFFER_SIZE || host_pitch < width ||
        host_pitch > INT32_MAX || !(stage = begin_copy(staging, &buffer)))
        return staging->driver->cuMemcpy2DAsync(copy, stream);
    if (buffer)
        result = copy_in_bands(staging->driver, copy, down, buffer, stream);
    else if (!down || !(result = staging->driver->cuStreamSynchronize(stream)))
        result = staging->driver->cuMemcpy2DAsync(copy, stream);
    end_copy(staging, stage, buffer);
    return result;
}
