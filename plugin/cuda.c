#include "plugin/cuda.h"
#include "core/instance/admission.h"
#include "core/instance/context_use.h"
#include "core/instance/failure.h"
#include "core/instance/memory.h"
#include "plugin/job.h"
#include "plugin/owner.h"
#include "plugin/signals.h"
#include "plugin/wrappers.h"

static _Thread_local HwsOpening *opening;

/* The context that cuCtxCreate() left current on this thread, until FFmpeg pops it. */
static _Thread_local CUcontext left_current;

/*
 * FFmpeg counts the GPUs in two places. NVENC then takes the first that will do, so the device
 * option may choose for it. libavutil then searches for a Vulkan device's GPU, and needs true
 * answers.
 */
static _Thread_local bool nvenc_expected, searching;

void hws_cuda_set_opening(HwsOpening *device)
{
    HwsInstance *job = hws_job()->instance;

    opening = device;
    if (!device || !job)
        return;
    hws_instance_amend(job, &device->device.options);
    if (!job->setup.is_command && device->device.options.value[HWS_OPT_MAX_MEMORY] &&
        hws_instance_notice(job, HWS_NOTICE_WHOLE_JOB))
        hws_log(&hws_stderr, HWS_WARNING,
                "max_memory on one of FFmpeg's own devices caps all of them together, for as long "
                "as the "
                "process runs. For a cap on each, make them with hwslim_device_create()");
}

void hws_cuda_expect_nvenc(bool expected)
{
    nvenc_expected = expected;
}

static void get_options(HwsOptions *options)
{
    *options = hws_job()->instance->setup.options;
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

static int admit(HwsSeat **seat, const HwsOptions *options, int index)
{
    /* A device that gives its own min_free waits for it even if the job has been admitted. */
    bool again = opening && !opening->admitted &&
                 hws_options_given(&opening->device.options, HWS_OPT_MIN_FREE);
    int ret = hws_instance_admit(hws_job()->instance, seat, options, index, again, &hws_stderr);

    hws_signals_unwatch();
    if (ret >= 0 && opening)
        opening->admitted = true;
    return ret;
}

static int wrap_cuInit(unsigned flags)
{
    static atomic_int last_result;
    HwsPluginJob *job = hws_job();
    HwsCapture capture;
    int result, error;

    searching = false;
    if (job->error < 0)
        return HWS_CUDA_INVALID_VALUE;
    if (job->instance->setup.is_command)
        hws_signals_watch_always();
    result = hws_driver.cuInit(flags);
    if (atomic_exchange(&last_result, result) != result && result) {
        error = hws_driver_explain_start(result, hws_capture_start(&capture, &hws_stderr));
        hws_failure_record(job->instance, HWS_FAILURE_OTHER, error, capture.cause);
    }
    /* Again, so that the report comes before the driver's own exit handlers. */
    hws_job_report_at_exit();
    return result;
}

static int wrap_cuDeviceGetCount(int *count)
{
    searching = !nvenc_expected;
    return hws_driver.cuDeviceGetCount(count);
}

static int wrap_cuDeviceGet(CUdevice *device, int index)
{
    HwsOptions options;
    HwsSeat *seat;
    int ret;

    get_options(&options);
    /* The GPU is settled for a library device, and for one that borrows the current context. */
    if (!*options.device || searching || hws_owner_binding() ||
        (opening && opening->device.current_ctx > 0))
        return hws_driver.cuDeviceGet(device, index);
    if ((ret = admit(&seat, &options, index)) >= 0)
        *device = seat->gpu.device;
    return to_result(ret);
}

static void warn_if_overruled(const HwsOptions *options, CUdevice device)
{
    HwsGpu named;

    if (*options->device && searching &&
        (!strcmp(options->device, "auto") || hws_gpu_find(&named, options->device, NULL) < 0 ||
         named.device != device) &&
        hws_instance_notice(hws_job()->instance, HWS_NOTICE_DERIVED))
        hws_log(
            &hws_stderr, HWS_WARNING,
            "device=%s cannot apply to a CUDA device that is derived from another: it is on that "
            "one's GPU, %d",
            options->device, device);
}

/* Admits the job to this GPU and gets a context on it. Clears the device option in options. */
static int acquire(HwsContext **context, HwsOptions *options, CUdevice device, HwsContextKind kind,
                   unsigned flags)
{
    HwsSeat *seat;
    int ret;

    warn_if_overruled(options, device);
    *options->device = '\0'; /* cuDeviceGet() has applied it */
    if ((ret = admit(&seat, options, device)) < 0)
        return ret;
    ret =
        hws_instance_acquire(hws_job()->instance, context, seat, options, kind, flags, &hws_stderr);
    hws_signals_unwatch();
    if (opening)
        opening->has_context = true;
    return ret;
}

static int wrap_cuCtxCreate(CUcontext *handle, unsigned flags, CUdevice device)
{
    HwsPluginJob *job = hws_job();
    HwsContext *context;
    HwsOptions options;
    int ret;

    get_options(&options);
    if ((ret = acquire(&context, &options, device, HWS_CONTEXT_OWN, flags)) < 0)
        return to_result(ret);
    /* The driver leaves a new context current, so a shared one has to be too. */
    if ((ret = hws_cuda_check(&hws_stderr, hws_owner_push(hws_context_handle(context), NULL),
                              "cuCtxPushCurrent")) < 0) {
        hws_instance_release(job->instance, &context, &hws_stderr);
        return to_result(ret);
    }
    *handle = left_current = hws_context_handle(context);
    /* Another program may have page-locked frames, and count on their copies not to wait. */
    if (job->instance->setup.is_command && !hws_back_end()->join_context)
        hws_staging_join(&job->staging, *handle);
    return CUDA_SUCCESS;
}

static int wrap_cuCtxPushCurrent(CUcontext handle)
{
    return hws_owner_push(handle, NULL);
}

static int wrap_cuCtxPopCurrent(CUcontext *handle)
{
    left_current = NULL;
    return hws_owner_pop(handle);
}

static int wrap_cuCtxDestroy(CUcontext handle)
{
    HwsPluginJob *job = hws_job();
    HwsContext *context = hws_instance_find_own(job->instance, handle);
    CUcontext popped;

    if (!context)
        return hws_driver.cuCtxDestroy(handle);
    /*
     * The driver pops a context that it destroys. But if this one is current for any other reason
     * than its creation, another sharer pushed it and will pop it: NVENC, say, as it drops the
     * last frame of a filter's device.
     */
    if (left_current == handle)
        hws_cuda_check(&hws_stderr, wrap_cuCtxPopCurrent(&popped), "cuCtxPopCurrent");
    hws_staging_leave(&job->staging, handle);
    return to_result(hws_instance_release(job->instance, &context, &hws_stderr));
}

/* The options for a borrowed context. Returns whether they have limits for it. */
static bool get_borrower_options(HwsOptions *options, HwsContextKind kind)
{
    const HwsSetup *setup = &hws_job()->instance->setup;

    *options = setup->options;
    /* In any other program, the context may be PyTorch's, and -o was not meant for that. */
    for (int id = 0; id < HWS_LIMIT_COUNT && !setup->is_command; id++) {
        options->value[id] = hws_option_table[id].initial;
        options->given &= ~(1U << id);
    }
    if (opening)
        hws_options_merge(options, &opening->device.options);
    if (!(options->given & HWS_LIMIT_BITS))
        hws_log(&hws_stderr, HWS_VERBOSE, "the %s context keeps its limits: none was given for it",
                kind == HWS_CONTEXT_PRIMARY ? "primary" : "current");
    return options->given & HWS_LIMIT_BITS;
}

int hws_cuda_limit_current(void)
{
    HwsOptions options;
    const HwsRequest request = { .options = &options, .kind = HWS_CONTEXT_CURRENT };
    HwsFootprint footprint;
    HwsContext *context;
    int ret;

    if (!hws_job()->instance || hws_driver_load(HWS_CUDA, NULL) < 0 ||
        !get_borrower_options(&options, request.kind))
        return 0;
    if ((ret = hws_context_acquire(&context, &request, &hws_stderr)) < 0 ||
        (ret = hws_context_release(&context, &footprint, &hws_stderr)) < 0)
        return ret;
    hws_describe_context_start(&footprint, &hws_stderr);
    hws_report_context(hws_job()->process.report, &footprint);
    hws_job()->process.had_context = true;
    return 0;
}

static int wrap_cuDevicePrimaryCtxRetain(CUcontext *handle, CUdevice device)
{
    HwsContext *context;
    HwsOptions options;
    int ret;

    get_borrower_options(&options, HWS_CONTEXT_PRIMARY);
    if ((ret = acquire(&context, &options, device, HWS_CONTEXT_PRIMARY, 0)) >= 0)
        *handle = hws_context_handle(context);
    return to_result(ret);
}

static int wrap_cuDevicePrimaryCtxRelease(CUdevice device)
{
    int ret = hws_instance_release_primary(hws_job()->instance, device, &hws_stderr);
    return ret == -ENOENT ? hws_driver.cuDevicePrimaryCtxRelease(device) : to_result(ret);
}

static int wrap_cuMemAlloc(CUdeviceptr *address, size_t size)
{
    return hws_memory_allocate(hws_owner(), address, size);
}

static int wrap_cuMemAllocPitch(CUdeviceptr *address, size_t *pitch, size_t width, size_t height,
                                unsigned element_size)
{
    return hws_memory_allocate_pitched(hws_owner(), address, pitch, width, height, element_size);
}

static int wrap_cuMemFree(CUdeviceptr address)
{
    return hws_memory_free(hws_owner(), address);
}

static int wrap_cuMemcpy2DAsync(const CUDA_MEMCPY2D *copy, CUstream stream)
{
    return hws_staging_copy(&hws_job()->staging, copy, stream);
}

static int wrap_cuLaunchKernel(CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                               unsigned block_x, unsigned block_y, unsigned block_z,
                               unsigned shared, CUstream stream, void **parameters, void **extra)
{
    /* The kernels that this thread has launched lately. Only a first launch can grow the stack. */
    static _Thread_local CUfunction known[16];
    static _Thread_local unsigned count;
    int result = hws_driver.cuLaunchKernel(kernel, grid_x, grid_y, grid_z, block_x, block_y,
                                           block_z, shared, stream, parameters, extra);

    for (int i = 0; i < HWS_COUNT(known); i++)
        if (known[i] == kernel)
            return result;
    if (result == HWS_CUDA_OUT_OF_MEMORY)
        hws_failure_log(
            hws_owner(), HWS_FAILURE_OUT_OF_MEMORY, HWS_KIND_CONTEXT,
            "the GPU is out of memory for the stack that a filter's kernel needs. Stop a "
            "job, or reserve it at the start with -o stack_size=driver");
    if (!result) {
        known[count++ % HWS_COUNT(known)] = kernel;
        hws_instance_recount_stack(hws_owner());
    }
    return result;
}

const HwsDriver hws_cuda_wrappers = {
    .cuInit = wrap_cuInit,
    .cuDeviceGetCount = wrap_cuDeviceGetCount,
    .cuDeviceGet = wrap_cuDeviceGet,
    .cuCtxCreate = wrap_cuCtxCreate,
    .cuCtxPushCurrent = wrap_cuCtxPushCurrent,
    .cuCtxPopCurrent = wrap_cuCtxPopCurrent,
    .cuCtxDestroy = wrap_cuCtxDestroy,
    .cuDevicePrimaryCtxRetain = wrap_cuDevicePrimaryCtxRetain,
    .cuDevicePrimaryCtxRelease = wrap_cuDevicePrimaryCtxRelease,
    .cuMemAlloc = wrap_cuMemAlloc,
    .cuMemAllocPitch = wrap_cuMemAllocPitch,
    .cuMemFree = wrap_cuMemFree,
    .cuMemcpy2DAsync = wrap_cuMemcpy2DAsync,
    .cuLaunchKernel = wrap_cuLaunchKernel,
};
