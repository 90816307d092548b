#include "plugin/loader.h"

/*
 * The telltale names, which every release of nv-codec-headers asks for in this order, though maybe
 * with others in between. Each list is long enough that other code is unlikely to match it.
 */
static const char *const telltales[HWS_LIBRARY_COUNT][10] = {
    [HWS_CUDA] = { "cuInit", "cuDeviceGetCount", "cuDeviceGet", "cuDeviceGetAttribute",
                   "cuDeviceGetName", "cuDeviceComputeCapability", "cuCtxCreate_v2" },
    [HWS_NVDEC] = { "cuvidGetDecoderCaps", "cuvidCreateDecoder", "cuvidDestroyDecoder",
                    "cuvidDecodePicture", "cuvidGetDecodeStatus", "cuvidReconfigureDecoder",
                    "cuvidMapVideoFrame64", "cuvidUnmapVideoFrame64", "cuvidCtxLockCreate" },
    [HWS_NVENC] = { "NvEncodeAPICreateInstance", "NvEncodeAPIGetMaxSupportedVersion" },
};

static int step_of(HwsLibrary library, const char *name)
{
    for (int step = 0; telltales[library][step]; step++)
        if (!strcmp(name, telltales[library][step]))
            return step;
    return -1;
}

static bool is_complete(const HwsRun *run)
{
    return run->steps && !telltales[run->library][run->steps];
}

static bool begin(HwsRun *run, void *handle, const char *name)
{
    /* NVENC's two names say little by themselves, but FFmpeg loads CUDA just before them. */
    bool after_cuda = is_complete(run) && run->library == HWS_CUDA;

    for (HwsLibrary library = 0; library < HWS_LIBRARY_COUNT; library++) {
        if (!strcmp(name, telltales[library][0]) && (library != HWS_NVENC || after_cuda)) {
            *run = (HwsRun){ handle, library };
            return true;
        }
    }
    return false;
}

HwsVerdict hws_run_next(HwsRun *run, void *handle, const char *name, bool *first)
{
    const HwsCall *call = hws_call_find(name);
    int step;

    if (!(*first = begin(run, handle, name)) && !run->steps)
        return HWS_NOT_LOADER;
    step = step_of(run->library, name);
    if (handle != run->handle || (step >= 0 && step != run->steps) ||
        (call && (call->library != run->library || run->seen[call - hws_calls]))) {
        *run = (HwsRun){ 0 };
        return HWS_NOT_LOADER;
    }
    if (call)
        run->seen[call - hws_calls] = true;
    run->steps += step >= 0;
    return is_complete(run) ? HWS_LOADER : HWS_MAYBE_LOADER;
}
