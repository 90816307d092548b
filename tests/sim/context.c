/* libcuda: devices, contexts and limits. The sizes are those of an H100 or H200. */
#include <stdio.h>
#include <unistd.h>

#include "tests/sim/sim.h"

#define MULTIPROCESSORS 132
#define BARE_CONTEXT (263 * HWS_MIB)
#define MAX_DEPTH 32

static pid_t started_by;
static int visible[MAX_GPUS], device_count;

static struct {
    Context *context;
    int references;
    unsigned flags;
} primary[MAX_GPUS];

static _Thread_local Context *stack[MAX_DEPTH];
static _Thread_local int depth;

#define NEED_DEVICE(device)                                                                        \
    if (started_by != getpid())                                                                    \
        return NOT_INITIALIZED;                                                                    \
    if ((device) < 0 || (device) >= device_count)                                                  \
    return INVALID_DEVICE

Context *sim_current(void)
{
    Context *context = depth && started_by == getpid() ? sim_get(CONTEXT, stack[depth - 1]) : NULL;
    const char *trigger = getenv("HWSIM_FAULT");

    /* The first context to be used once that file exists faults, and takes the file away. */
    if (context && !context->faulted && trigger && unlink(trigger) == 0)
        context->faulted = true;
    return context;
}

EXPORT int cuInit(unsigned flags)
{
    const char *list = getenv("CUDA_VISIBLE_DEVICES"), *pipes = getenv("CUDA_MPS_PIPE_DIRECTORY");
    ENTER();

    if (started_by)
        return started_by == getpid() ? 0 : NOT_INITIALIZED;
    for (int gpu = 0; !list && gpu < sim_gpu_count(); gpu++)
        visible[device_count++] = gpu;
    for (; list && device_count < MAX_GPUS;
         list = strchr(list, ',') ? strchr(list, ',') + 1 : NULL) {
        bool by_uuid = hws_starts_with(list, "GPU-a") || hws_starts_with(list, "MIG-a");
        int gpu = list[by_uuid ? 5 : 0] - '0';

        if (gpu < 0 || gpu >= sim_gpu_count())
            break;
        visible[device_count++] = gpu;
    }
    if (!device_count)
        return NO_DEVICE;
    started_by = getpid();
    sim_log("init: connections=%d share=%d pipes=%s",
            (int)sim_setting("CUDA_DEVICE_MAX_CONNECTIONS", 8),
            (int)sim_setting("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", 100), pipes ? pipes : "none");
    return 0;
}

EXPORT int cuDriverGetVersion(int *version)
{
    ENTER();
    *version = (int)sim_setting("HWSIM_DRIVER_VERSION", 13000);
    return 0;
}

EXPORT int cuGetErrorName(int error, const char **name)
{
    static const char *const names[] = {
        [0] = "CUDA_SUCCESS",
        [INVALID_VALUE] = "CUDA_ERROR_INVALID_VALUE",
        [OUT_OF_MEMORY] = "CUDA_ERROR_OUT_OF_MEMORY",
        [NOT_INITIALIZED] = "CUDA_ERROR_NOT_INITIALIZED",
        [NO_DEVICE] = "CUDA_ERROR_NO_DEVICE",
        [INVALID_DEVICE] = "CUDA_ERROR_INVALID_DEVICE",
        [INVALID_CONTEXT] = "CUDA_ERROR_INVALID_CONTEXT",
        [INVALID_HANDLE] = "CUDA_ERROR_INVALID_HANDLE",
        [ILLEGAL_ADDRESS] = "CUDA_ERROR_ILLEGAL_ADDRESS",
        [NOT_SUPPORTED] = "CUDA_ERROR_NOT_SUPPORTED",
    };

    *name = error >= 0 && error < HWS_COUNT(names) && names[error] ? names[error]
                                                                   : "CUDA_ERROR_UNKNOWN";
    return 0;
}

EXPORT int cuGetErrorString(int error, const char **text)
{
    *text = error == OUT_OF_MEMORY ? "out of memory" : "simulated error";
    return 0;
}

EXPORT int cuDeviceGetCount(int *count)
{
    ENTER();
    NEED_DEVICE(0);
    *count = device_count;
    return 0;
}

EXPORT int cuDeviceGet(CUdevice *device, int index)
{
    ENTER();
    NEED_DEVICE(index);
    *device = index;
    return 0;
}

EXPORT int cuDeviceGetName(char *name, int size, CUdevice device)
{
    ENTER();
    NEED_DEVICE(device);
    snprintf(name, size, "%s", getenv("HWSIM_NAME") ? getenv("HWSIM_NAME") : "Simulated GPU");
    return 0;
}

EXPORT int cuDeviceGetUuid(CUuuid *uuid, CUdevice device)
{
    ENTER();
    NEED_DEVICE(device);
    sim_gpu_uuid(visible[device], (unsigned char *)uuid->bytes);
    return 0;
}

EXPORT int cuDeviceComputeCapability(int *major, int *minor, CUdevice device)
{
    ENTER();
    NEED_DEVICE(device);
    *major = (int)sim_setting("HWSIM_CAPABILITY", 90) / 10;
    *minor = (int)sim_setting("HWSIM_CAPABILITY", 90) % 10;
    return 0;
}

EXPORT int cuDeviceGetAttribute(int *value, int attribute, CUdevice device)
{
    int capability = (int)sim_setting("HWSIM_CAPABILITY", 90);
    const int values[] = {
        [CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT] = PITCH_ALIGNMENT,
        [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = MULTIPROCESSORS,
        [18] = (int)sim_setting("HWSIM_INTEGRATED", 0),
        [39] = THREADS_PER_MULTIPROCESSOR,
        [CU_DEVICE_ATTRIBUTE_TEXTURE_PITCH_ALIGNMENT] = 32,
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = capability / 10,
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR] = capability % 10,
    };
    ENTER();
    NEED_DEVICE(device);
    *value = attribute >= 0 && attribute < HWS_COUNT(values) ? values[attribute] : 0;
    return 0;
}

int sim_set_stack(Context *context, size_t size)
{
    int result = sim_charge(context, BARE_CONTEXT + (int64_t)ALIGN(size, 16) * MULTIPROCESSORS *
                                                        THREADS_PER_MULTIPROCESSOR);
    if (!result)
        context->limits[CU_LIMIT_STACK_SIZE] = ALIGN(size, 16);
    return result;
}

static void destroy_context(Context *context)
{
    int gpu = context->gpu;

    sim_context_finish(context);
    for (const Object *child = context->object.first_child; child; child = child->next)
        if (child != (Object *)context->null_stream && sim_setting("HWSIM_TRACE", 0))
            sim_log("left over: kind=%d", child->kind);
    sim_log("destroy: gpu=%d stack=%zu", gpu, context->limits[CU_LIMIT_STACK_SIZE]);
    sim_delete(context);
    sim_ledger_add(gpu, (Usage){ .contexts = -1 });
}

static Context *create_context(CUdevice device, unsigned flags, const char *kind)
{
    Context *context = sim_new(CONTEXT, sizeof(*context), NULL);

    context->device = device;
    context->gpu = visible[device];
    context->limits[CU_LIMIT_PRINTF_FIFO_SIZE] = 8448 * HWS_KIB;
    context->limits[CU_LIMIT_MALLOC_HEAP_SIZE] = 8 * HWS_MIB;
    if (sim_set_stack(context, 1024)) {
        sim_delete(context);
        return NULL;
    }
    context->null_stream = sim_stream_new(context, true);
    sim_ledger_add(context->gpu, (Usage){ .contexts = 1 });
    sim_log("%s: gpu=%d flags=%u", kind, context->gpu, flags);
    /* The time for which it is at full size, however soon it is shrunk. */
    hws_sleep(sim_setting("HWSIM_CREATE_MS", 0) * HWS_MILLISECOND);
    return context;
}

EXPORT int cuCtxCreate_v2(CUcontext *handle, unsigned flags, CUdevice device)
{
    ENTER();
    NEED_DEVICE(device);
    if (depth == MAX_DEPTH)
        return VIOLATION(UNKNOWN, "pushes without pops");
    if (!(stack[depth] = create_context(device, flags, "create")))
        return OUT_OF_MEMORY;
    *handle = (CUcontext)stack[depth++];
    return 0;
}

EXPORT int cuCtxDestroy_v2(CUcontext handle)
{
    ENTER_RELEASING(UNKNOWN);
    NEED(Context, context, CONTEXT, handle);
    if (primary[context->device].context == context)
        return VIOLATION(INVALID_CONTEXT, "the primary context");
    depth -= sim_current() == context;
    destroy_context(context);
    return injected;
}

EXPORT int cuCtxPushCurrent_v2(CUcontext handle)
{
    ENTER();
    NEED_DEVICE(0);
    NEED(Context, context, CONTEXT, handle);
    if (depth == MAX_DEPTH)
        return VIOLATION(UNKNOWN, "pushes without pops");
    stack[depth++] = context;
    return 0;
}

EXPORT int cuCtxPopCurrent_v2(CUcontext *handle)
{
    ENTER_RELEASING(UNKNOWN);
    if (!depth)
        return VIOLATION(INVALID_CONTEXT, "nothing to pop");
    depth--;
    if (handle)
        *handle = (CUcontext)stack[depth];
    return injected;
}

EXPORT int cuCtxGetCurrent(CUcontext *handle)
{
    ENTER();
    NEED_DEVICE(0);
    *handle = depth ? (CUcontext)stack[depth - 1] : NULL;
    return 0;
}

EXPORT int cuCtxGetDevice(CUdevice *device)
{
    ENTER();
    NEED_CONTEXT(context);
    *device = context->device;
    return 0;
}

EXPORT int cuCtxSynchronize(void)
{
    ENTER();
    NEED_CONTEXT(context);
    sim_context_finish(context);
    return 0;
}

EXPORT int cuCtxGetLimit(size_t *value, int limit)
{
    ENTER();
    NEED_CONTEXT(context);
    if (limit < 0 || limit >= HWS_COUNT(context->limits))
        return INVALID_VALUE;
    *value = context->limits[limit];
    return 0;
}

EXPORT int cuCtxSetLimit(int limit, size_t value)
{
    static const size_t smallest[] = { 0, 512 * HWS_KIB, 4 * HWS_MIB };
    ENTER();
    NEED_CONTEXT(context);
    if (limit < 0 || limit >= HWS_COUNT(smallest))
        return INVALID_VALUE;
    sim_log("limit: %d=%zu", limit, value);
    if (limit == CU_LIMIT_STACK_SIZE)
        return value >= 512 * HWS_KIB ? INVALID_VALUE : sim_set_stack(context, value);
    context->limits[limit] = HWS_MAX(value, smallest[limit]);
    return 0;
}

/* As a kernel that crashes would. */
EXPORT void hwsim_fault(CUcontext handle)
{
    sim_lock();
    ((Context *)sim_get(CONTEXT, handle))->faulted = true;
    sim_unlock();
}

EXPORT int cuDevicePrimaryCtxRetain(CUcontext *handle, CUdevice device)
{
    ENTER();
    NEED_DEVICE(device);
    if (!primary[device].context &&
        !(primary[device].context = create_context(device, primary[device].flags, "primary")))
        return OUT_OF_MEMORY;
    primary[device].references++;
    *handle = (CUcontext)primary[device].context;
    return 0;
}

EXPORT int cuDevicePrimaryCtxRelease(CUdevice device)
{
    ENTER_RELEASING(UNKNOWN);
    NEED_DEVICE(device);
    if (!primary[device].references)
        return VIOLATION(INVALID_CONTEXT, "not retained");
    if (!--primary[device].references) {
        destroy_context(primary[device].context);
        primary[device].context = NULL;
    }
    return injected;
}

EXPORT int cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned flags)
{
    ENTER();
    NEED_DEVICE(device);
    primary[device].flags = flags;
    return 0;
}

EXPORT int cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
    ENTER();
    NEED_DEVICE(device);
    *flags = primary[device].flags;
    *active = primary[device].references > 0;
    return 0;
}
