#include <stdarg.h>
#include <stdio.h>

#include "core/instance/failure.h"

#define QUIET_TIME (10 * HWS_SECOND)

void hws_failure_record(HwsInstance *instance, HwsFailure failure, int error, const char *cause)
{
    HwsInstanceRecord *record = &instance->record;
    bool counted;
    HwsSummary summary;

    hws_instance_lock(instance);
    if (!*record->cause) {
        snprintf(record->cause, sizeof(record->cause), "%s", cause);
        record->failure = failure;
        record->error = error;
    }
    counted = instance->counted_failures >> failure & 1;
    instance->counted_failures |= 1U << failure;
    hws_instance_publish_and_unlock(instance);
    if (!counted) {
        summary = hws_instance_summary(instance);
        hws_status_note_failure(&summary, failure, cause);
    }
}

void hws_failure_log(HwsInstance *instance, HwsFailure failure, HwsKind kind, const char *format,
                     ...)
{
    int64_t *quiet_until = &instance->quiet_until[failure][kind], now = hws_now();
    char cause[sizeof(instance->record.cause)];
    va_list arguments;
    bool quiet;

    pthread_mutex_lock(&instance->lock);
    if (!(quiet = now < *quiet_until))
        *quiet_until = now + QUIET_TIME;
    pthread_mutex_unlock(&instance->lock);
    if (quiet)
        return;
    va_start(arguments, format);
    vsnprintf(cause, sizeof(cause), format, arguments);
    va_end(arguments);
    hws_log(&instance->setup.log, HWS_ERROR, "%s", cause);
    hws_failure_record(instance, failure, failure == HWS_FAILURE_OTHER ? -EIO : -ENOMEM, cause);
}

/* Rounded up, so that no request is said to need nothing. */
static int request_mib(int64_t bytes)
{
    return (int)HWS_MIN((bytes + HWS_MIB - 1) / HWS_MIB, INT_MAX);
}

void hws_failure_out_of_memory(HwsInstance *instance, HwsKind kind, int64_t bytes, const char *what)
{
    const HwsDriver *driver = instance->setup.driver;
    char figures[64] = "";
    CUdevice device = 0;
    size_t free, total;

    driver->cuCtxGetDevice(&device);
    if (!driver->cuMemGetInfo(&free, &total))
        snprintf(figures, sizeof(figures), "it has %d MiB free of %d, and ", hws_mib((int64_t)free),
                 hws_mib((int64_t)total));
    hws_failure_log(
        instance, HWS_FAILURE_OUT_OF_MEMORY, kind,
        "GPU %d is out of memory: %s%s needs %s%d MiB. Stop a job, or let this one wait "
        "for room with min_free",
        device, figures, what, kind == HWS_KIND_ENCODERS ? "an estimated " : "",
        request_mib(bytes));
}

void hws_failure_capped(HwsInstance *instance, HwsKind kind, int64_t bytes, const char *what)
{
    HwsSummary summary = hws_instance_summary(instance);
    char limit[32], use[160];

    hws_failure_log(
        instance, HWS_FAILURE_CAPPED, kind,
        "%s has reached max_memory=%s: it holds %s, and %s needs %s%d MiB. Raise max_memory",
        summary.name, hws_number_format(limit, HWS_UNIT_BYTES, summary.usage.limit),
        hws_usage_describe(use, &summary.usage), what,
        kind == HWS_KIND_ENCODERS ? "an estimated " : "", request_mib(bytes));
}

static void write_captured(void *opaque, HwsLevel level, const char *line)
{
    HwsCapture *capture = opaque;

    if (level == HWS_ERROR)
        snprintf(capture->cause, sizeof(capture->cause), "%s", line);
    hws_log(capture->next, level, "%s", line);
}

const HwsLog *hws_capture_start(HwsCapture *capture, const HwsLog *next)
{
    *capture = (HwsCapture){ { write_captured, capture }, next };
    return &capture->log;
}
