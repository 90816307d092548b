#include <stdlib.h>

#include "core/driver/cost.h"
#include "core/instance/admission.h"
#include "core/instance/context_use.h"
#include "core/instance/failure.h"
#include "core/instance/memory.h"

/* One reference of an instance to a context. A context is charged once, however many it has. */
typedef struct HwsContextUse {
    HwsContext *context;
    HwsContextKind kind;
    int64_t charged, saved;
    int64_t stack; /* the size that charged was worked out for */
    struct HwsContextUse *next;
} Use;

/* The first of the instance's references with this handle, or NULL. The caller holds the lock. */
static Use *find_use(HwsInstance *instance, CUcontext handle)
{
    Use *use = instance->contexts;

    while (use && hws_context_handle(use->context) != handle)
        use = use->next;
    return use;
}

/* Whether a context is the instance's alone, and so counts toward it. */
static bool has_to_itself(HwsInstance *instance, const HwsFootprint *footprint, CUcontext handle)
{
    bool known;

    if (instance->setup.is_device || footprint->remote || footprint->users > 1)
        return false;
    if (footprint->kind != HWS_CONTEXT_PRIMARY)
        return footprint->kind == HWS_CONTEXT_OWN;
    pthread_mutex_lock(&instance->lock);
    known = find_use(instance, handle);
    pthread_mutex_unlock(&instance->lock);
    return instance->setup.is_command && !known;
}

/* Charges a new reference and lists it. False if that would pass the cap. */
static bool add_use(HwsInstance *instance, Use *use, const HwsFootprint *footprint)
{
    int64_t stack = footprint->current[HWS_OPT_STACK_SIZE];
    Use **link = &instance->contexts;

    use->stack = stack == HWS_UNKNOWN ? HWS_DRIVER_STACK : stack;
    use->saved = hws_footprint_saving(footprint, footprint->users == 1);
    use->saved = use->saved == HWS_UNKNOWN ? 0 : use->saved;
    if (has_to_itself(instance, footprint, hws_context_handle(use->context))) {
        use->charged = footprint->size;
        if (use->charged == HWS_UNKNOWN) {
            use->charged = hws_cost_context(&footprint->gpu, use->stack);
            hws_memory_mark_estimated(instance, HWS_KIND_CONTEXT);
        }
        if (!hws_memory_reserve(instance, HWS_KIND_CONTEXT, use->charged, "a context"))
            return false;
    }
    pthread_mutex_lock(&instance->lock);
    while (*link)
        link = &(*link)->next;
    *link = use;
    instance->contexts_saved += use->saved;
    pthread_mutex_unlock(&instance->lock);
    hws_memory_settle(instance, HWS_KIND_CONTEXT, use->charged, use->charged);
    return true;
}

static void warn_of_second_gpu(HwsInstance *instance, const HwsGpu *gpu, const HwsLog *log)
{
    int other = -1;

    pthread_mutex_lock(&instance->lock);
    for (const Use *use = instance->contexts; use; use = use->next)
        if (hws_context_gpu(use->context)->device != gpu->device)
            other = hws_context_gpu(use->context)->device;
    pthread_mutex_unlock(&instance->lock);
    if (other >= 0 && instance->setup.names_one_gpu &&
        hws_instance_notice(instance, HWS_NOTICE_SECOND_GPU))
        hws_log(
            log, HWS_WARNING,
            "this job has a context on GPU %d, and now takes one on GPU %d too: an NVENC encoder "
            "or hwupload_cuda that is given no device uses the first GPU. To keep it all on one: "
            "-o device=%d",
            other, gpu->device, HWS_MAX(other, gpu->device));
}

int hws_instance_acquire(HwsInstance *instance, HwsContext **context, HwsSeat *seat,
                         const HwsOptions *options, HwsContextKind kind, unsigned flags,
                         const HwsLog *log)
{
    const HwsSetup *setup = &instance->setup;
    int64_t waited = seat->waited;
    const HwsRequest request = { &seat->gpu,
                                 options,
                                 kind,
                                 setup->auto_stack,
                                 flags,
                                 true,
                                 &setup->process->contexts,
                                 HWS_MAX(waited, 0),
                                 setup->interrupted };
    Use *use = calloc(1, sizeof(*use));
    HwsFootprint footprint;
    HwsContext *acquired;
    HwsCapture capture;
    int ret;

    *context = NULL;
    if (!use)
        return hws_fail(log, -ENOMEM, "out of host memory");
    if ((ret = hws_context_acquire(&use->context, &request, hws_capture_start(&capture, log))) <
        0) {
        if (ret != -EINTR)
            hws_failure_record(instance,
                               ret == -ENOMEM ? HWS_FAILURE_OUT_OF_MEMORY : HWS_FAILURE_OTHER, ret,
                               capture.cause);
        free(use);
        return ret;
    }
    /* Once it is listed, another thread's release of the same context may take and free it. */
    acquired = use->context;
    use->kind = kind;
    setup->process->had_context = true;
    hws_context_footprint(use->context, &footprint);
    warn_of_second_gpu(instance, &footprint.gpu, log);
    if (!add_use(instance, use, &footprint)) {
        hws_context_release(&use->context, NULL, log);
        free(use);
        return -ENOMEM;
    }
    hws_seat_settle(instance, seat, footprint.users == 1 ? footprint.size : 0);
    hws_describe_context_start(&footprint, log);
    *context = acquired;
    return 0;
}

/* Takes a reference out of the list; the last that matches, so that the charge seldom moves. */
static Use *remove_use(HwsInstance *instance, const HwsContext *context, CUdevice primary_of)
{
    Use **found = NULL, *use = NULL, *heir;

    pthread_mutex_lock(&instance->lock);
    for (Use **link = &instance->contexts; *link; link = &(*link)->next)
        if (context ? (*link)->context == context
                    : (*link)->kind == HWS_CONTEXT_PRIMARY &&
                          hws_context_gpu((*link)->context)->device == primary_of)
            found = link;
    if (found) {
        use = *found;
        *found = use->next;
        instance->contexts_saved -= use->saved;
        if (use->charged && (heir = find_use(instance, hws_context_handle(use->context)))) {
            heir->charged = use->charged;
            heir->stack = use->stack;
            use->charged = 0;
        }
    }
    pthread_mutex_unlock(&instance->lock);
    return use;
}

static int end_use(HwsInstance *instance, Use *use, const HwsLog *log)
{
    HwsFootprint last;
    int ret;

    if (!use)
        return -ENOENT;
    if ((ret = hws_context_release(&use->context, &last, log)) == 0) {
        hws_describe_context_end(&last, log);
        hws_report_context(instance->setup.process->report, &last);
    }
    hws_memory_settle(instance, HWS_KIND_CONTEXT, 0, -use->charged);
    free(use);
    return HWS_MIN(ret, 0);
}

int hws_instance_release(HwsInstance *instance, HwsContext **context, const HwsLog *log)
{
    int ret = *context ? end_use(instance, remove_use(instance, *context, 0), log) : 0;

    *context = NULL;
    return ret;
}

int hws_instance_release_primary(HwsInstance *instance, CUdevice device, const HwsLog *log)
{
    return end_use(instance, remove_use(instance, NULL, device), log);
}

HwsContext *hws_instance_find_own(HwsInstance *instance, CUcontext handle)
{
    const Use *use;
    HwsContext *context;

    pthread_mutex_lock(&instance->lock);
    use = find_use(instance, handle);
    context = use && use->kind == HWS_CONTEXT_OWN ? use->context : NULL;
    pthread_mutex_unlock(&instance->lock);
    return context;
}

void hws_instance_recount_stack(HwsInstance *instance)
{
    const HwsDriver *driver = instance->setup.driver;
    const HwsUsage *usage = &instance->account.usage;
    int64_t grown = 0;
    CUcontext handle;
    size_t stack;
    bool over;
    Use *use;

    if (instance->setup.is_device || hws_back_end()->join_context ||
        driver->cuCtxGetCurrent(&handle) || driver->cuCtxGetLimit(&stack, CU_LIMIT_STACK_SIZE))
        return;
    pthread_mutex_lock(&instance->lock);
    if ((use = find_use(instance, handle)) && use->charged && (int64_t)stack > use->stack) {
        grown = ((int64_t)stack - use->stack) * hws_context_gpu(use->context)->threads;
        use->stack = (int64_t)stack;
        use->charged += grown;
        use->saved -= grown;
        instance->contexts_saved -= grown;
    }
    over = grown && usage->limit && usage->current + grown > usage->limit;
    pthread_mutex_unlock(&instance->lock);
    if (over) {
        hws_failure_capped(instance, HWS_KIND_CONTEXT, grown,
                           "the stack that a filter's kernel has grown");
        hws_instance_stop(instance);
    }
    if (grown)
        hws_memory_settle(instance, HWS_KIND_CONTEXT, 0, grown);
}
