/*
 * Output copies. FFmpeg 5.1, and later releases with unsafe_output, ask for as many output surfaces
 * as decode surfaces, and seldom use more than two. The driver cannot add any later, so the decoder
 * gets one, and each picture is copied from it into a buffer that is allocated when first needed.
 */
#ifndef CORE_NVDEC_OUTPUTS_H
#define CORE_NVDEC_OUTPUTS_H

#include "core/nvdec/growth.h"

#define HWS_MAX_OUTPUTS 64

/* Not thread-safe. Functions that return int return a CUresult. */
typedef struct HwsOutputs {
    const HwsGrowth *growth; /* for the decoder, its instance and its size */
    cudaVideoSurfaceFormat format;
    int asked, count;
    int64_t cost; /* of one buffer */
    int64_t promised;
    struct {
        CUdeviceptr address;
        size_t size;
        bool busy;
    } buffers[HWS_MAX_OUTPUTS];
} HwsOutputs;

/* Whether copies would take less memory than the output surfaces that info asks for. */
bool hws_outputs_worthwhile(const CUVIDDECODECREATEINFO *info);

void hws_outputs_start(HwsOutputs *outputs, const HwsGrowth *growth,
                       const CUVIDDECODECREATEINFO *info, int64_t cost);

/*
 * In place of cuvidMapVideoFrame64(); it may also return HWS_GROWTH_CAPPED. The copy is queued on
 * the output stream. The caller has entered the decoder.
 */
int hws_outputs_map(HwsOutputs *outputs, int surface, CUdeviceptr *pixels, unsigned *pitch,
                    CUVIDPROCPARAMS *params);

int hws_outputs_unmap(HwsOutputs *outputs, CUdeviceptr pixels);

/* Free the buffers. The decoder's context must be current. */
void hws_outputs_end(HwsOutputs *outputs);

#endif
