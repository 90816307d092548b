/*
 * Output surfaces on demand. FFmpeg 5.1, and later releases with unsafe_output, ask for as many as
 * there are decode surfaces, and seldom use more than two. The driver cannot add any later, so the
 * decoder gets one, and each picture is copied from it into a buffer that is made when first
 * needed.
 */
#ifndef PLUGIN_OUTPUTS_H
#define PLUGIN_OUTPUTS_H

#include "core/driver/driver.h"

#include <ffnvcodec/dynlink_nvcuvid.h>

#define HWS_MAX_OUTPUTS 64

/* Empty when zeroed. Not thread-safe. */
typedef struct HwsOutputs {
    int asked; /* 0 if the driver's own surfaces are handed out */
    int count;
    struct {
        CUdeviceptr address;
        size_t size;
        bool busy;
    } buffers[HWS_MAX_OUTPUTS];
} HwsOutputs;

/* How many rows of one pitch a mapped picture has, or 0 for a format whose layout is not known. */
size_t hws_outputs_rows(cudaVideoSurfaceFormat format, size_t height);

/* Queue a copy of a mapped picture, and give its address in *pixels. Returns a CUresult. */
int hws_outputs_copy(HwsOutputs *outputs, CUdeviceptr *pixels, size_t size, CUstream stream);

/* Take back what hws_outputs_copy() gave. Returns a CUresult. */
int hws_outputs_return(HwsOutputs *outputs, CUdeviceptr pixels);

void hws_outputs_free(HwsOutputs *outputs);

#endif
