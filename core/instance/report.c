#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/base/json.h"
#include "core/driver/nvenc.h"
#include "core/instance/report.h"
#include "core/status/describe.h"

#define FORMAT_VERSION 1

/* A process may open devices for months, so only the first ones are listed. */
#define MAX_RECORDS 256

struct HwsReport {
    pthread_mutex_t lock;
    char pattern[PATH_MAX];
    bool has_job;
    HwsInstanceRecord job, first_failed, devices[MAX_RECORDS];
    HwsFootprint contexts[MAX_RECORDS];
    HwsDecoderRecord decoders[MAX_RECORDS];
    int device_count, context_count, decoder_count;
    int64_t omitted;
};

static const char *kind_name(HwsContextKind kind)
{
    return hws_option_table[HWS_OPT_CONTEXT].names[kind].name;
}

static const char *figure(char text[32], int64_t value)
{
    if (value == HWS_UNKNOWN)
        return "unknown";
    snprintf(text, 32, "%" PRId64, value);
    return text;
}

static const char *figure_mib(char text[32], int64_t bytes)
{
    return figure(text, bytes == HWS_UNKNOWN ? bytes : hws_mib(bytes));
}

static int64_t context_saving(const HwsFootprint *context)
{
    int64_t first = hws_footprint_saving(context, true);

    if (first == HWS_UNKNOWN)
        return HWS_UNKNOWN;
    return first + hws_footprint_saving(context, false) * (context->peak_users - 1);
}

void hws_describe_context_start(const HwsFootprint *context, const HwsLog *log)
{
    char a[32], b[32], c[32], d[32];

    if (context->users > 1) {
        hws_log(log, HWS_VERBOSE, "GPU %d: sharing the context, now among %d users",
                context->gpu.device, context->users);
        return;
    }
    hws_log(log, HWS_VERBOSE,
            "GPU %d (%s): %s context with stack_size=%s (was %s), printf_fifo_size=%s, "
            "malloc_heap_size=%s",
            context->gpu.device, context->gpu.name,
            context->remote ? "the server's" : kind_name(context->kind),
            figure(a, context->applied[HWS_OPT_STACK_SIZE]),
            figure(b, context->initial[HWS_OPT_STACK_SIZE]),
            figure(c, context->applied[HWS_OPT_PRINTF_FIFO_SIZE]),
            figure(d, context->applied[HWS_OPT_MALLOC_HEAP_SIZE]));
}

void hws_describe_context_end(const HwsFootprint *context, const HwsLog *log)
{
    int64_t stack = context->current[HWS_OPT_STACK_SIZE];
    char a[32], b[32], c[32];

    if (context->kind == HWS_CONTEXT_OWN && !context->remote)
        hws_log(log, HWS_VERBOSE,
                "GPU %d: the context ends with stack_size=%s%s; users: %d; MiB taken: %s; MiB "
                "saved: %s",
                context->gpu.device, figure(a, stack),
                stack > context->applied[HWS_OPT_STACK_SIZE] ? " (regrown by the driver)" : "",
                context->peak_users, figure_mib(b, context->size),
                figure_mib(c, context_saving(context)));
}

HwsReport *hws_report_new(const char *pattern)
{
    HwsReport *report = calloc(1, sizeof(*report));

    if (report) {
        pthread_mutex_init(&report->lock, NULL);
        snprintf(report->pattern, sizeof(report->pattern), "%s", pattern);
    }
    return report;
}

/* The index for one more record of a list, or -1 if that is full. The caller holds the lock. */
static int append(HwsReport *report, int *count)
{
    if (*count < MAX_RECORDS)
        return (*count)++;
    report->omitted++;
    return -1;
}

void hws_report_context(HwsReport *report, const HwsFootprint *context)
{
    int index;

    if (!report)
        return;
    pthread_mutex_lock(&report->lock);
    if ((index = append(report, &report->context_count)) >= 0)
        report->contexts[index] = *context;
    pthread_mutex_unlock(&report->lock);
}

void hws_report_decoder(HwsReport *report, const HwsDecoderRecord *decoder)
{
    int index;

    if (!report)
        return;
    pthread_mutex_lock(&report->lock);
    if ((index = append(report, &report->decoder_count)) >= 0)
        report->decoders[index] = *decoder;
    pthread_mutex_unlock(&report->lock);
}

static void keep_first_failure(HwsReport *report, const HwsInstanceRecord *record)
{
    if (*record->cause && !*report->first_failed.cause)
        report->first_failed = *record;
}

void hws_report_job(HwsReport *report, const HwsInstanceRecord *job)
{
    if (!report)
        return;
    pthread_mutex_lock(&report->lock);
    report->has_job = true;
    report->job = *job;
    keep_first_failure(report, job);
    pthread_mutex_unlock(&report->lock);
}

void hws_report_device(HwsReport *report, int *slot, const HwsInstanceRecord *device)
{
    if (!report)
        return;
    pthread_mutex_lock(&report->lock);
    /* The slot is an index plus 1, or -1 for a device that was left out. */
    if (!*slot && !(*slot = append(report, &report->device_count) + 1))
        *slot = -1;
    if (*slot > 0)
        report->devices[*slot - 1] = *device;
    keep_first_failure(report, device);
    pthread_mutex_unlock(&report->lock);
}

static void write_context(HwsJson *json, const HwsFootprint *context)
{
    hws_json_open(json, NULL, '{');
    hws_json_integer(json, "gpu", context->gpu.device);
    hws_json_string(json, "gpu_name", context->gpu.name);
    hws_json_string(json, "gpu_uuid", context->gpu.uuid);
    hws_json_string(json, "kind", kind_name(context->kind));
    for (int id = 0; id < HWS_LIMIT_COUNT; id++) {
        hws_json_open(json, hws_option_table[id].name, '{');
        hws_json_integer(json, "initial", context->initial[id]);
        hws_json_integer(json, "applied", context->applied[id]);
        /* A borrowed context ends when its owner says so, unseen. */
        hws_json_integer(json, "final",
                         context->kind == HWS_CONTEXT_OWN ? context->current[id] : HWS_UNKNOWN);
        hws_json_close(json, '}');
    }
    hws_json_integer(json, "peak_users", context->peak_users);
    hws_json_integer(json, "size_bytes", context->size);
    hws_json_integer(json, "saved_bytes", context_saving(context));
    hws_json_close(json, '}');
}

static void write_decoder(HwsJson *json, const HwsDecoderRecord *decoder)
{
    hws_json_open(json, NULL, '{');
    hws_json_integer(json, "width", decoder->width);
    hws_json_integer(json, "height", decoder->height);
    hws_json_integer(json, "surfaces_asked", decoder->asked);
    hws_json_integer(json, "surfaces_used", decoder->used);
    hws_json_integer(json, "saved_bytes", decoder->saved);
    hws_json_close(json, '}');
}

static void write_usage(HwsJson *json, const HwsUsage *usage)
{
    hws_json_open(json, "memory", '{');
    hws_usage_write_json(json, usage);
    hws_json_close(json, '}');
}

static const char *error_name(int error)
{
    switch (error) {
    case HWS_ERROR_SESSION_CAP:
        return "session_cap";
    case HWS_ERROR_NO_NVENC:
        return "no_nvenc";
    case HWS_ERROR_DRIVER_TOO_OLD:
        return "driver_too_old";
    case HWS_ERROR_NO_DRIVER:
        return "no_driver";
    default:
        return NULL;
    }
}

static void write_failure(HwsJson *json, const HwsInstanceRecord *record)
{
    if (!*record->cause) {
        hws_json_string(json, "failure", NULL);
        return;
    }
    hws_json_open(json, "failure", '{');
    hws_json_string(json, "kind", hws_failure_name(record->failure));
    hws_json_string(json, "error", error_name(record->error));
    hws_json_string(json, "cause", record->cause);
    hws_json_close(json, '}');
}

static void write_job(HwsJson *json, const HwsReport *report)
{
    const HwsSummary *job = &report->job.summary;
    unsigned api = report->job.nvenc_api;
    char version[32];

    hws_json_string(json, "name", report->has_job ? job->name : program_invocation_short_name);
    if (report->has_job)
        write_usage(json, &job->usage);
    else
        hws_json_string(json, "memory", NULL);
    write_failure(json, &report->first_failed);
    hws_json_bool(json, "on_server", job->on_server);
    hws_json_string(json, "server_note", *job->server_note ? job->server_note : NULL);
    snprintf(version, sizeof(version), "%u.%u", api & 0xffffff, api >> 24);
    hws_json_string(json, "nvenc_api", api ? version : NULL);
}

static void write_report(FILE *file, const HwsReport *report)
{
    HwsJson json = { .file = file };

    hws_json_open(&json, NULL, '{');
    hws_json_integer(&json, "format_version", FORMAT_VERSION);
    hws_json_string(&json, "hwslim_version", HWSLIM_VERSION);
    hws_json_integer(&json, "pid", getpid());
    write_job(&json, report);
    hws_json_open(&json, "devices", '[');
    for (int i = 0; i < report->device_count; i++) {
        hws_json_open(&json, NULL, '{');
        hws_json_string(&json, "name", report->devices[i].summary.name);
        write_usage(&json, &report->devices[i].summary.usage);
        write_failure(&json, &report->devices[i]);
        hws_json_close(&json, '}');
    }
    hws_json_close(&json, ']');
    hws_json_open(&json, "contexts", '[');
    for (int i = 0; i < report->context_count; i++)
        write_context(&json, &report->contexts[i]);
    hws_json_close(&json, ']');
    hws_json_open(&json, "decoders", '[');
    for (int i = 0; i < report->decoder_count; i++)
        write_decoder(&json, &report->decoders[i]);
    hws_json_close(&json, ']');
    hws_json_integer(&json, "omitted", report->omitted);
    hws_json_close(&json, '}');
}

static void expand_pattern(char path[2 * PATH_MAX], const char *pattern)
{
    size_t length = 0;

    for (; *pattern && length < 2 * PATH_MAX - 16; pattern++) {
        if (pattern[0] == '%' && pattern[1] == 'p')
            length += (size_t)snprintf(path + length, 16, "%d", (int)getpid());
        else
            path[length++] = *pattern;
        pattern += pattern[0] == '%' && (pattern[1] == 'p' || pattern[1] == '%');
    }
    path[length] = '\0';
}

void hws_report_save(HwsReport *report, const HwsLog *log)
{
    char path[2 * PATH_MAX];
    FILE *file;

    if (!report)
        return;
    expand_pattern(path, report->pattern);
    if ((file = fopen(path, "we"))) {
        pthread_mutex_lock(&report->lock);
        write_report(file, report);
        pthread_mutex_unlock(&report->lock);
        if (!(ferror(file) | fclose(file)))
            return;
    }
    hws_log(log, HWS_ERROR, "cannot write the report to %s: %s", path, strerror(errno));
}
