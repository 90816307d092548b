/*
 * Every driver call that hwslim makes, wraps or forwards. The table of function pointers, its
 * loading and the plugin's hooks are all generated from these lists.
 *
 * An entry is X(name, suffix of the exported symbol, need, parameters). All return a CUresult or an
 * NVENCSTATUS. A library that lacks a REQUIRED call is not used; an OPTIONAL call may be NULL.
 */
#ifndef CORE_DRIVER_CALLS_H
#define CORE_DRIVER_CALLS_H

#include <ffnvcodec/dynlink_cuda.h>
#include <stdint.h>

#include <ffnvcodec/dynlink_nvcuvid.h>

/* clang-format off */

/* libcuda. Every driver since CUDA 10 has the required ones. */
#define HWS_CUDA_CALLS(X)                                                                          \
    X(cuInit, "", REQUIRED, (unsigned))                                                            \
    X(cuDriverGetVersion, "", REQUIRED, (int *))                                                   \
    X(cuGetErrorName, "", REQUIRED, (int, const char **))                                          \
    X(cuGetErrorString, "", OPTIONAL, (int, const char **))                                        \
    X(cuDeviceGetCount, "", REQUIRED, (int *))                                                     \
    X(cuDeviceGet, "", REQUIRED, (CUdevice *, int))                                                \
    X(cuDeviceGetName, "", REQUIRED, (char *, int, CUdevice))                                      \
    X(cuDeviceGetUuid, "", REQUIRED, (CUuuid *, CUdevice))                                         \
    X(cuDeviceGetUuid_v2, "", OPTIONAL, (CUuuid *, CUdevice))                                      \
    X(cuDeviceGetAttribute, "", REQUIRED, (int *, int, CUdevice))                                  \
    X(cuDeviceComputeCapability, "", OPTIONAL, (int *, int *, CUdevice))                           \
    X(cuDevicePrimaryCtxRetain, "", REQUIRED, (CUcontext *, CUdevice))                             \
    X(cuDevicePrimaryCtxRelease, "", REQUIRED, (CUdevice))                                         \
    X(cuDevicePrimaryCtxGetState, "", OPTIONAL, (CUdevice, unsigned *, int *))                     \
    X(cuDevicePrimaryCtxSetFlags, "", OPTIONAL, (CUdevice, unsigned))                              \
    X(cuCtxCreate, "_v2", REQUIRED, (CUcontext *, unsigned, CUdevice))                             \
    X(cuCtxDestroy, "_v2", REQUIRED, (CUcontext))                                                  \
    X(cuCtxPushCurrent, "_v2", REQUIRED, (CUcontext))                                              \
    X(cuCtxPopCurrent, "_v2", REQUIRED, (CUcontext *))                                             \
    X(cuCtxGetCurrent, "", REQUIRED, (CUcontext *))                                                \
    X(cuCtxGetDevice, "", REQUIRED, (CUdevice *))                                                  \
    X(cuCtxGetLimit, "", REQUIRED, (size_t *, int))                                                \
    X(cuCtxSetLimit, "", REQUIRED, (int, size_t))                                                  \
    X(cuMemGetInfo, "_v2", REQUIRED, (size_t *, size_t *))                                         \
    X(cuMemAlloc, "_v2", REQUIRED, (CUdeviceptr *, size_t))                                        \
    X(cuMemAllocPitch, "_v2", OPTIONAL, (CUdeviceptr *, size_t *, size_t, size_t, unsigned))       \
    X(cuMemFree, "_v2", REQUIRED, (CUdeviceptr))                                                   \
    X(cuMemHostAlloc, "", REQUIRED, (void **, size_t, unsigned))                                   \
    X(cuMemFreeHost, "", REQUIRED, (void *))                                                       \
    X(cuMemHostRegister, "_v2", OPTIONAL, (void *, size_t, unsigned))                              \
    X(cuMemHostUnregister, "", OPTIONAL, (void *))                                                 \
    X(cuMemsetD8Async, "", OPTIONAL, (CUdeviceptr, unsigned char, size_t, CUstream))               \
    X(cuMemcpy2DAsync, "_v2", REQUIRED, (const CUDA_MEMCPY2D *, CUstream))                         \
    X(cuMemcpyAsync, "", REQUIRED, (CUdeviceptr, CUdeviceptr, size_t, CUstream))                   \
    X(cuMemcpyHtoD, "_v2", OPTIONAL, (CUdeviceptr, const void *, size_t))                          \
    X(cuMemcpyHtoDAsync, "_v2", OPTIONAL, (CUdeviceptr, const void *, size_t, CUstream))           \
    X(cuMemcpyDtoH, "_v2", OPTIONAL, (void *, CUdeviceptr, size_t))                                \
    X(cuMemcpyDtoHAsync, "_v2", OPTIONAL, (void *, CUdeviceptr, size_t, CUstream))                 \
    X(cuMemcpy2D, "_v2", OPTIONAL, (const CUDA_MEMCPY2D *))                                        \
    X(cuPointerGetAttributes, "", REQUIRED, (unsigned, int *, void **, CUdeviceptr))               \
    X(cuArray3DGetDescriptor, "_v2", REQUIRED, (CUDA_ARRAY3D_DESCRIPTOR *, CUarray))               \
    X(cuStreamCreate, "", REQUIRED, (CUstream *, unsigned))                                        \
    X(cuStreamDestroy, "_v2", REQUIRED, (CUstream))                                                \
    X(cuStreamQuery, "", REQUIRED, (CUstream))                                                     \
    X(cuStreamSynchronize, "", REQUIRED, (CUstream))                                               \
    X(cuStreamWaitEvent, "", REQUIRED, (CUstream, CUevent, unsigned))                              \
    X(cuEventCreate, "", REQUIRED, (CUevent *, unsigned))                                          \
    X(cuEventDestroy, "_v2", REQUIRED, (CUevent))                                                  \
    X(cuEventRecord, "", REQUIRED, (CUevent, CUstream))                                            \
    X(cuEventQuery, "", REQUIRED, (CUevent))                                                       \
    X(cuEventSynchronize, "", REQUIRED, (CUevent))                                                 \
    X(cuEventElapsedTime, "", REQUIRED, (float *, CUevent, CUevent))                               \
    X(cuModuleLoadData, "", REQUIRED, (CUmodule *, const void *))                                  \
    X(cuModuleUnload, "", REQUIRED, (CUmodule))                                                    \
    X(cuModuleGetFunction, "", REQUIRED, (CUfunction *, CUmodule, const char *))                   \
    X(cuLinkCreate, "", OPTIONAL, (unsigned, CUjit_option *, void **, CUlinkState *))              \
    X(cuLinkAddData, "", OPTIONAL,                                                                 \
      (CUlinkState, int, void *, size_t, const char *, unsigned, CUjit_option *, void **))         \
    X(cuLinkComplete, "", OPTIONAL, (CUlinkState, void **, size_t *))                              \
    X(cuLinkDestroy, "", OPTIONAL, (CUlinkState))                                                  \
    X(cuTexObjectCreate, "", OPTIONAL,                                                             \
      (CUtexObject *, const CUDA_RESOURCE_DESC *, const CUDA_TEXTURE_DESC *, const void *))        \
    X(cuTexObjectDestroy, "", OPTIONAL, (CUtexObject))                                             \
    X(cuLaunchKernel, "", REQUIRED,                                                                \
      (CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream, \
       void **, void **))

/* libnvcuvid */
#define HWS_NVDEC_CALLS(X)                                                                         \
    X(cuvidGetDecoderCaps, "", OPTIONAL, (CUVIDDECODECAPS *))                                      \
    X(cuvidCreateDecoder, "", REQUIRED, (CUvideodecoder *, CUVIDDECODECREATEINFO *))               \
    X(cuvidDestroyDecoder, "", REQUIRED, (CUvideodecoder))                                         \
    X(cuvidReconfigureDecoder, "", OPTIONAL, (CUvideodecoder, CUVIDRECONFIGUREDECODERINFO *))      \
    X(cuvidDecodePicture, "", REQUIRED, (CUvideodecoder, CUVIDPICPARAMS *))                        \
    X(cuvidMapVideoFrame64, "", REQUIRED,                                                          \
      (CUvideodecoder, int, CUdeviceptr *, unsigned *, CUVIDPROCPARAMS *))                         \
    X(cuvidUnmapVideoFrame64, "", REQUIRED, (CUvideodecoder, CUdeviceptr))                         \
    X(cuvidCreateVideoParser, "", REQUIRED, (CUvideoparser *, CUVIDPARSERPARAMS *))                \
    X(cuvidParseVideoData, "", REQUIRED, (CUvideoparser, CUVIDSOURCEDATAPACKET *))                 \
    X(cuvidDestroyVideoParser, "", REQUIRED, (CUvideoparser))

/*
 * libnvidia-encode. The second call fills in an NV_ENCODE_API_FUNCTION_LIST with the functions of a
 * session. They belong to the API version that the caller names in the list, so a layer or a back
 * end takes part by changing the list's entries.
 */
#define HWS_NVENC_CALLS(X)                                                                         \
    X(NvEncodeAPIGetMaxSupportedVersion, "", OPTIONAL, (uint32_t *))                               \
    X(NvEncodeAPICreateInstance, "", REQUIRED, (void *))

/* clang-format on */

#define HWS_DRIVER_CALLS(X) HWS_CUDA_CALLS(X) HWS_NVDEC_CALLS(X) HWS_NVENC_CALLS(X)

typedef struct HwsDriver {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are parts of a declaration */
#define HWS_MEMBER(name, suffix, need, parameters) int(*name) parameters;
    HWS_DRIVER_CALLS(HWS_MEMBER)
#undef HWS_MEMBER
} HwsDriver;

#endif
