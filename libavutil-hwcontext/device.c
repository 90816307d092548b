/* An AVHWDeviceContext around one of core's contexts. */
#include "libavutil-hwcontext/device.h"

#include <libavutil/mem.h>
#include <stdio.h>
#include <strings.h>

#include "core/instance/context.h"
#include "core/instance/gate.h"
#include "core/options/device_string.h"

/* What a device owns. It hangs on user_opaque. */
typedef struct Instance {
    HwsContext *context;
    CUstream stream;
    HwsClaim claim;
    int decode_threads;
} Instance;

static void free_instance(Instance *instance, const HwsLog *log)
{
    if (instance->stream) {
        bool entered = hws_cuda_enter(hws_context_handle(instance->context), log) >= 0;
        HWS_CU(log, cuStreamDestroy, instance->stream);
        if (entered)
            hws_cuda_leave(0, log);
    }
    hws_context_release(&instance->context, NULL, log);
    hws_claim_drop(&instance->claim);
    av_free(instance);
}

static void free_device(AVHWDeviceContext *device)
{
    free_instance(device->user_opaque, HWS_AV_LOG(NULL));
}

static const Instance *instance_of(const AVBufferRef *device)
{
    const AVHWDeviceContext *context = device ? (const AVHWDeviceContext *)device->data : NULL;
    return context && context->free == free_device ? context->user_opaque : NULL;
}

static int resolve_options(HwsOptions *options, const HwsOptions *given, const HwsLog *log)
{
    HwsOptions inherited;
    int ret = hws_options_from_environment(&inherited, log);
    const HwsOptions *chooser = hws_options_given(given, HWS_OPT_CONTEXT) ? given : &inherited;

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

/* The current context settles which GPU it is, so a device option can only agree with it. */
static int pin_to_current(HwsOptions *options, const HwsLog *log)
{
    CUcontext current = NULL;
    CUdevice device;
    HwsGpu named;
    int ret = HWS_CU(log, cuCtxGetCurrent, &current);

    if (ret >= 0 && !current)
        return hws_fail(log, -EINVAL, "context=current, but this thread has no current context");
    if (ret < 0 || (ret = HWS_CU(log, cuCtxGetDevice, &device)) < 0)
        return ret;
    if (*options->device && strcmp(options->device, "auto") != 0) {
        if ((ret = hws_gpu_find(&named, options->device, log)) < 0)
            return ret;
        if (named.device != device)
            return hws_fail(log, -EINVAL, "the current context is on GPU %d, not on GPU %d", device,
                            named.device);
    }
    snprintf(options->device, sizeof(options->device), "%d", device);
    return 0;
}

static int open_instance(Instance *instance, HwsOptions *options, const HwsLog *log)
{
    int64_t threads = options->value[HWS_OPT_DECODE_THREADS];
    HwsFootprint footprint;
    HwsGpu gpu;
    HwsRequest request = { .gpu = &gpu,
                           .options = options,
                           .kind = (HwsContextKind)options->value[HWS_OPT_CONTEXT],
                           .auto_stack = HWS_STACK_NVENC,
                           .flags = CU_CTX_SCHED_BLOCKING_SYNC,
                           .measure = true };
    int ret;

    instance->decode_threads = threads == HWS_KEEP ? 0 : (int)HWS_MAX(threads, 1);
    if ((ret = hws_driver_init(log)) < 0 ||
        (request.kind == HWS_CONTEXT_CURRENT && (ret = pin_to_current(options, log)) < 0) ||
        (ret = hws_gate_admit(&instance->claim, &gpu, options, 0, log)) < 0 ||
        (ret = hws_context_acquire(&instance->context, &request, log)) < 0)
        return ret;
    if (instance->claim.bytes) {
        hws_context_footprint(instance->context, &footprint);
        hws_gate_settle(&instance->claim, &gpu, footprint.users == 1 ? footprint.size : 0);
    }
    /*
     * Such streams do not wait for each other, but do keep order with the NULL stream, on which
     * FFmpeg's cuvid decoders and most borrowed contexts' owners work.
     */
    if ((ret = hws_cuda_enter(hws_context_handle(instance->context), log)) < 0)
        return ret;
    return hws_cuda_leave(HWS_CU(log, cuStreamCreate, &instance->stream, 0), log);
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

int hws_device_open(AVBufferRef **device, const HwsOptions *given, const HwsLog *log)
{
    Instance *instance = av_mallocz(sizeof(*instance));
    AVHWDeviceContext *context;
    HwsOptions options;
    int ret;

    *device = NULL;
    if (!instance)
        return AVERROR(ENOMEM);
    if ((ret = resolve_options(&options, given, log)) < 0 ||
        (ret = open_instance(instance, &options, log)) < 0 ||
        (ret = wrap_context(device, instance->context, log)) < 0) {
        av_buffer_unref(device);
        free_instance(instance, log);
        return hws_to_averror(ret);
    }
    context = (AVHWDeviceContext *)(*device)->data;
    ((AVCUDADeviceContext *)context->hwctx)->stream = instance->stream;
    context->user_opaque = instance;
    context->free = free_device;
    return 0;
}

static bool is_known(const char *key)
{
    int id = hws_option_find(key);

    if (id >= 0)
        return hws_option_table[id].scope & HWS_IN_LIBRARY;
    return !strcasecmp(key, "primary_ctx") || !strcasecmp(key, "current_ctx");
}

/* Reads the name and the dictionary into given, and copies what is not ours to unknown. */
static int read_arguments(HwsDeviceString *given, AVDictionary **unknown, const char *name,
                          const AVDictionary *options, const HwsLog *log)
{
    const AVDictionaryEntry *entry = NULL;
    int ret;

    hws_device_string_init(given, HWS_IN_LIBRARY);
    ret = hws_device_string_parse(given, name ? name : "", log);
    if (ret >= 0 && *given->name && !hws_options_given(&given->options, HWS_OPT_DEVICE))
        ret = hws_device_string_set(given, "device", given->name, log);
    while (ret >= 0 && (entry = av_dict_get(options, "", entry, AV_DICT_IGNORE_SUFFIX)))
        ret = is_known(entry->key) ? hws_device_string_set(given, entry->key, entry->value, log)
                                   : av_dict_set(unknown, entry->key, entry->value, 0);
    if (ret >= 0 && (given->primary_ctx > 0 || given->current_ctx > 0))
        ret = hws_device_string_set(given, "context",
                                    given->primary_ctx > 0 ? "primary" : "current", log);
    return ret;
}

int hwslim_device_create(AVBufferRef **device, const char *name, AVDictionary **options)
{
    const HwsLog *log = HWS_AV_LOG(NULL);
    AVDictionary *unknown = NULL;
    HwsDeviceString given;
    int ret = read_arguments(&given, &unknown, name, options ? *options : NULL, log);

    *device = NULL;
    if (ret >= 0 && (ret = hws_device_open(device, &given.options, log)) >= 0 && options)
        FFSWAP(AVDictionary *, *options, unknown);
    av_dict_free(&unknown);
    return ret;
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
    const Instance *instance = instance_of(device);
    HwsFootprint context;
    size_t free, total;

    if (!instance)
        return hws_fail(HWS_AV_LOG(NULL), AVERROR(EINVAL), "hwslim did not make that device");
    hws_context_footprint(instance->context, &context);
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
    if (hws_cuda_enter(hws_context_handle(instance->context), NULL) >= 0) {
        if (!hws_driver.cuMemGetInfo(&free, &total)) {
            footprint->gpu_free = (int64_t)free;
            footprint->gpu_total = (int64_t)total;
        }
        hws_cuda_leave(0, NULL);
    }
    return 0;
}

int hwslim_device_decode_threads(const AVBufferRef *device)
{
    const Instance *instance = instance_of(device);
    return instance ? instance->decode_threads : 1;
}

int hwslim_device_push(const AVBufferRef *device)
{
    const HwsLog *log = HWS_AV_LOG(NULL);
    const AVCUDADeviceContext *cuda = hws_cuda_device(device, log);

    return cuda ? hws_to_averror(hws_cuda_enter(cuda->cuda_ctx, log)) : AVERROR(EINVAL);
}

int hwslim_device_pop(const AVBufferRef *device)
{
    const HwsLog *log = HWS_AV_LOG(NULL);
    return hws_cuda_device(device, log) ? hws_to_averror(hws_cuda_leave(0, log)) : AVERROR(EINVAL);
}

struct CUstream_st *hwslim_device_stream(const AVBufferRef *device)
{
    const AVCUDADeviceContext *cuda = hws_cuda_device(device, HWS_AV_LOG(NULL));
    return cuda ? cuda->stream : NULL;
}
