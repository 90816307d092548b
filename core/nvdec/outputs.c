#include "core/nvdec/outputs.h"
#include "core/instance/memory.h"

#define CUDA_MAP_FAILED 205

/* How many rows of one pitch a mapped picture has, or 0 for a format whose layout is not known. */
static size_t rows_of(cudaVideoSurfaceFormat format, size_t height)
{
    size_t even = height + height % 2; /* each plane starts on an even row */

    if (format == cudaVideoSurfaceFormat_NV12 || format == cudaVideoSurfaceFormat_P016)
        return even + even / 2;
    if (format == cudaVideoSurfaceFormat_YUV444 || format == cudaVideoSurfaceFormat_YUV444_16Bit)
        return 2 * even + height;
    return 0;
}

bool hws_outputs_worthwhile(const CUVIDDECODECREATEINFO *info)
{
    /* Copying needs one output surface and one buffer, so it only pays for more than two. */
    return info->ulNumOutputSurfaces > 2 && info->ulNumOutputSurfaces <= HWS_MAX_OUTPUTS &&
           rows_of(info->OutputFormat, info->ulTargetHeight);
}

static void promise(HwsOutputs *outputs, int buffers)
{
    int64_t bytes = HWS_MAX(buffers, 0) * outputs->cost;

    hws_memory_promise(outputs->growth->instance, outputs->growth->seat, bytes - outputs->promised);
    outputs->promised = bytes;
}

void hws_outputs_start(HwsOutputs *outputs, const HwsGrowth *growth,
                       const CUVIDDECODECREATEINFO *info, int64_t cost)
{
    *outputs =
        (HwsOutputs){ growth, info->OutputFormat, (int)info->ulNumOutputSurfaces, .cost = cost };
    promise(outputs, outputs->asked - growth->idle);
}

static int add_buffer(HwsOutputs *outputs, size_t size)
{
    HwsInstance *instance = outputs->growth->instance;
    int64_t cost = hws_memory_cost(size);
    int result;

    if (outputs->count == outputs->asked)
        return CUDA_MAP_FAILED; /* as the driver says when all its output surfaces are mapped */
    if (!hws_memory_reserve(instance, HWS_KIND_DECODERS, cost, "another output surface"))
        return HWS_GROWTH_CAPPED;
    result = instance->setup.driver->cuMemAlloc(&outputs->buffers[outputs->count].address, size);
    hws_memory_settle(instance, HWS_KIND_DECODERS, cost, result ? 0 : cost);
    if (!result) {
        outputs->buffers[outputs->count++].size = size;
        promise(outputs, outputs->asked - outputs->growth->idle - outputs->count);
    }
    return result;
}

/* Queues a copy of the picture at *pixels, and puts the copy's address there. */
static int copy_out(HwsOutputs *outputs, CUdeviceptr *pixels, size_t size, CUstream stream)
{
    int i = 0, result;

    while (i < outputs->count && (outputs->buffers[i].busy || outputs->buffers[i].size < size))
        i++;
    if (i == outputs->count && (result = add_buffer(outputs, size)))
        return result;
    /* FFmpeg does all a device's work on this stream, so the buffer's last readers finish first. */
    result = outputs->growth->instance->setup.driver->cuMemcpyAsync(outputs->buffers[i].address,
                                                                    *pixels, size, stream);
    if (!result) {
        outputs->buffers[i].busy = true;
        *pixels = outputs->buffers[i].address;
    }
    return result;
}

int hws_outputs_map(HwsOutputs *outputs, int surface, CUdeviceptr *pixels, unsigned *pitch,
                    CUVIDPROCPARAMS *params)
{
    const HwsGrowth *growth = outputs->growth;
    const HwsSetup *setup = &growth->instance->setup;
    CUdeviceptr mapped;
    int result =
        setup->driver->cuvidMapVideoFrame64(growth->handle, surface, &mapped, pitch, params);

    if (result)
        return result;
    *pixels = mapped;
    result =
        copy_out(outputs, pixels, rows_of(outputs->format, growth->format.ulTargetHeight) * *pitch,
                 params->output_stream);
    hws_cuda_check(&setup->log, setup->driver->cuvidUnmapVideoFrame64(growth->handle, mapped),
                   "cuvidUnmapVideoFrame");
    return result;
}

int hws_outputs_unmap(HwsOutputs *outputs, CUdeviceptr pixels)
{
    for (int i = 0; i < outputs->count; i++) {
        if (outputs->buffers[i].address == pixels && outputs->buffers[i].busy) {
            outputs->buffers[i].busy = false;
            return CUDA_SUCCESS;
        }
    }
    return HWS_CUDA_INVALID_VALUE;
}

void hws_outputs_end(HwsOutputs *outputs)
{
    HwsInstance *instance = outputs->growth->instance;
    int64_t cost = 0;

    for (int i = 0; i < outputs->count; i++) {
        hws_cuda_check(&instance->setup.log,
                       instance->setup.driver->cuMemFree(outputs->buffers[i].address), "cuMemFree");
        cost += hws_memory_cost(outputs->buffers[i].size);
    }
    hws_memory_settle(instance, HWS_KIND_DECODERS, 0, -cost);
    promise(outputs, 0);
}
