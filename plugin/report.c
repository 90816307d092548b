#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/base/json.h"
#include "plugin/process.h"
#include "plugin/report.h"

#define FORMAT_VERSION 1

/* A process may open devices for months, so only the first ones are listed. */
#define MAX_RECORDS 256

static struct {
    pthread_mutex_t lock;
    pid_t owner; /* a forked child inherits our exit handlers, but not the job */
    int handlers;
    bool done;
    HwsFootprint contexts[MAX_RECORDS];
    HwsDecoderRecord decoders[MAX_RECORDS];
    int context_count, decoder_count;
    int64_t omitted;
} report = { .lock = PTHREAD_MUTEX_INITIALIZER };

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

/* Each further user would have had a context of its own, and is given one as small as this. */
static int64_t context_saving(const HwsFootprint *context)
{
    if (context->stack_saved == HWS_UNKNOWN)
        return HWS_UNKNOWN;
    return context->stack_saved * context->peak_users +
           HWS_MAX(context->size, 0) * (context->peak_users - 1);
}

void hws_report_context_start(const HwsFootprint *context)
{
    char a[32], b[32], c[32], d[32];

    if (context->users > 1) {
        hws_log(&hws_stderr, HWS_VERBOSE, "GPU %d: sharing the context, now among %d users",
                context->gpu.device, context->users);
        return;
    }
    hws_log(&hws_stderr, HWS_VERBOSE,
            "GPU %d (%s): %s context with stack_size=%s (was %s), printf_fifo_size=%s, "
            "malloc_heap_size=%s",
            context->gpu.device, context->gpu.name, kind_name(context->kind),
            figure(a, context->applied[HWS_OPT_STACK_SIZE]),
            figure(b, context->initial[HWS_OPT_STACK_SIZE]),
            figure(c, context->applied[HWS_OPT_PRINTF_FIFO_SIZE]),
            figure(d, context->applied[HWS_OPT_MALLOC_HEAP_SIZE]));
}

static void log_context_end(const HwsFootprint *context)
{
    int64_t stack = context->current[HWS_OPT_STACK_SIZE];
    char a[32], b[32], c[32];

    if (context->kind == HWS_CONTEXT_OWN)
        hws_log(&hws_stderr, HWS_VERBOSE,
                "GPU %d: the context ends with stack_size=%s%s; users: %d; MiB taken: %s; MiB "
                "saved: %s",
                context->gpu.device, figure(a, stack),
                stack > context->applied[HWS_OPT_STACK_SIZE] ? " (regrown by the driver)" : "",
                context->peak_users, figure_mib(b, context->size),
                figure_mib(c, context_saving(context)));
}

void hws_report_context_end(const HwsFootprint *context)
{
    if (!hws_process()->reporting)
        return;
    log_context_end(context);
    pthread_mutex_lock(&report.lock);
    if (report.context_count < MAX_RECORDS)
        report.contexts[report.context_count++] = *context;
    else
        report.omitted++;
    pthread_mutex_unlock(&report.lock);
}

void hws_report_decoder(const HwsDecoderRecord *decoder)
{
    if (!hws_process()->reporting)
        return;
    hws_log(&hws_stderr, HWS_VERBOSE, "a %dx%d decoder used %d of %d surfaces; MiB saved: %d",
            decoder->width, decoder->height, decoder->used, decoder->asked,
            hws_mib(decoder->saved));
    pthread_mutex_lock(&report.lock);
    if (report.decoder_count < MAX_RECORDS)
        report.decoders[report.decoder_count++] = *decoder;
    else
        report.omitted++;
    pthread_mutex_unlock(&report.lock);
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

static void write_report(FILE *file)
{
    HwsJson json = { .file = file };

    hws_json_open(&json, NULL, '{');
    hws_json_integer(&json, "format_version", FORMAT_VERSION);
    hws_json_string(&json, "hwslim_version", HWSLIM_VERSION);
    hws_json_integer(&json, "pid", report.owner);
    hws_json_open(&json, "contexts", '[');
    for (int i = 0; i < report.context_count; i++)
        write_context(&json, &report.contexts[i]);
    hws_json_close(&json, ']');
    hws_json_open(&json, "decoders", '[');
    for (int i = 0; i < report.decoder_count; i++) {
        const HwsDecoderRecord *decoder = &report.decoders[i];
        hws_json_open(&json, NULL, '{');
        hws_json_integer(&json, "width", decoder->width);
        hws_json_integer(&json, "height", decoder->height);
        hws_json_integer(&json, "surfaces_asked", decoder->asked);
        hws_json_integer(&json, "surfaces_used", decoder->used);
        hws_json_integer(&json, "saved_bytes", decoder->saved);
        hws_json_close(&json, '}');
    }
    hws_json_close(&json, ']');
    hws_json_integer(&json, "omitted", report.omitted);
    hws_json_close(&json, '}');
}

static void save_report(const char *pattern)
{
    char path[2 * PATH_MAX];
    size_t length = 0;
    FILE *file;

    for (; *pattern && length < sizeof(path) - 16; pattern++) {
        if (pattern[0] == '%' && pattern[1] == 'p')
            length += (size_t)snprintf(path + length, 16, "%d", (int)report.owner);
        else
            path[length++] = *pattern;
        pattern += pattern[0] == '%' && (pattern[1] == 'p' || pattern[1] == '%');
    }
    path[length] = '\0';
    if ((file = fopen(path, "we"))) {
        write_report(file);
        if (!(ferror(file) | fclose(file)))
            return;
    }
    hws_log(&hws_stderr, HWS_ERROR, "cannot write the report to %s: %s", path, strerror(errno));
}

static void finish(void)
{
    int alive;

    if (report.owner != getpid())
        return;
    pthread_mutex_lock(&report.lock);
    if (!report.done) {
        report.done = true;
        alive = hws_context_list(report.contexts + report.context_count,
                                 MAX_RECORDS - report.context_count);
        while (alive--)
            log_context_end(&report.contexts[report.context_count++]);
        if (!report.context_count)
            hws_log(&hws_stderr, HWS_VERBOSE, "FFmpeg made no CUDA context, so none was shrunk");
        if (*hws_process()->options.report)
            save_report(hws_process()->options.report);
    }
    pthread_mutex_unlock(&report.lock);
}

void hws_report_at_exit(void)
{
    pthread_mutex_lock(&report.lock);
    /* Once as an ffmpeg command starts, and once when the driver has. */
    if (report.handlers++ < 2) {
        report.owner = getpid();
        atexit(finish);
    }
    report.handlers = HWS_MIN(report.handlers, 2);
    pthread_mutex_unlock(&report.lock);
}
