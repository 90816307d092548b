/* Allocations and copies. As with pageable memory in the driver, host copies are over on return. */
#include <stdlib.h>
#include <unistd.h>

#include "server/client/parts.h"

#define PITCH_ALIGNMENT 512

/* Time for ffmpeg to be ended in a better way, yet within two seconds of the loss. */
#define PARKING (1500 * HWS_MILLISECOND)

static int get_info(size_t *free, size_t *total)
{
    uint64_t reply[2];
    int result = hws_remote_call(HWS_OP_MEMORY_INFO, NULL, 0, reply, sizeof(reply));

    *free = reply[0];
    *total = reply[1];
    return hws_remote_result(result);
}

static int allocate(CUdeviceptr *address, size_t size)
{
    uint64_t bytes = size, reply;
    int result = HWS_CALL(HWS_OP_ALLOCATE, &bytes, &reply);

    if (!result)
        *address = reply;
    return result;
}

static int allocate_pitched(CUdeviceptr *address, size_t *pitch, size_t width, size_t height,
                            unsigned element)
{
    if (width > UINT32_MAX || height > INT32_MAX)
        return HWS_CUDA_OUT_OF_MEMORY;
    *pitch = hws_align(width, PITCH_ALIGNMENT);
    return allocate(address, *pitch * height);
}

static int release(CUdeviceptr address)
{
    if (!address)
        return CUDA_SUCCESS;
    hws_remote_drop_textures();
    return HWS_TELL(HWS_OP_FREE, &address);
}

static int fill(CUdeviceptr address, unsigned char value, size_t size, CUstream stream)
{
    const HwsFill arguments = { address, size, value };
    return size ? HWS_DEFER(HWS_OP_FILL, &arguments) : CUDA_SUCCESS;
}

static void copy_rows(uint8_t *to, size_t to_pitch, const uint8_t *from, size_t from_pitch,
                      const HwsRectangle *band)
{
    if (to_pitch == band->width && from_pitch == band->width)
        memcpy(to, from, band->width * band->height);
    else
        for (size_t y = 0; y < band->height; y++)
            memcpy(to + y * to_pitch, from + y * from_pitch, band->width);
}

static int move_band(HwsChannel *channel, unsigned op, const HwsRectangle *band, uint8_t *host,
                     size_t pitch)
{
    int result;

    if (op == HWS_OP_UPLOAD)
        copy_rows(hws_channel_bulk(channel), band->width, host, pitch, band);
    result = hws_channel_call(channel, op, band, sizeof(*band), NULL, 0);
    if (op == HWS_OP_DOWNLOAD && !result)
        copy_rows(host, pitch, hws_channel_bulk(channel), band->width, band);
    return result;
}

/*
 * FFmpeg ignores a failed download, and would pass the unfilled frame on as a picture. The job is
 * being ended, so the thread waits for that here, and sees to it if nothing else does.
 */
static _Noreturn void park(void)
{
    for (int64_t end = hws_now() + PARKING; hws_now() < end;)
        hws_sleep(100 * HWS_MILLISECOND);
    _exit(EXIT_FAILURE);
}

static int transfer(unsigned op, HwsRectangle whole, uint8_t *host, size_t pitch)
{
    size_t columns = HWS_MIN(whole.width, HWS_MAX_BAND), rows;
    HwsChannel *channel;
    int result;

    if (!whole.width || !whole.height)
        return CUDA_SUCCESS;
    rows = HWS_MAX_BAND / columns;
    channel = hws_channel_take(HWS_CHANNEL_COPYING);
    result = channel ? 0 : HWS_ENDED;
    for (size_t y = 0; y < whole.height && !result; y += rows) {
        for (size_t x = 0; x < whole.width && !result; x += columns) {
            const HwsRectangle band = { whole.address + y * whole.pitch + x, whole.pitch,
                                        HWS_MIN(columns, whole.width - x),
                                        HWS_MIN(rows, whole.height - y) };
            result = move_band(channel, op, &band, host + y * pitch + x, pitch);
        }
    }
    if (channel)
        hws_channel_give(channel);
    if (result && op == HWS_OP_DOWNLOAD)
        park();
    return hws_remote_result(result);
}

static int copy_2d_async(const CUDA_MEMCPY2D *c, CUstream stream)
{
    size_t from = c->srcY * c->srcPitch + c->srcXInBytes,
           to = c->dstY * c->dstPitch + c->dstXInBytes;
    const HwsRectangle source = { c->srcDevice + from, c->srcPitch, c->WidthInBytes, c->Height };
    const HwsRectangle target = { c->dstDevice + to, c->dstPitch, c->WidthInBytes, c->Height };
    const HwsCopy copy = { source, target.address, target.pitch };
    bool from_gpu = c->srcMemoryType == CU_MEMORYTYPE_DEVICE;
    bool to_gpu = c->dstMemoryType == CU_MEMORYTYPE_DEVICE;

    if (from_gpu && to_gpu)
        return c->WidthInBytes && c->Height ? HWS_DEFER(HWS_OP_COPY, &copy) : CUDA_SUCCESS;
    if (from_gpu && c->dstMemoryType == CU_MEMORYTYPE_HOST)
        return transfer(HWS_OP_DOWNLOAD, source, (uint8_t *)c->dstHost + to, c->dstPitch);
    if (to_gpu && c->srcMemoryType == CU_MEMORYTYPE_HOST)
        return transfer(HWS_OP_UPLOAD, target, (uint8_t *)c->srcHost + from, c->srcPitch);
    return hws_remote_refuse("cuMemcpy2D with an array, or without the GPU's memory,");
}

static int copy_2d(const CUDA_MEMCPY2D *copy)
{
    return copy_2d_async(copy, NULL);
}

/* Both addresses must be the GPU's: a job on the server has no unified address space. */
static int copy_async(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    const HwsCopy copy = { { from, size, size, 1 }, to, size };
    return size ? HWS_DEFER(HWS_OP_COPY, &copy) : CUDA_SUCCESS;
}

static int upload(CUdeviceptr to, const void *from, size_t size)
{
    return transfer(HWS_OP_UPLOAD, (HwsRectangle){ to, size, size, 1 }, (uint8_t *)from, size);
}

static int upload_async(CUdeviceptr to, const void *from, size_t size, CUstream stream)
{
    return upload(to, from, size);
}

static int download(void *to, CUdeviceptr from, size_t size)
{
    return transfer(HWS_OP_DOWNLOAD, (HwsRectangle){ from, size, size, 1 }, to, size);
}

static int download_async(void *to, CUdeviceptr from, size_t size, CUstream stream)
{
    return download(to, from, size);
}

void hws_remote_add_memory(HwsDriver *table)
{
    table->cuMemGetInfo = get_info;
    table->cuMemAlloc = allocate;
    table->cuMemAllocPitch = allocate_pitched;
    table->cuMemFree = release;
    table->cuMemsetD8Async = fill;
    table->cuMemcpy2D = copy_2d;
    table->cuMemcpy2DAsync = copy_2d_async;
    table->cuMemcpyAsync = copy_async;
    table->cuMemcpyHtoD = upload;
    table->cuMemcpyHtoDAsync = upload_async;
    table->cuMemcpyDtoH = download;
    table->cuMemcpyDtoHAsync = download_async;
}
