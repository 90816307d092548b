#include "core/driver/cost.h"

#define ALIGN(value, to) (((int64_t)(value) + (to)-1) / (to) * (to))

/* Allocations start on a multiple of this, and output surfaces have such a pitch. */
#define ALIGNMENT 512

/* No codec has larger pictures. It keeps the arithmetic in range for a request that is nonsense. */
#define MAX_SIDE 65536

/* The compute capability of the GPUs on which decoders were measured. */
#define MEASURED_CAPABILITY 90

int64_t hws_cost_allocation(int64_t size)
{
    if (size <= 0 || size > INT64_MAX / 4)
        return size ? INT64_MAX / 4 : 0;
    /* Up to half a granule, the driver packs as many whole allocations into one as fit. */
    if (size <= HWS_GRANULE / 2)
        return HWS_GRANULE / (HWS_GRANULE / ALIGN(size, ALIGNMENT));
    return ALIGN(size, HWS_GRANULE);
}

int64_t hws_cost_context(const HwsGpu *gpu, int64_t stack_size)
{
    /* On large GPUs the rest is about as big as the default stack; on small ones it has a floor. */
    return HWS_MAX(gpu->threads * HWS_DRIVER_STACK, 64 * HWS_MIB) + gpu->threads * stack_size;
}

/* A fixed part, and a part for each pixel: motion vectors and the engine's line buffers. */
static int64_t working_memory(cudaVideoCodec codec, int64_t pixels, bool deep)
{
    switch (codec) {
    case cudaVideoCodec_HEVC:
    case cudaVideoCodec_AV1:
        return 7 * HWS_MIB + pixels * (deep ? 535 : 385) / 100;
    case cudaVideoCodec_VP9:
        return 52 * HWS_MIB;
    case cudaVideoCodec_MPEG1:
    case cudaVideoCodec_MPEG2:
        return 4 * HWS_MIB;
    default:
        return 7 * HWS_MIB + pixels * 6 / 10;
    }
}

static int64_t picture_cost(int64_t pitch, int64_t rows, cudaVideoChromaFormat chroma)
{
    /* Half-rows for each row of luma. Monochrome pictures are stored as 4:2:0. */
    static const int halves[] = { 3, 3, 4, 6 };
    return hws_cost_allocation(pitch * rows * halves[chroma & 3] / 2);
}

HwsDecoderCost hws_cost_decoder(const HwsGpu *gpu, const CUVIDDECODECREATEINFO *info)
{
    cudaVideoCodec codec = info->CodecType;
    int64_t sample = info->bitDepthMinus8 ? 2 : 1;
    int64_t width = HWS_MIN(HWS_MAX(info->ulWidth, info->ulMaxWidth), MAX_SIDE);
    int64_t height = HWS_MIN(HWS_MAX(info->ulHeight, info->ulMaxHeight), MAX_SIDE);
    int64_t output_width = HWS_MIN(info->ulTargetWidth, MAX_SIDE);
    int64_t output_height = HWS_MIN(info->ulTargetHeight, MAX_SIDE);
    bool measured = codec == cudaVideoCodec_H264 || codec == cudaVideoCodec_HEVC ||
                    codec == cudaVideoCodec_VP9 || codec == cudaVideoCodec_MPEG2;

    return (HwsDecoderCost){
        .own = working_memory(codec, width * height, sample == 2),
        .surface = picture_cost(ALIGN(width, 64) * sample, ALIGN(height, 32), info->ChromaFormat),
        .output = picture_cost(ALIGN(output_width * sample, ALIGNMENT), ALIGN(output_height, 2),
                               info->ChromaFormat),
        .estimated = !measured || info->ChromaFormat != cudaVideoChromaFormat_420 ||
                     info->DeinterlaceMode != cudaVideoDeinterlaceMode_Weave ||
                     gpu->capability != MEASURED_CAPABILITY,
    };
}

int64_t hws_cost_encoder(int64_t width, int64_t height, int b_frames)
{
    /* Room for four reference pictures, and for the B-frames that wait between them. */
    return 8 * HWS_MIB + HWS_MIN(width, MAX_SIDE) * HWS_MIN(height, MAX_SIDE) * 3 / 2 *
                             (4 + HWS_MIN(HWS_MAX(b_frames, 0), 16));
}
