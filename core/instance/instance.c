#include <stdio.h>
#include <stdlib.h>

#include "core/instance/instance.h"

HwsInstance *hws_instance_new(const HwsSetup *setup)
{
    HwsInstance *instance = calloc(1, sizeof(*instance));
    struct timespec now;

    if (!instance)
        return NULL;
    instance->setup = *setup;
    instance->setup.default_name = NULL;
    instance->references = 1;
    pthread_mutex_init(&instance->choice_lock, NULL);
    pthread_mutex_init(&instance->lock, NULL);
    instance->account.usage.limit = setup->options.value[HWS_OPT_MAX_MEMORY];
    snprintf(instance->record.summary.name, HWS_NAME_SIZE, "%s",
             *setup->options.name ? setup->options.name : setup->default_name);
    clock_gettime(CLOCK_REALTIME, &now);
    instance->record.summary.started = now.tv_sec * HWS_SECOND + now.tv_nsec / 1000;
    return instance;
}

HwsInstance *hws_instance_ref(HwsInstance *instance)
{
    instance->references++;
    return instance;
}

void hws_instance_unref(HwsInstance *instance)
{
    if (--instance->references)
        return;
    for (HwsSeat *seat = instance->seats, *next; seat; seat = next) {
        next = seat->next;
        hws_claim_drop(&seat->admission);
        pthread_mutex_destroy(&seat->admission_lock);
        free(seat);
    }
    pthread_mutex_destroy(&instance->choice_lock);
    pthread_mutex_destroy(&instance->lock);
    free(instance);
}

void hws_instance_close(HwsInstance **instance)
{
    if (!*instance)
        return;
    hws_instance_lock(*instance);
    (*instance)->closed = true;
    hws_status_close(&(*instance)->status);
    hws_instance_publish_and_unlock(*instance);
    hws_instance_unref(*instance);
    *instance = NULL;
}

void hws_instance_amend(HwsInstance *instance, const HwsOptions *options)
{
    int64_t cap = options->value[HWS_OPT_MAX_MEMORY], *limit = &instance->account.usage.limit;

    hws_instance_lock(instance);
    if (*options->name)
        memcpy(instance->record.summary.name, options->name, HWS_NAME_SIZE);
    if (cap && (!*limit || cap < *limit))
        *limit = cap;
    hws_instance_publish_and_unlock(instance);
}

/* The caller holds the lock. */
static void complete_summary(HwsInstance *instance)
{
    HwsSummary *summary = &instance->record.summary;
    HwsUsage *usage = &summary->usage;

    *usage = instance->account.usage;
    summary->saved = instance->contexts_saved;
    for (const HwsSeat *seat = instance->seats; seat; seat = seat->next)
        summary->saved += seat->promised;
    if (!instance->unseen)
        return;
    usage->current = usage->peak = HWS_UNKNOWN;
    for (HwsKind kind = HWS_KIND_DECODERS; kind < HWS_KIND_COUNT; kind++)
        usage->kinds[kind].current = usage->kinds[kind].peak = HWS_UNKNOWN;
}

HwsSummary hws_instance_summary(HwsInstance *instance)
{
    HwsSummary summary;

    pthread_mutex_lock(&instance->lock);
    complete_summary(instance);
    summary = instance->record.summary;
    pthread_mutex_unlock(&instance->lock);
    return summary;
}

/*
 * Others leave room for what this instance may still take: what its decoders can grow by or, with a
 * cap, all that is left under it. That is claimed on the GPU to which it was first admitted.
 */
static void update_claims(HwsInstance *instance)
{
    const HwsUsage *usage = &instance->account.usage;
    int64_t left = usage->limit ? HWS_MAX(usage->limit - usage->current, 0) : INT64_MAX;
    bool cap_claimed = !usage->limit;

    for (HwsSeat *seat = instance->seats; seat; seat = seat->next) {
        int64_t wanted = HWS_MIN(seat->promised, left);

        if (!cap_claimed && seat->admitted) {
            cap_claimed = true;
            wanted = left;
        }
        if (instance->closed)
            wanted = 0;
        if (wanted != seat->claimed)
            hws_process_claim(instance->setup.process, &seat->gpu, wanted - seat->claimed);
        seat->claimed = wanted;
    }
}

void hws_instance_lock(HwsInstance *instance)
{
    pthread_mutex_lock(&instance->lock);
}

void hws_instance_publish_and_unlock(HwsInstance *instance)
{
    HwsReport *report = instance->setup.process->report;
    int saved_errno = errno;

    complete_summary(instance);
    update_claims(instance);
    /* A process that never asks for a GPU is not shown. */
    if (instance->seats && !instance->shown && !instance->closed) {
        instance->shown = true;
        instance->status = hws_status_open();
    }
    hws_status_publish(instance->status, &instance->record.summary);
    if (instance->setup.is_device)
        hws_report_device(report, &instance->report_slot, &instance->record);
    else
        hws_report_job(report, &instance->record);
    pthread_mutex_unlock(&instance->lock);
    errno = saved_errno;
}

/* Where the seat for a GPU is, or else the end of the list. The caller holds the lock. */
static HwsSeat **find_seat(HwsInstance *instance, int device)
{
    HwsSeat **link = &instance->seats;

    while (*link && (*link)->gpu.device != device)
        link = &(*link)->next;
    return link;
}

int hws_instance_seat(HwsInstance *instance, HwsSeat **seat, int device, const HwsLog *log)
{
    HwsSeat **link;
    HwsGpu gpu;
    int ret = 0;

    pthread_mutex_lock(&instance->lock);
    *seat = *find_seat(instance, device);
    pthread_mutex_unlock(&instance->lock);
    if (*seat || (ret = hws_gpu_get(&gpu, device, log)) < 0)
        return ret;

    hws_instance_lock(instance);
    link = find_seat(instance, device);
    if (!*link && (*link = calloc(1, sizeof(**link)))) {
        (*link)->gpu = gpu;
        pthread_mutex_init(&(*link)->admission_lock, NULL);
        memcpy(instance->record.summary.gpu_uuid, instance->seats->gpu.uuid, sizeof(gpu.uuid));
    }
    *seat = *link;
    hws_instance_publish_and_unlock(instance);
    return *seat ? 0 : hws_fail(log, -ENOMEM, "out of host memory");
}

HwsSeat *hws_instance_current_seat(HwsInstance *instance)
{
    HwsSeat *seat = NULL;
    CUdevice device;

    if (!instance->setup.driver->cuCtxGetDevice(&device) &&
        hws_instance_seat(instance, &seat, device, &instance->setup.log) >= 0)
        return seat;
    pthread_mutex_lock(&instance->lock);
    seat = instance->seats;
    pthread_mutex_unlock(&instance->lock);
    return seat;
}

void hws_instance_stop(HwsInstance *instance)
{
    instance->stopping = true;
    if (instance->setup.stop)
        instance->setup.stop(NULL);
}

bool hws_instance_notice(HwsInstance *instance, HwsNotice notice)
{
    bool first;

    pthread_mutex_lock(&instance->lock);
    first = !(instance->notices >> notice & 1);
    instance->notices |= 1U << notice;
    pthread_mutex_unlock(&instance->lock);
    return first;
}
