#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

#include "core/driver/nvml.h"
#include "core/instance/context.h"
#include "core/instance/gate.h"

/* The stack size that every context is born with. */
#define DRIVER_STACK 1024

struct HwsContext {
    CUcontext handle;
    int64_t wanted[HWS_LIMIT_COUNT];
    HwsFootprint made; /* as it was at creation, but for the counts of users */
    bool shareable;
    HwsContext *next;
};

/* Held while looking for a context and making one, so that threads do not each make their own. */
static pthread_mutex_t creation_lock = PTHREAD_MUTEX_INITIALIZER;
/* Guards the list of own contexts and the counts of users. Never held while waiting. */
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static HwsContext *contexts;

/* A child cannot use its parent's contexts, and the threads that held the locks are gone. */
static void forget_in_child(void)
{
    pthread_mutex_init(&creation_lock, NULL);
    pthread_mutex_init(&list_lock, NULL);
    contexts = NULL;
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

static void read_limits(int64_t limits[HWS_LIMIT_COUNT])
{
    for (int id = 0; id < HWS_LIMIT_COUNT; id++) {
        size_t value;
        limits[id] = hws_driver.cuCtxGetLimit(&value, id) ? HWS_UNKNOWN : (int64_t)value;
    }
}

/* Sets the wanted limits on the current context: all of them, or none. */
static int apply_limits(HwsContext *context, const HwsOptions *options, const HwsLog *log)
{
    const int64_t *initial = context->made.initial;

    read_limits(context->made.initial);
    for (int id = 0; id < HWS_LIMIT_COUNT; id++) {
        int64_t wanted = context->wanted[id];
        int result = wanted < 0 ? 0 : hws_driver.cuCtxSetLimit(id, (size_t)wanted);
        bool asked = options->value[id] >= 0;

        if (!result)
            continue;
        hws_log(log, asked ? HWS_ERROR : HWS_VERBOSE,
                "the driver refuses %s=%" PRId64 " on GPU %d: %s", hws_option_table[id].name,
                wanted, context->made.gpu.device, hws_cuda_error_name(result));
        if (!asked)
            continue;
        for (int earlier = 0; earlier < id; earlier++)
            if (context->wanted[earlier] >= 0 && initial[earlier] != HWS_UNKNOWN)
                hws_driver.cuCtxSetLimit(earlier, (size_t)initial[earlier]);
        return result == HWS_CUDA_OUT_OF_MEMORY ? -ENOMEM : -EINVAL;
    }
    read_limits(context->made.applied);
    return 0;
}

static int explain_creation_failure(const HwsGpu *gpu, int result, const HwsLog *log)
{
    int stack = hws_mib(gpu->threads * DRIVER_STACK);
    /* A whole context is about twice its stack on large GPUs; the rest is for a first codec. */
    int advice = (2 * stack + 199) / 100 * 100;
    HwsMemory memory;

    if (result >= HWS_CUDA_MPS_FIRST_ERROR && result <= HWS_CUDA_MPS_LAST_ERROR)
        return hws_fail(log, -EIO,
                        "MPS refuses a context on GPU %d (%s). See 'hwslim mps status', or run "
                        "this job without MPS",
                        gpu->device, hws_cuda_error_name(result));
    if (result != HWS_CUDA_OUT_OF_MEMORY)
        return hws_cuda_check(log, result, "cuCtxCreate");
    if ((memory = hws_nvml_memory(gpu)).free == HWS_UNKNOWN)
        return hws_fail(log, -ENOMEM,
                        "GPU %d is out of memory for a new context, whose stack alone needs %d MiB "
                        "while it starts. Stop a job",
                        gpu->device, stack);
    return hws_fail(log, -ENOMEM,
                    "GPU %d is out of memory: it has %d MiB free of %d, and a new context needs %d "
                    "MiB of stack on top of its own size while it starts. Stop a job, or let this "
                    "one wait: -o min_free=%dMiB,wait=60s",
                    gpu->device, hws_mib(memory.free), hws_mib(memory.total), stack, advice);
}

/* How much this process's use has grown. The GPU's total would count other jobs' doings too. */
static int64_t growth(const HwsProcesses *before, const HwsProcesses *after)
{
    int64_t bytes = HWS_UNKNOWN;

    if (before->all_memory == HWS_UNKNOWN || after->all_memory == HWS_UNKNOWN)
        return HWS_UNKNOWN;
    if (after->own_memory != HWS_UNKNOWN)
        bytes = after->own_memory - HWS_MAX(before->own_memory, 0);
    else if (after->count == 1 && before->count <= 1) /* alone, under the host's id for us */
        bytes = after->all_memory - before->all_memory;
    return bytes > 0 ? bytes : HWS_UNKNOWN;
}

static int create(HwsContext *context, const HwsRequest *request, const HwsLog *log)
{
    /* FFmpeg's two callers differ in flags, so sharers all get the one that does not spin. */
    unsigned flags = context->shareable ? CU_CTX_SCHED_BLOCKING_SYNC : request->flags;
    const HwsGpu *gpu = request->gpu;
    HwsProcesses before = { 0 }, after;
    HwsLockFile turn = { 0 };
    int ret;

    if (request->measure)
        before = hws_nvml_processes(gpu);
    /* A context is born at full size, so jobs that would fit side by side cannot start so. */
    hws_gate_take_turn(&turn, gpu, request->options->value[HWS_OPT_WAIT], log);
    if ((ret = hws_driver.cuCtxCreate(&context->handle, flags, gpu->device)))
        ret = explain_creation_failure(gpu, ret, log);
    else if ((ret = hws_cuda_leave(apply_limits(context, request->options, log), log)) < 0)
        HWS_CU(log, cuCtxDestroy, context->handle);
    hws_lockfile_close(&turn);

    if (ret >= 0 && request->measure) {
        after = hws_nvml_processes(gpu);
        context->made.size = growth(&before, &after);
    }
    return ret;
}

/* After a fault in a kernel, every call in a context fails until it is destroyed. */
static bool is_healthy(CUcontext handle)
{
    int result;

    if (hws_cuda_enter(handle, NULL) < 0)
        return false;
    result = hws_driver.cuStreamQuery(NULL);
    return hws_cuda_leave(0, NULL) >= 0 && (!result || result == CUDA_ERROR_NOT_READY);
}

/* Takes a reference to a context that can stand in for like, if there is one. */
static HwsContext *find_shared(const HwsContext *like)
{
    HwsContext *context;

    pthread_mutex_lock(&list_lock);
    for (context = contexts; context; context = context->next) {
        if (!context->shareable || context->made.gpu.device != like->made.gpu.device ||
            memcmp(context->wanted, like->wanted, sizeof(like->wanted)) != 0)
            continue;
        if ((context->shareable = is_healthy(context->handle))) {
            context->made.users++;
            context->made.peak_users = HWS_MAX(context->made.peak_users, context->made.users);
            break;
        }
    }
    pthread_mutex_unlock(&list_lock);
    return context;
}

/* Leaves in *context either the same one, now made, or an existing one that replaces it. */
static int share_or_create(HwsContext **context, const HwsRequest *request, const HwsLog *log)
{
    HwsContext *fresh = *context, *shared = NULL;
    int ret = 0;

    fresh->made.gpu = *request->gpu;
    fresh->shareable = request->options->value[HWS_OPT_SHARE];
    if (fresh->wanted[HWS_OPT_STACK_SIZE] == HWS_AUTO)
        fresh->wanted[HWS_OPT_STACK_SIZE] = request->auto_stack;

    pthread_mutex_lock(&creation_lock);
    if (fresh->shareable && (shared = find_shared(fresh))) {
        *context = shared;
        free(fresh);
    } else if ((ret = create(fresh, request, log)) >= 0) {
        pthread_mutex_lock(&list_lock);
        fresh->next = contexts;
        contexts = fresh;
        pthread_mutex_unlock(&list_lock);
    }
    pthread_mutex_unlock(&creation_lock);
    return ret;
}

static int borrow_primary(HwsContext *context, const HwsRequest *request, const HwsLog *log)
{
    CUdevice device = request->gpu->device;
    int ret = hws_driver.cuDevicePrimaryCtxRetain(&context->handle, device);

    if (ret)
        return explain_creation_failure(request->gpu, ret, log);
    context->made.gpu = *request->gpu;
    if ((ret = hws_cuda_enter(context->handle, log)) >= 0)
        ret = hws_cuda_leave(apply_limits(context, request->options, log), log);
    if (ret < 0)
        HWS_CU(log, cuDevicePrimaryCtxRelease, device);
    return ret;
}

static int borrow_current(HwsContext *context, const HwsRequest *request, const HwsLog *log)
{
    CUdevice device;
    int ret;

    if ((ret = HWS_CU(log, cuCtxGetCurrent, &context->handle)) < 0)
        return ret;
    if (!context->handle)
        return hws_fail(log, -EINVAL, "this thread has no current CUDA context to borrow");
    if ((ret = HWS_CU(log, cuCtxGetDevice, &device)) < 0 ||
        (ret = hws_gpu_get(&context->made.gpu, device, log)) < 0)
        return ret;
    return apply_limits(context, request->options, log);
}

int hws_context_acquire(HwsContext **context, const HwsRequest *request, const HwsLog *log)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    HwsContext *result = calloc(1, sizeof(*result));
    int ret;

    *context = NULL;
    if (!result)
        return hws_fail(log, -ENOMEM, "out of host memory");
    pthread_once(&once, watch_forks);
    memcpy(result->wanted, request->options->value, sizeof(result->wanted));
    result->made =
        (HwsFootprint){ .kind = request->kind, .size = HWS_UNKNOWN, .users = 1, .peak_users = 1 };

    if (request->kind == HWS_CONTEXT_OWN)
        ret = share_or_create(&result, request, log);
    else if (request->kind == HWS_CONTEXT_PRIMARY)
        ret = borrow_primary(result, request, log);
    else
        ret = borrow_current(result, request, log);
    if (ret < 0)
        free(result);
    else
        *context = result;
    return ret;
}

/* Completes a copy of context->made with what the driver says now. */
static void refresh(HwsFootprint *footprint, CUcontext handle)
{
    int64_t initial = footprint->initial[HWS_OPT_STACK_SIZE];
    int64_t applied = footprint->applied[HWS_OPT_STACK_SIZE], stack;

    for (int id = 0; id < HWS_LIMIT_COUNT; id++)
        footprint->current[id] = HWS_UNKNOWN;
    if (hws_cuda_enter(handle, NULL) >= 0) {
        read_limits(footprint->current);
        hws_cuda_leave(0, NULL);
    }
    stack = footprint->current[HWS_OPT_STACK_SIZE];
    if (initial == HWS_UNKNOWN || applied == HWS_UNKNOWN || stack == HWS_UNKNOWN) {
        footprint->stack_saved = footprint->size = HWS_UNKNOWN;
        return;
    }
    footprint->stack_saved = (initial - stack) * footprint->gpu.threads;
    if (footprint->size != HWS_UNKNOWN)
        footprint->size += (stack - applied) * footprint->gpu.threads;
}

int hws_context_release(HwsContext **context, HwsFootprint *last, const HwsLog *log)
{
    HwsContext *old = *context;
    int ret;

    if (!old)
        return 0;
    *context = NULL;
    pthread_mutex_lock(&list_lock);
    ret = --old->made.users;
    for (HwsContext **link = &contexts; !ret && *link; link = &(*link)->next) {
        if (*link == old) {
            *link = old->next;
            break;
        }
    }
    pthread_mutex_unlock(&list_lock);
    if (ret)
        return ret;

    if (last)
        hws_context_footprint(old, last);
    if (old->made.kind == HWS_CONTEXT_OWN)
        ret = HWS_CU(log, cuCtxDestroy, old->handle);
    else if (old->made.kind == HWS_CONTEXT_PRIMARY)
        ret = HWS_CU(log, cuDevicePrimaryCtxRelease, old->made.gpu.device);
    free(old);
    return ret;
}

HwsContext *hws_context_find(CUcontext handle)
{
    HwsContext *context;

    pthread_mutex_lock(&list_lock);
    for (context = contexts; context && context->handle != handle;)
        context = context->next;
    pthread_mutex_unlock(&list_lock);
    return context;
}

CUcontext hws_context_handle(const HwsContext *context)
{
    return context->handle;
}

const HwsGpu *hws_context_gpu(const HwsContext *context)
{
    return &context->made.gpu;
}

void hws_context_footprint(const HwsContext *context, HwsFootprint *footprint)
{
    pthread_mutex_lock(&list_lock);
    *footprint = context->made;
    pthread_mutex_unlock(&list_lock);
    refresh(footprint, context->handle);
}

int hws_context_list(HwsFootprint *footprints, int max)
{
    int count = 0;

    pthread_mutex_lock(&list_lock);
    for (const HwsContext *context = contexts; context && count < max; context = context->next) {
        footprints[count] = context->made;
        refresh(&footprints[count++], context->handle);
    }
    pthread_mutex_unlock(&list_lock);
    return count;
}
