#include <pthread.h>

#include "core/instance/context.h"
#include "core/instance/gate.h"
#include "plugin/cuda.h"
#include "plugin/hook.h"
#include "plugin/process.h"
#include "plugin/report.h"
#include "plugin/staging.h"

static int (*real_cuInit)(unsigned);
static int (*real_cuDeviceGet)(CUdevice *, int);
static int (*real_cuCtxCreate_v2)(CUcontext *, unsigned, CUdevice);
static int (*real_cuCtxPopCurrent_v2)(CUcontext *);
static int (*real_cuCtxDestroy_v2)(CUcontext);
static int (*real_cuDevicePrimaryCtxRetain)(CUcontext *, CUdevice);

static _Thread_local HwsOpening *opening;
/* The context that cuCtxCreate() left current on this thread, until FFmpeg pops it. */
static _Thread_local CUcontext left_current;

/* The process is one job: it is admitted once to each GPU, and device=auto chooses once. */
static struct {
    pthread_mutex_t lock;
    HwsClaim claim;
    int claim_device, chosen;
    uint64_t admitted; /* a bit for each GPU */
} job = { PTHREAD_MUTEX_INITIALIZER, .chosen = -1 };

void hws_cuda_set_opening(HwsOpening *device)
{
    opening = device;
}

static void get_options(HwsOptions *options)
{
    *options = hws_process()->options;
    if (opening)
        hws_options_merge(options, &opening->device.options);
}

static int to_result(int error)
{
    if (error >= 0)
        return CUDA_SUCCESS;
    if (error == -ENOMEM)
        return HWS_CUDA_OUT_OF_MEMORY;
    if (error == -ENODEV)
        return HWS_CUDA_INVALID_DEVICE;
    return error == -EINVAL ? HWS_CUDA_INVALID_VALUE : CUDA_ERROR_UNKNOWN;
}

static int admit_locked(HwsGpu *gpu, const HwsOptions *options, int index)
{
    bool any = !strcmp(options->device, "auto");
    bool insists = opening && !opening->admitted &&
                   hws_options_given(&opening->device.options, HWS_OPT_MIN_FREE);
    HwsOptions settled = *options;
    int ret;

    if (!any || job.chosen >= 0) {
        if (*options->device && !any)
            ret = hws_gpu_find(gpu, options->device, &hws_stderr);
        else
            ret = hws_gpu_get(gpu, any ? job.chosen : index, &hws_stderr);
        if (ret < 0 || (job.admitted >> gpu->device % 64 & 1 && !insists))
            return ret;
        index = gpu->device;
        *settled.device = '\0';
    }
    hws_claim_drop(&job.claim);
    if ((ret = hws_gate_admit(&job.claim, gpu, &settled, index, &hws_stderr)) < 0)
        return ret;
    job.admitted |= UINT64_C(1) << gpu->device % 64;
    job.claim_device = gpu->device;
    if (any)
        job.chosen = gpu->device;
    if (opening)
        opening->admitted = true;
    return 0;
}

static int admit(HwsGpu *gpu, const HwsOptions *options, int index)
{
    int ret;

    pthread_mutex_lock(&job.lock);
    ret = admit_locked(gpu, options, index);
    pthread_mutex_unlock(&job.lock);
    return ret;
}

static void settle(const HwsGpu *gpu, int64_t used)
{
    pthread_mutex_lock(&job.lock);
    if (job.claim_device == gpu->device) {
        hws_gate_settle(&job.claim, gpu, used);
        job.claim_device = -1;
    }
    pthread_mutex_unlock(&job.lock);
}

static int wrap_cuInit(unsigned flags)
{
    const HwsProcess *process = hws_process();
    int result = process->error < 0 ? HWS_CUDA_INVALID_VALUE : real_cuInit(flags);

    /* Again, so that the report comes before the driver's own exit handlers. */
    if (!result && process->reporting)
        hws_report_at_exit();
    return result;
}

/* Without the functions that we need of it, the driver is used as if we were not here. */
static bool driver_suffices(void)
{
    if (hws_driver_load(HWS_CUDA, NULL) >= 0)
        return true;
    hws_log(&hws_stderr, hws_process()->options.given ? HWS_WARNING : HWS_VERBOSE,
            "this driver is too old for hwslim: FFmpeg's contexts are left as they are");
    return false;
}

static int wrap_cuDeviceGet(CUdevice *device, int index)
{
    HwsOptions options;
    HwsGpu gpu;
    int ret;

    get_options(&options);
    /* The current context is on a GPU already. */
    if (!*options.device || (opening && opening->device.current_ctx > 0) || !driver_suffices())
        return real_cuDeviceGet(device, index);
    if ((ret = admit(&gpu, &options, index)) >= 0)
        *device = gpu.device;
    return to_result(ret);
}

static int wrap_cuCtxCreate_v2(CUcontext *handle, unsigned flags, CUdevice device)
{
    const HwsProcess *process = hws_process();
    HwsFootprint footprint;
    HwsContext *context;
    HwsOptions options;
    HwsGpu gpu;
    HwsRequest request = { &gpu, &options, HWS_CONTEXT_OWN, process->auto_stack, flags, false };
    int ret;

    if (!driver_suffices())
        return real_cuCtxCreate_v2(handle, flags, device);
    get_options(&options);
    request.measure = process->reporting || options.value[HWS_OPT_MIN_FREE] || *options.device;
    *options.device = '\0'; /* cuDeviceGet() has seen to it */
    if ((ret = admit(&gpu, &options, device)) < 0 ||
        (ret = hws_context_acquire(&context, &request, &hws_stderr)) < 0)
        return to_result(ret);
    /* As the driver does, for a shared context too. */
    if ((ret = hws_cuda_enter(hws_context_handle(context), &hws_stderr)) < 0) {
        hws_context_release(&context, NULL, &hws_stderr);
        return to_result(ret);
    }
    *handle = left_current = hws_context_handle(context);
    /* Another program may have page-locked frames, and count on their copies not to wait. */
    if (process->is_ffmpeg)
        hws_staging_join(*handle);
    if (opening)
        opening->has_context = true;
    hws_context_footprint(context, &footprint);
    settle(&gpu, footprint.size);
    hws_report_context_start(&footprint);
    return CUDA_SUCCESS;
}

static int wrap_cuCtxPopCurrent_v2(CUcontext *handle)
{
    left_current = NULL;
    return real_cuCtxPopCurrent_v2(handle);
}

static int wrap_cuCtxDestroy_v2(CUcontext handle)
{
    HwsContext *context = hws_context_find(handle);
    HwsFootprint last;
    int ret;

    if (!context)
        return real_cuCtxDestroy_v2(handle);
    /*
     * The driver pops a context that it destroys. But if this one is current for any other reason
     * than its creation, another sharer pushed it and will pop it: NVENC, say, as it drops the
     * last frame of a filter's device.
     */
    if (left_current == handle) {
        left_current = NULL;
        hws_cuda_leave(0, &hws_stderr);
    }
    hws_staging_leave(handle);
    if ((ret = hws_context_release(&context, &last, &hws_stderr)) == 0)
        hws_report_context_end(&last);
    return to_result(ret);
}

int hws_cuda_limit_borrowed(HwsContextKind kind, int device)
{
    const HwsProcess *process = hws_process();
    HwsFootprint footprint;
    HwsContext *context;
    HwsOptions options;
    HwsGpu gpu;
    HwsRequest request = { &gpu, &options, kind, 0, 0, false };
    int ret = 0;

    if (!driver_suffices())
        return 0;
    /* In any other program, the context may be PyTorch's, and -o was not meant for that. */
    if (process->is_ffmpeg)
        options = process->options;
    else
        hws_options_init(&options);
    if (opening) {
        hws_options_merge(&options, &opening->device.options);
        opening->has_context = true;
    }
    if (!(options.given & HWS_LIMIT_BITS)) {
        hws_log(&hws_stderr, HWS_VERBOSE, "the %s context keeps its limits: none was given for it",
                kind == HWS_CONTEXT_PRIMARY ? "primary" : "current");
        return 0;
    }
    if (kind == HWS_CONTEXT_PRIMARY)
        ret = hws_gpu_get(&gpu, device, &hws_stderr);
    if (ret < 0 || (ret = hws_context_acquire(&context, &request, &hws_stderr)) < 0 ||
        (ret = hws_context_release(&context, &footprint, &hws_stderr)) < 0)
        return ret;
    hws_report_context_start(&footprint);
    hws_report_context_end(&footprint);
    return 0;
}

static int wrap_cuDevicePrimaryCtxRetain(CUcontext *handle, CUdevice device)
{
    HwsOptions options;
    HwsGpu gpu;
    int ret;

    if (!driver_suffices())
        return real_cuDevicePrimaryCtxRetain(handle, device);
    get_options(&options);
    *options.device = '\0';
    if ((ret = admit(&gpu, &options, device)) < 0)
        return to_result(ret);
    if ((ret = real_cuDevicePrimaryCtxRetain(handle, device)))
        return ret;
    settle(&gpu, HWS_UNKNOWN);
    if ((ret = hws_cuda_limit_borrowed(HWS_CONTEXT_PRIMARY, device)) < 0)
        HWS_CU(&hws_stderr, cuDevicePrimaryCtxRelease, device);
    return to_result(ret);
}

const HwsHook hws_cuda_hooks[] = {
    HWS_HOOK(cuInit),
    HWS_HOOK(cuDeviceGet),
    HWS_HOOK(cuCtxCreate_v2),
    HWS_HOOK(cuCtxPopCurrent_v2),
    HWS_HOOK(cuCtxDestroy_v2),
    HWS_HOOK(cuDevicePrimaryCtxRetain),
    { NULL },
};
