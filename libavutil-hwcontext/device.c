/* An AVHWDeviceContext around one of core's instances. */
#include "libavutil-hwcontext/device.h"

#include <libavutil/mem.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/instance/mps.h"
#include "libavutil-hwcontext/standalone.h"

/* What a device owns. It hangs on user_opaque. */
typedef struct Device {
    HwsInstance *instance;
    HwsContext *context;
    CUstream stream;
    int decode_threads;
} Device;

static void free_own(Device *own, const HwsLog *log)
{
    if (own->stream) {
        bool entered = hws_cuda_enter(hws_context_handle(own->context), log) >= 0;
        HWS_CU(log, cuStreamDestroy, own->stream);
        if (entered)
            hws_cuda_leave(0, log);
    }
    hws_link()->close(&own->instance, &own->context, log);
    av_free(own);
}

static void free_device(AVHWDeviceContext *device)
{
    free_own(device->user_opaque, HWS_AV_LOG(NULL));
}

/* NULL if hwslim did not make the device. */
static const Device *own_part(const AVBufferRef *device)
{
    const AVHWDeviceContext *context = device ? (const AVHWDeviceContext *)device->data : NULL;
    return context && context->free == free_device ? context->user_opaque : NULL;
}

/* HWSLIM may hold options that only the plugin or the launcher can apply. */
static void warn_of_lost_options(const HwsOptions *inherited, const HwsLog *log)
{
    static atomic_flag told = ATOMIC_FLAG_INIT;
    const int64_t *value = inherited->value;
    bool alone = !hws_link_find();
    const struct {
        int id;
        bool lost;
    } options[] = {
        { HWS_OPT_DECODE_SURFACES, alone && value[HWS_OPT_DECODE_SURFACES] == HWS_SURFACES_GROW },
        { HWS_OPT_SERVER, alone && value[HWS_OPT_SERVER] },
        { HWS_OPT_CONNECTIONS,
          value[HWS_OPT_CONNECTIONS] != HWS_KEEP && !getenv("CUDA_DEVICE_MAX_CONNECTIONS") },
        { HWS_OPT_MPS, value[HWS_OPT_MPS] && !getenv(HWS_MPS_ENV_SHARE) },
        { HWS_OPT_SM_SHARE, !getenv(HWS_MPS_ENV_SHARE) },
    };

    if (!inherited->given || atomic_flag_test_and_set(&told))
        return;
    for (int i = 0; i < HWS_COUNT(options); i++)
        if (options[i].lost && hws_options_given(inherited, options[i].id))
            hws_log(log, HWS_WARNING,
                    "%s in " HWS_ENV_OPTIONS
                    " has no effect on the library alone. Run the program under hwslim",
                    hws_option_table[options[i].id].name);
}

static int resolve_options(HwsOptions *options, const HwsOptions *given, const HwsLog *log)
{
    HwsOptions inherited;
    int ret = hws_options_from_environment(&inherited, log);
    const HwsOptions *chooser = hws_options_given(given, HWS_OPT_CONTEXT) ? given : &inherited;

    warn_of_lost_options(&inherited, log);
    /* What was set for the whole process was not meant for somebody else's context. */
    if (chooser->value[HWS_OPT_CONTEXT] != HWS_CONTEXT_OWN)
        inherited.given &= ~HWS_LIMIT_BITS;
    if (chooser->value[HWS_OPT_CONTEXT] == HWS_CONTEXT_CURRENT)
        inherited.given &= ~(1U << HWS_OPT_DEVICE);
    hws_options_init(options);
    hws_options_merge(options, &inherited);
    hws_options_merge(options, given);
    return ret;
}

static int refuse_cap(const HwsLog *log)
{
    return hws_fail(
        log, AVERROR(ENOSYS),
        "max_memory needs hwslim's plugin, which counts what FFmpeg allocates. Link with "
        "`pkg-config --libs hwslim-plugin hwslim` ahead of FFmpeg's libraries, or run the "
        "program under hwslim of the same release");
}

static int open_own(Device *own, HwsOptions *options, const HwsLog *log)
{
    int64_t threads = options->value[HWS_OPT_DECODE_THREADS];
    int ret;

    own->decode_threads = threads == HWS_KEEP ? 0 : (int)HWS_MAX(threads, 1);
    if (!hws_link_find() && options->value[HWS_OPT_MAX_MEMORY])
        return refuse_cap(log);
    if ((ret = hws_link()->open(&own->instance, &own->context, options, *HWS_AV_LOG(NULL), log)) <
        0)
        return ret;
    /* The plugin may have done all that with its own table. */
    if ((ret = hws_driver_load(HWS_CUDA, log)) < 0)
        return ret;
    /*
     * Such streams do not wait for each other, but do keep order with the NULL stream, on which
     * FFmpeg's cuvid decoders and most borrowed contexts' owners work.
     */
    if ((ret = hws_cuda_enter(hws_context_handle(own->context), log)) < 0)
        return ret;
    return hws_cuda_leave(HWS_CU(log, cuStreamCreate, &own->stream, 0), log);
}

#ifdef AV_CUDA_USE_CURRENT_CONTEXT
/* This way libavutil learns which GPU it is, which it needs to derive a Vulkan device. */
static int wrap_context(AVBufferRef **device, const HwsContext *context, const HwsLog *log)
{
    char name[16];
    int ret = hws_cuda_enter(hws_context_handle(context), log);

    if (ret < 0)
        return ret;
    snprintf(name, sizeof(name), "%d", hws_context_gpu(context)->device);
    ret = av_hwdevice_ctx_create(device, AV_HWDEVICE_TYPE_CUDA, name, NULL,
                                 AV_CUDA_USE_CURRENT_CONTEXT);
    return hws_cuda_leave(ret, log);
}
#else
static int wrap_context(AVBufferRef **device, const HwsContext *context, const HwsLog *log)
{
    AVCUDADeviceContext *cuda;

    if (!(*device = av_hwdevice_ctx_alloc(AV_HWDEVICE_TYPE_CUDA)))
        return hws_fail(log, AVERROR(ENOSYS), "this FFmpeg was built without CUDA");
    cuda = ((AVHWDeviceContext *)(*device)->data)->hwctx;
    cuda->cuda_ctx = hws_context_handle(context);
    return av_hwdevice_ctx_init(*device);
}
#endif

/* Has libavutil make the device, in such a way that the plugin can tell its calls from others'. */
static int wrap_and_bind(AVBufferRef **device, const Device *own, bool capped, const HwsLog *log)
{
    bool seen;
    int ret;

    hws_link()->bind(own->instance, own->stream);
    ret = wrap_context(device, own->context, log);
    seen = hws_link()->unbind(own->instance);
    return ret >= 0 && capped && !seen ? refuse_cap(log) : ret;
}

int hws_device_open(AVBufferRef **device, const HwsOptions *given, const HwsLog *log)
{
    Device *own = av_mallocz(sizeof(*own));
    AVHWDeviceContext *context;
    HwsOptions options;
    int ret;

    *device = NULL;
    if (!own)
        return AVERROR(ENOMEM);
    if ((ret = resolve_options(&options, given, log)) < 0 ||
        (ret = open_own(own, &options, log)) < 0 ||
        (ret = wrap_and_bind(device, own, options.value[HWS_OPT_MAX_MEMORY], log)) < 0) {
        av_buffer_unref(device);
        free_own(own, log);
        return hws_to_averror(ret);
    }
    context = (AVHWDeviceContext *)(*device)->data;
    ((AVCUDADeviceContext *)context->hwctx)->stream = own->stream;
    context->user_opaque = own;
    context->free = free_device;
    return 0;
}

int hws_device_allocate(const AVBufferRef *device, CUdeviceptr *address, size_t size,
                        const HwsLog *log)
{
    const Device *own = own_part(device);

    return hws_cuda_check(log,
                          own ? hws_link()->allocate(own->instance, address, size)
                              : hws_driver.cuMemAlloc(address, size),
                          "cuMemAlloc");
}

int hws_device_free(const AVBufferRef *device, CUdeviceptr address, const HwsLog *log)
{
    const Device *own = own_part(device);

    return hws_cuda_check(
        log, own ? hws_link()->free(own->instance, address) : hws_driver.cuMemFree(address),
        "cuMemFree");
}

int hwslim_device_unref(AVBufferRef **device)
{
    int others = *device ? av_buffer_get_ref_count(*device) - 1 : 0;

    if (others)
        hws_log(HWS_AV_LOG(NULL), HWS_VERBOSE,
                "the device stays: frames, pools or codecs still hold %d references", others);
    av_buffer_unref(device);
    return others;
}

int hwslim_device_footprint(const AVBufferRef *device, HwslimFootprint *footprint)
{
    const Device *own = own_part(device);
    HwsFootprint context;
    size_t free, total;

    if (!own)
        return hws_fail(HWS_AV_LOG(NULL), AVERROR(EINVAL), "hwslim did not make that device");
    hws_link()->footprint(own->context, &context);
    *footprint = (HwslimFootprint){
        .gpu = context.gpu.device,
        .devices = context.users,
        .borrowed = context.kind != HWS_CONTEXT_OWN,
        .stack_size = context.current[HWS_OPT_STACK_SIZE],
        .printf_fifo_size = context.current[HWS_OPT_PRINTF_FIFO_SIZE],
        .malloc_heap_size = context.current[HWS_OPT_MALLOC_HEAP_SIZE],
        .context_size = context.size,
        .saved = context.stack_saved,
        .gpu_free = HWSLIM_UNKNOWN,
        .gpu_total = HWSLIM_UNKNOWN,
    };
    if (hws_cuda_enter(hws_context_handle(own->context), NULL) >= 0) {
        if (!hws_driver.cuMemGetInfo(&free, &total)) {
            footprint->gpu_free = (int64_t)free;
            footprint->gpu_total = (int64_t)total;
        }
        hws_cuda_leave(0, NULL);
    }
    return 0;
}

int hwslim_device_usage(const AVBufferRef *device, HwslimUsage *usage)
{
    const Device *own = own_part(device);
    HwslimUsagePart *parts[HWS_KIND_COUNT] = { &usage->context, &usage->decoders, &usage->frames,
                                               &usage->encoders };
    HwsUsage account;

    if (!own)
        return hws_fail(HWS_AV_LOG(NULL), AVERROR(EINVAL), "hwslim did not make that device");
    account = hws_link()->summary(own->instance).usage;
    *usage = (HwslimUsage){ account.current, account.peak, account.limit,
                            .estimated = account.estimated != 0 };
    for (int kind = 0; kind < HWS_KIND_COUNT; kind++)
        *parts[kind] = (HwslimUsagePart){ account.kinds[kind].current, account.kinds[kind].peak,
                                          (int)(account.estimated >> kind & 1) };
    return 0;
}

int hwslim_device_decode_threads(const AVBufferRef *device)
{
    const Device *own = own_part(device);
    return own ? own->decode_threads : 1;
}

int hwslim_device_push(const AVBufferRef *device)
{
    const HwsLog *log = HWS_AV_LOG(NULL);
    const AVCUDADeviceContext *cuda = hws_cuda_device(device, log);
    const Device *own = own_part(device);

    if (!cuda)
        return AVERROR(EINVAL);
    return hws_to_averror(hws_cuda_check(
        log, hws_link()->push(cuda->cuda_ctx, own ? own->instance : NULL), "cuCtxPushCurrent"));
}

int hwslim_device_pop(const AVBufferRef *device)
{
    const HwsLog *log = HWS_AV_LOG(NULL);
    CUcontext popped;

    if (!hws_cuda_device(device, log))
        return AVERROR(EINVAL);
    return hws_to_averror(hws_cuda_check(log, hws_link()->pop(&popped), "cuCtxPopCurrent"));
}

struct CUstream_st *hwslim_device_stream(const AVBufferRef *device)
{
    const AVCUDADeviceContext *cuda = hws_cuda_device(device, HWS_AV_LOG(NULL));
    return cuda ? cuda->stream : NULL;
}
