#include "plugin/outputs.h"

#define CUDA_MAP_FAILED 205

size_t hws_outputs_rows(cudaVideoSurfaceFormat format, size_t height)
{
    size_t even = height + height % 2; /* each plane starts on an even row */

    if (format == cudaVideoSurfaceFormat_NV12 || format == cudaVideoSurfaceFormat_P016)
        return even + even / 2;
    if (format == cudaVideoSurfaceFormat_YUV444 || format == cudaVideoSurfaceFormat_YUV444_16Bit)
        return 2 * even + height;
    return 0;
}

int hws_outputs_copy(HwsOutputs *outputs, CUdeviceptr *pixels, size_t size, CUstream stream)
{
    int i = 0, result;

    while (i < outputs->count && (outputs->buffers[i].busy || outputs->buffers[i].size < size))
        i++;
    if (i == outputs->asked)
        return CUDA_MAP_FAILED; /* as the driver would say */
    if (i == outputs->count) {
        if ((result = hws_driver.cuMemAlloc(&outputs->buffers[i].address, size)))
            return result;
        outputs->buffers[outputs->count++].size = size;
    }
    /* FFmpeg does all a device's work on this stream, so the buffer's last readers come first. */
    if ((result = hws_driver.cuMemcpyAsync(outputs->buffers[i].address, *pixels, size, stream)))
        return result;
    outputs->buffers[i].busy = true;
    *pixels = outputs->buffers[i].address;
    return CUDA_SUCCESS;
}

int hws_outputs_return(HwsOutputs *outputs, CUdeviceptr pixels)
{
    for (int i = 0; i < outputs->count; i++) {
        if (outputs->buffers[i].address == pixels && outputs->buffers[i].busy) {
            outputs->buffers[i].busy = false;
            return CUDA_SUCCESS;
        }
    }
    return HWS_CUDA_INVALID_VALUE;
}

void hws_outputs_free(HwsOutputs *outputs)
{
    while (outputs->count)
        HWS_CU(&hws_stderr, cuMemFree, outputs->buffers[--outputs->count].address);
}
