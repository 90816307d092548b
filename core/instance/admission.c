#include "core/instance/admission.h"
#include "core/instance/failure.h"

static int pass_gate(HwsInstance *instance, HwsClaim *claim, HwsGpu *gpu, const HwsOptions *options,
                     int index, const HwsLog *log)
{
    const HwsWait wait = { hws_now() + options->value[HWS_OPT_WAIT], instance->setup.interrupted };

    hws_claim_drop(claim);
    return hws_gate_admit(claim, gpu, options, index, &wait, log);
}

/* The caller holds the seat's admission_lock. */
static void mark_admitted(HwsInstance *instance, HwsSeat *seat, int64_t since)
{
    seat->waited = hws_now() - since;
    hws_instance_lock(instance);
    seat->admitted = true;
    hws_instance_publish_and_unlock(instance);
}

/* From its admission on, such an instance claims all that is left under its cap. */
static bool is_capped(HwsInstance *instance)
{
    return hws_instance_summary(instance).usage.limit;
}

static int admit_to_seat(HwsInstance *instance, HwsSeat *seat, const HwsOptions *options,
                         bool again, const HwsLog *log)
{
    int64_t start = hws_now();
    HwsOptions settled;
    HwsGpu gpu;
    int ret = 0;

    /* It would be waiting for its own claim. */
    again &= !is_capped(instance);
    if (seat->admitted && !again)
        return 0;
    settled = *options;
    *settled.device = '\0';
    pthread_mutex_lock(&seat->admission_lock);
    if ((!seat->admitted || again) &&
        (ret = pass_gate(instance, &seat->admission, &gpu, &settled, seat->gpu.device, log)) >= 0)
        mark_admitted(instance, seat, start);
    pthread_mutex_unlock(&seat->admission_lock);
    return ret;
}

/* The caller holds choice_lock. */
static int choose_seat(HwsInstance *instance, const HwsOptions *options, const HwsLog *log)
{
    int64_t start = hws_now();
    HwsClaim claim = { 0 };
    HwsSeat *seat;
    HwsGpu gpu;
    int ret = pass_gate(instance, &claim, &gpu, options, 0, log);

    if (ret >= 0 && (ret = hws_instance_seat(instance, &seat, gpu.device, log)) >= 0) {
        pthread_mutex_lock(&seat->admission_lock);
        hws_claim_move(&seat->admission, &claim);
        mark_admitted(instance, seat, start);
        pthread_mutex_unlock(&seat->admission_lock);
        instance->chosen = seat;
    }
    hws_claim_drop(&claim);
    return ret;
}

static int admit(HwsInstance *instance, HwsSeat **seat, const HwsOptions *options, int index,
                 bool again, const HwsLog *log)
{
    HwsGpu named = { .device = index };
    int ret = 0;

    if (!strcmp(options->device, "auto")) {
        pthread_mutex_lock(&instance->choice_lock);
        if (!instance->chosen) {
            ret = choose_seat(instance, options, log);
            again = false;
        }
        *seat = instance->chosen;
        pthread_mutex_unlock(&instance->choice_lock);
    } else if (!*options->device || (ret = hws_gpu_find(&named, options->device, log)) >= 0) {
        ret = hws_instance_seat(instance, seat, named.device, log);
    }
    return ret < 0 ? ret : admit_to_seat(instance, *seat, options, again, log);
}

int hws_instance_admit(HwsInstance *instance, HwsSeat **seat, const HwsOptions *options, int index,
                       bool again, const HwsLog *log)
{
    HwsCapture capture;
    int ret = admit(instance, seat, options, index, again, hws_capture_start(&capture, log));

    if (ret < 0 && ret != -EINTR)
        hws_failure_record(instance, ret == -ENOMEM ? HWS_FAILURE_REFUSED : HWS_FAILURE_OTHER, ret,
                           capture.cause);
    return ret;
}

void hws_seat_settle(HwsInstance *instance, HwsSeat *seat, int64_t used)
{
    /* A thread that holds the lock is waiting to be admitted again, with a claim of its own. */
    if (pthread_mutex_trylock(&seat->admission_lock))
        return;
    if (is_capped(instance))
        hws_claim_drop(&seat->admission);
    else if (seat->waited >= 0)
        hws_gate_settle(&seat->admission, &seat->gpu, used);
    seat->waited = -1;
    pthread_mutex_unlock(&seat->admission_lock);
}
