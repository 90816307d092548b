/*
 * A kernel for the examples, which turns a plane of bytes into its negative. It is loaded through
 * nv-codec-headers, so they build without the CUDA toolkit.
 */
#ifndef INVERT_H
#define INVERT_H

#include <ffnvcodec/dynlink_loader.h>
#include <hwslim/interop.h>

/* invert(uint8_t *pixels, int pitch, int width, int height), with a row of blocks for each row. */
static const char invert_ptx[] =
    ".version 6.0\n.target sm_50\n.address_size 64\n"
    ".visible .entry invert(.param .u64 pixels, .param .u32 pitch, .param .u32 width, .param .u32 "
    "height)\n"
    "{\n"
    "    .reg .pred outside; .reg .u32 x, y, a, b; .reg .u64 address;\n"
    "    mov.u32 x, %tid.x; mov.u32 a, %ctaid.x; mov.u32 b, %ntid.x; mad.lo.u32 x, a, b, x;\n"
    "    ld.param.u32 a, [width]; setp.ge.u32 outside, x, a; @outside ret;\n"
    "    mov.u32 y, %ctaid.y; ld.param.u32 a, [pitch]; ld.param.u64 address, [pixels];\n"
    "    mad.wide.u32 address, y, a, address; mad.wide.u32 address, x, 1, address;\n"
    "    ld.global.u8 a, [address]; xor.b32 a, a, 255; st.global.u8 [address], a;\n"
    "    ret;\n"
    "}\n";

typedef struct Inverter {
    CudaFunctions *cuda;
    CUmodule module;
    CUfunction kernel;
} Inverter;

/* The module goes when the device's context does. */
static inline int inverter_load(Inverter *inverter, const AVBufferRef *device)
{
    int ret = cuda_load_functions(&inverter->cuda, NULL) < 0 ? AVERROR_EXTERNAL
                                                             : hwslim_device_push(device);

    if (ret < 0)
        return ret;
    if (inverter->cuda->cuModuleLoadData(&inverter->module, invert_ptx) ||
        inverter->cuda->cuModuleGetFunction(&inverter->kernel, inverter->module, "invert"))
        ret = AVERROR_EXTERNAL;
    hwslim_device_pop(device);
    return ret;
}

/* Queues it for a CUDA frame's first plane. opaque is the Inverter, and the context is current. */
static inline int inverter_run(void *opaque, AVFrame *frame, CUstream stream)
{
    const Inverter *inverter = opaque;
    HwslimPlane planes[4];
    int ret = hwslim_interop_view(frame, planes), pitch = frame->linesize[0];
    void *parameters[] = { &planes[0].data, &pitch, &planes[0].width, &planes[0].height };

    if (ret < 0)
        return ret;
    return inverter->cuda->cuLaunchKernel(inverter->kernel, (planes[0].width + 255) / 256,
                                          planes[0].height, 1, 256, 1, 1, 0, stream, parameters,
                                          NULL)
               ? AVERROR_EXTERNAL
               : 0;
}

#endif
