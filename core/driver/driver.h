/* The CUDA driver, loaded at run time and never unloaded. */
#ifndef CORE_DRIVER_H
#define CORE_DRIVER_H

#include <errno.h>
#include <ffnvcodec/dynlink_cuda.h>

#include "core/base/log.h"

/* A driver library is missing, or does not work. */
#define HWS_ERROR_NO_DRIVER (-ELIBACC)

/* NVIDIA documents growing decoders from Video Codec SDK 13.0 on: driver 570, CUDA 12.8. */
#define HWS_FIRST_GROWING_DRIVER 12080

/* Values from the CUDA driver API that nv-codec-headers leaves out. */
enum {
    HWS_CUDA_INVALID_VALUE = 1,
    HWS_CUDA_OUT_OF_MEMORY = 2,
    HWS_CUDA_NO_DEVICE = 100,
    HWS_CUDA_INVALID_DEVICE = 101,
    HWS_CUDA_MPS_FIRST_ERROR = 805,
    HWS_CUDA_MPS_LAST_ERROR = 810,
    HWS_ATTRIBUTE_THREADS_PER_MULTIPROCESSOR = 39,
};

/* The most decode surfaces that NVDEC allows. */
#define HWS_MAX_SURFACES 32

/* The driver rounds a large allocation up to a multiple of this. */
#define HWS_GRANULE (2 * HWS_MIB)

/* Name, suffix of the symbol, parameters. Every driver since CUDA 10 has them all. */
#define HWS_CUDA_FUNCTIONS(X)                                                                      \
    X(cuInit, "", (unsigned))                                                                      \
    X(cuDriverGetVersion, "", (int *))                                                             \
    X(cuGetErrorName, "", (int, const char **))                                                    \
    X(cuDeviceGetCount, "", (int *))                                                               \
    X(cuDeviceGet, "", (CUdevice *, int))                                                          \
    X(cuDeviceGetName, "", (char *, int, CUdevice))                                                \
    X(cuDeviceGetUuid, "", (CUuuid *, CUdevice))                                                   \
    X(cuDeviceGetAttribute, "", (int *, int, CUdevice))                                            \
    X(cuDevicePrimaryCtxRetain, "", (CUcontext *, CUdevice))                                       \
    X(cuDevicePrimaryCtxRelease, "", (CUdevice))                                                   \
    X(cuCtxCreate, "_v2", (CUcontext *, unsigned, CUdevice))                                       \
    X(cuCtxDestroy, "_v2", (CUcontext))                                                            \
    X(cuCtxPushCurrent, "_v2", (CUcontext))                                                        \
    X(cuCtxPopCurrent, "_v2", (CUcontext *))                                                       \
    X(cuCtxGetCurrent, "", (CUcontext *))                                                          \
    X(cuCtxGetDevice, "", (CUdevice *))                                                            \
    X(cuCtxGetLimit, "", (size_t *, int))                                                          \
    X(cuCtxSetLimit, "", (int, size_t))                                                            \
    X(cuMemGetInfo, "_v2", (size_t *, size_t *))                                                   \
    X(cuMemAlloc, "_v2", (CUdeviceptr *, size_t))                                                  \
    X(cuMemFree, "_v2", (CUdeviceptr))                                                             \
    X(cuMemHostAlloc, "", (void **, size_t, unsigned))                                             \
    X(cuMemFreeHost, "", (void *))                                                                 \
    X(cuMemcpy2DAsync, "_v2", (const CUDA_MEMCPY2D *, CUstream))                                   \
    X(cuMemcpyAsync, "", (CUdeviceptr, CUdeviceptr, size_t, CUstream))                             \
    X(cuPointerGetAttributes, "", (unsigned, int *, void **, CUdeviceptr))                         \
    X(cuArray3DGetDescriptor, "_v2", (CUDA_ARRAY3D_DESCRIPTOR *, CUarray))                         \
    X(cuStreamCreate, "", (CUstream *, unsigned))                                                  \
    X(cuStreamDestroy, "_v2", (CUstream))                                                          \
    X(cuStreamQuery, "", (CUstream))                                                               \
    X(cuStreamSynchronize, "", (CUstream))                                                         \
    X(cuStreamWaitEvent, "", (CUstream, CUevent, unsigned))                                        \
    X(cuEventCreate, "", (CUevent *, unsigned))                                                    \
    X(cuEventDestroy, "_v2", (CUevent))                                                            \
    X(cuEventRecord, "", (CUevent, CUstream))                                                      \
    X(cuEventQuery, "", (CUevent))                                                                 \
    X(cuEventSynchronize, "", (CUevent))                                                           \
    X(cuEventElapsedTime, "", (float *, CUevent, CUevent))                                         \
    X(cuModuleLoadData, "", (CUmodule *, const void *))                                            \
    X(cuModuleUnload, "", (CUmodule))                                                              \
    X(cuModuleGetFunction, "", (CUfunction *, CUmodule, const char *))                             \
    X(cuLaunchKernel, "",                                                                          \
      (CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream, \
       void **, void **))

typedef struct HwsCuda {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are parts of a declaration */
#define HWS_MEMBER(name, suffix, parameters) int(*name) parameters;
    HWS_CUDA_FUNCTIONS(HWS_MEMBER)
#undef HWS_MEMBER
} HwsCuda;

/* Usable once hws_driver_load() has succeeded. */
extern HwsCuda hws_cuda;

/* Load libcuda without starting it. Thread-safe. Returns 0 or HWS_ERROR_NO_DRIVER. */
int hws_driver_load(const HwsLog *log);

/* Load and start it. Returns 0, HWS_ERROR_NO_DRIVER, or -ENODEV if it sees no GPU. */
int hws_driver_init(const HwsLog *log);

const char *hws_cuda_error_name(int result);

/* Turn a CUresult into 0, -ENOMEM or -EIO, and log a failure. */
int hws_cuda_check(const HwsLog *log, int result, const char *call);

#define HWS_CU(log, function, ...) hws_cuda_check(log, hws_cuda.function(__VA_ARGS__), #function)

static inline int hws_cuda_enter(CUcontext context, const HwsLog *log)
{
    return HWS_CU(log, cuCtxPushCurrent, context);
}

/* Undo hws_cuda_enter(). Returns ret if that is an error, so that the first error wins. */
static inline int hws_cuda_leave(int ret, const HwsLog *log)
{
    CUcontext popped;
    int err = HWS_CU(log, cuCtxPopCurrent, &popped);
    return ret < 0 || err >= 0 ? ret : err;
}

#endif
