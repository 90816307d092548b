#include <stdlib.h>

#include "core/driver/cost.h"
#include "core/driver/nvml.h"
#include "core/instance/context.h"
#include "core/instance/creation.h"
#include "core/instance/gate.h"
#include "core/instance/mps.h"

struct HwsContext {
    CUcontext handle;
    int64_t wanted[HWS_LIMIT_COUNT];
    HwsFootprint made; /* as it was at creation, but for the counts of users */
    bool shareable;
    HwsContextPool *pool; /* the request's, or else private_pool */
    HwsContextPool private_pool;
    HwsContext *next;
};

/* An attempt to get an own context: either fresh is made, or shared is found in its place. */
typedef struct Search {
    const HwsRequest *request;
    HwsContext *fresh, *shared;
} Search;

/* After a fault in a kernel, every call in a context fails until it is destroyed. */
static bool is_healthy(CUcontext handle)
{
    int result;

    if (hws_cuda_enter(handle, NULL) < 0)
        return false;
    result = hws_driver.cuStreamQuery(NULL);
    return hws_cuda_leave(0, NULL) >= 0 && (!result || result == CUDA_ERROR_NOT_READY);
}

/* Takes a reference to a context that can stand in for the fresh one. False if there is none. */
static bool find_shared(Search *search)
{
    const HwsContext *like = search->fresh;

    if (!like->shareable)
        return false;
    pthread_mutex_lock(&like->pool->list_lock);
    for (HwsContext *context = like->pool->first; context && !search->shared;
         context = context->next) {
        if (!context->shareable || context->made.gpu.device != like->made.gpu.device ||
            memcmp(context->wanted, like->wanted, sizeof(like->wanted)) != 0)
            continue;
        if ((context->shareable = is_healthy(context->handle))) {
            context->made.users++;
            context->made.peak_users = HWS_MAX(context->made.peak_users, context->made.users);
            search->shared = context;
        }
    }
    pthread_mutex_unlock(&like->pool->list_lock);
    return search->shared;
}

static bool need_not_wait(void *opaque)
{
    Search *search = opaque;
    return find_shared(search) ||
           (search->request->interrupted && search->request->interrupted(NULL));
}

static void add_to_pool(HwsContext *context)
{
    pthread_mutex_lock(&context->pool->list_lock);
    context->next = context->pool->first;
    context->pool->first = context;
    pthread_mutex_unlock(&context->pool->list_lock);
}

/* MPS admits a limited number of contexts. The caller holds creation_lock. */
static void hold_mps_places(HwsContextPool *pool, int more, const HwsLog *log)
{
    pthread_mutex_lock(&pool->list_lock);
    for (const HwsContext *context = pool->first; context; context = context->next)
        more += context->made.kind == HWS_CONTEXT_OWN && !context->made.remote;
    pthread_mutex_unlock(&pool->list_lock);
    hws_mps_set_contexts(more, log);
}

/* Returns as hws_creation_try() does. */
static int create_in_turn(Search *search, const HwsLog *log)
{
    const HwsRequest *request = search->request;
    HwsContext *fresh = search->fresh;
    /* FFmpeg's two callers differ in flags, so sharers all get the one that does not spin. */
    unsigned flags = fresh->shareable ? CU_CTX_SCHED_BLOCKING_SYNC : request->flags;
    HwsLockFile turn = { 0 };
    int ret = 0;

    /* A context is born at full size, so jobs that would fit side by side cannot start so. */
    if (!hws_back_end()->join_context) {
        /* Starting NVML is slow, so do that before others have to wait for it. */
        if (request->measure)
            hws_nvml_memory(request->gpu);
        hws_gate_take_turn(
            &turn, request->gpu,
            &(HwsWait){ hws_now() + request->options->value[HWS_OPT_WAIT], need_not_wait, search },
            log);
    }
    if (!search->shared) {
        pthread_mutex_lock(&fresh->pool->creation_lock);
        if (!find_shared(search)) {
            hold_mps_places(fresh->pool, 1, log);
            ret =
                hws_creation_try(&fresh->handle, &fresh->made, fresh->wanted, flags, request, log);
            if (ret >= 0)
                add_to_pool(fresh);
            else
                hold_mps_places(fresh->pool, 0, log);
        }
        pthread_mutex_unlock(&fresh->pool->creation_lock);
    }
    hws_lockfile_close(&turn);
    return ret;
}

/* Waits until more memory is free than was. Returns as hws_wait_pause() does. */
static int await_room(const HwsGpu *gpu, int64_t was_free, const HwsWait *wait)
{
    int ret;

    /* An attempt takes memory from running jobs for a moment, so one that is sure to fail is not
     * made. */
    do
        ret = hws_wait_pause(wait, (was_free == HWS_UNKNOWN ? 1000 : 100) * HWS_MILLISECOND);
    while (!ret && was_free != HWS_UNKNOWN && hws_nvml_memory(gpu).free <= was_free);
    return ret;
}

static int share_or_create(Search *search, const HwsLog *log)
{
    const HwsRequest *request = search->request;
    const HwsOptions *options = request->options;
    bool patient = options->value[HWS_OPT_MIN_FREE] || hws_options_given(options, HWS_OPT_WAIT);
    HwsWait wait = { patient ? hws_now() + options->value[HWS_OPT_WAIT] - request->waited : 0,
                     need_not_wait, search };

    while (!find_shared(search)) {
        int64_t was_free = patient ? hws_nvml_memory(request->gpu).free : HWS_UNKNOWN;
        int ret = create_in_turn(search, log);

        if (ret != -EAGAIN)
            return ret;
        /* Of the two readings, the lower one cannot hide memory that was freed in between. */
        if (patient) {
            int64_t now_free = hws_nvml_memory(request->gpu).free;
            was_free = HWS_MIN(was_free, now_free);
        }
        if ((ret = await_room(request->gpu, was_free, &wait)) == -ETIMEDOUT)
            return hws_creation_explain(request->gpu, HWS_CUDA_OUT_OF_MEMORY, log);
        if (ret < 0 && !search->shared)
            return hws_fail(log, ret, "a signal ended the wait for room on GPU %d",
                            request->gpu->device);
    }
    return 0;
}

static int borrow_primary(HwsContext *context, const HwsRequest *request, const HwsLog *log)
{
    CUdevice device = request->gpu->device;
    int ret = hws_driver.cuDevicePrimaryCtxRetain(&context->handle, device);

    if (ret)
        return hws_creation_explain(request->gpu, ret, log);
    context->made.gpu = *request->gpu;
    if ((ret = hws_cuda_enter(context->handle, log)) >= 0)
        ret = hws_cuda_leave(
            hws_limits_apply(&context->made, context->wanted, request->options, log), log);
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
    return hws_limits_apply(&context->made, context->wanted, request->options, log);
}

int hws_context_acquire(HwsContext **context, const HwsRequest *request, const HwsLog *log)
{
    HwsContext *fresh = calloc(1, sizeof(*fresh));
    Search search = { request, fresh };
    int ret;

    *context = NULL;
    if (!fresh)
        return hws_fail(log, -ENOMEM, "out of host memory");
    memcpy(fresh->wanted, request->options->value, sizeof(fresh->wanted));
    fresh->made =
        (HwsFootprint){ .kind = request->kind, .size = HWS_UNKNOWN, .users = 1, .peak_users = 1 };
    fresh->private_pool = (HwsContextPool)HWS_CONTEXT_POOL_EMPTY;
    fresh->pool = request->pool ? request->pool : &fresh->private_pool;

    if (request->kind == HWS_CONTEXT_OWN) {
        fresh->made.gpu = *request->gpu;
        fresh->shareable = request->options->value[HWS_OPT_SHARE];
        if (fresh->wanted[HWS_OPT_STACK_SIZE] == HWS_AUTO)
            fresh->wanted[HWS_OPT_STACK_SIZE] = request->auto_stack;
        ret = share_or_create(&search, log);
    } else if ((ret = (request->kind == HWS_CONTEXT_PRIMARY ? borrow_primary : borrow_current)(
                    fresh, request, log)) >= 0) {
        add_to_pool(fresh);
    }
    if (ret >= 0)
        *context = search.shared ? search.shared : fresh;
    if (*context != fresh)
        free(fresh);
    return ret;
}

/* Completes a copy of context->made with what the driver says now, unless it may be gone. */
static void refresh(HwsFootprint *footprint, CUcontext handle, bool may_be_gone)
{
    int64_t initial = footprint->initial[HWS_OPT_STACK_SIZE];
    int64_t applied = footprint->applied[HWS_OPT_STACK_SIZE], stack;

    for (int id = 0; id < HWS_LIMIT_COUNT; id++)
        footprint->current[id] = HWS_UNKNOWN;
    if (!may_be_gone && hws_cuda_enter(handle, NULL) >= 0) {
        hws_limits_read(footprint->current);
        hws_cuda_leave(0, NULL);
    }
    stack = footprint->current[HWS_OPT_STACK_SIZE];
    if (initial == HWS_UNKNOWN || applied == HWS_UNKNOWN || stack == HWS_UNKNOWN) {
        footprint->stack_saved = footprint->size = HWS_UNKNOWN;
        return;
    }
    footprint->stack_saved = (initial - stack) * footprint->gpu.threads;
    if (footprint->size != HWS_UNKNOWN && !footprint->remote)
        footprint->size += (stack - applied) * footprint->gpu.threads;
}

int hws_context_release(HwsContext **context, HwsFootprint *last, const HwsLog *log)
{
    HwsContext *old = *context;
    int ret;

    if (!old)
        return 0;
    *context = NULL;
    pthread_mutex_lock(&old->pool->list_lock);
    ret = --old->made.users;
    for (HwsContext **link = &old->pool->first; !ret && *link; link = &(*link)->next) {
        if (*link == old) {
            *link = old->next;
            break;
        }
    }
    pthread_mutex_unlock(&old->pool->list_lock);
    if (ret)
        return ret;

    if (last)
        hws_context_footprint(old, last);
    if (old->made.kind == HWS_CONTEXT_OWN) {
        ret = HWS_CU(log, cuCtxDestroy, old->handle);
        pthread_mutex_lock(&old->pool->creation_lock);
        hold_mps_places(old->pool, 0, log);
        pthread_mutex_unlock(&old->pool->creation_lock);
    } else if (old->made.kind == HWS_CONTEXT_PRIMARY) {
        ret = HWS_CU(log, cuDevicePrimaryCtxRelease, old->made.gpu.device);
    }
    free(old);
    return ret;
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
    pthread_mutex_lock(&context->pool->list_lock);
    *footprint = context->made;
    pthread_mutex_unlock(&context->pool->list_lock);
    refresh(footprint, context->handle, false);
}

int hws_context_list(HwsContextPool *pool, HwsFootprint *footprints, int max)
{
    int count = 0;

    pthread_mutex_lock(&pool->list_lock);
    for (const HwsContext *context = pool->first; context && count < max; context = context->next) {
        footprints[count] = context->made;
        refresh(&footprints[count++], context->handle, context->made.kind == HWS_CONTEXT_CURRENT);
    }
    pthread_mutex_unlock(&pool->list_lock);
    return count;
}

int64_t hws_footprint_saving(const HwsFootprint *footprint, bool first_user)
{
    if (footprint->remote)
        return hws_cost_context(&footprint->gpu, HWS_DRIVER_STACK);
    if (footprint->stack_saved == HWS_UNKNOWN)
        return HWS_UNKNOWN;
    return footprint->stack_saved + (first_user ? 0 : HWS_MAX(footprint->size, 0));
}
