/*
 * hwslim status --prometheus, in the text exposition format.
 *
 * A job's labels hold no pid, so a camera that restarts keeps its series. Jobs whose labels would
 * be the same are told apart by "index", which counts from the oldest.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "core/base/text.h"
#include "core/status/describe.h"
#include "tools/launcher/status.h"

typedef struct Series {
    const HwsSummary *job;
    char labels[2 * HWS_NAME_SIZE + 128];
} Series;

typedef struct Metric {
    const char *name, *help;
} Metric;

static const Metric gpu_metrics[] = {
    { "gpu_memory_free_bytes", "Free memory of the GPU." },
    { "gpu_memory_total_bytes", "All memory of the GPU." },
    { "gpu_jobs", "Jobs that run on the GPU." },
    { "gpu_encoder_sessions", "NVENC sessions that those jobs have open." },
};

/* The figure for an entry of gpu_metrics. */
static int64_t gpu_value(const StatusGpu *gpu, int metric)
{
    const int64_t values[HWS_COUNT(gpu_metrics)] = {
        gpu->card.memory.free,
        gpu->card.memory.total,
        gpu->jobs,
        gpu->sessions,
    };
    return values[metric];
}

static const Metric job_metrics[] = {
    { "job_memory_bytes", "GPU memory that the job holds." },
    { "job_memory_peak_bytes", "The most GPU memory that the job has held." },
    { "job_memory_estimated", "1 if those two figures include an estimate." },
    { "job_memory_limit_bytes", "The job's max_memory, if it has one." },
    { "job_memory_saved_bytes", "How much less GPU memory the job holds than under stock FFmpeg." },
    { "job_decoders", "NVDEC decoders that the job has open." },
    { "job_encoder_sessions", "NVENC sessions that the job has open." },
    { "job_on_server", "1 if the job runs on the server's context." },
    { "job_start_time_seconds", "When the job started, in seconds since 1970." },
};

/* The figure for an entry of job_metrics. */
static int64_t job_value(const HwsSummary *job, int metric)
{
    const int64_t values[HWS_COUNT(job_metrics)] = {
        job->usage.current,
        job->usage.peak,
        hws_usage_is_estimated(&job->usage),
        job->usage.limit ? job->usage.limit : HWS_UNKNOWN,
        job->saved,
        job->decoders,
        job->sessions,
        job->on_server,
        job->started == HWS_UNKNOWN ? HWS_UNKNOWN : job->started / HWS_SECOND,
    };
    return values[metric];
}

static void write_heading(FILE *file, const Metric *metric, const char *type)
{
    fprintf(file, "# HELP hwslim_%s %s\n# TYPE hwslim_%s %s\n", metric->name, metric->help,
            metric->name, type);
}

/* A figure that is unknown has no sample. */
static void write_sample(FILE *file, const Metric *metric, const char *labels, int64_t value)
{
    if (value != HWS_UNKNOWN)
        fprintf(file, "hwslim_%s%s%s%s %" PRId64 "\n", metric->name, *labels ? "{" : "", labels,
                *labels ? "}" : "", value);
}

static void write_single(FILE *file, const char *name, const char *help, int64_t value)
{
    const Metric metric = { name, help };

    write_heading(file, &metric, "gauge");
    write_sample(file, &metric, "", value);
}

static void write_gpus(FILE *file, const StatusView *view)
{
    for (int metric = 0; metric < HWS_COUNT(gpu_metrics); metric++) {
        write_heading(file, &gpu_metrics[metric], "gauge");
        for (const StatusGpu *gpu = view->gpus; gpu < view->gpus + view->gpu_count; gpu++) {
            char labels[96];

            snprintf(labels, sizeof(labels), "gpu=\"%d\",gpu_uuid=\"%s\"", gpu->card.index,
                     gpu->card.uuid);
            write_sample(file, &gpu_metrics[metric], labels, gpu_value(gpu, metric));
        }
    }
}

static void label_job(Series *series, const HwsSummary *job)
{
    char name[HWS_NAME_SIZE], *end = stpcpy(series->labels, "name=\"");

    memcpy(name, job->name, sizeof(name));
    for (const char *c = hws_text_make_printable(name); *c; c++) {
        if (*c == '"' || *c == '\\')
            *end++ = '\\';
        *end++ = *c;
    }
    sprintf(end, "\",gpu_uuid=\"%s\"", job->gpu_uuid);
    series->job = job;
}

static int compare_series(const void *left, const void *right)
{
    const Series *a = left, *b = right;
    int order = strcmp(a->labels, b->labels);

    return order ? order : (a->job > b->job) - (a->job < b->job);
}

/*
 * Names that differ can look the same once they are printable, so it is labels that are compared.
 */
static void label_jobs(Series *series, const HwsSnapshot *snapshot)
{
    for (int i = 0; i < snapshot->job_count; i++)
        label_job(&series[i], &snapshot->jobs[i].summary);
    qsort(series, snapshot->job_count, sizeof(*series), compare_series);
    for (int i = 0, index = 0; i < snapshot->job_count; i++) {
        char *labels = series[i].labels;
        bool repeats = i + 1 < snapshot->job_count && !strcmp(labels, series[i + 1].labels);

        sprintf(labels + strlen(labels), ",index=\"%d\"", index);
        index = repeats ? index + 1 : 0;
    }
}

static void write_jobs(FILE *file, const Series *series, int count)
{
    static const Metric by_kind = { "job_memory_by_kind_bytes",
                                    "GPU memory that the job holds, by what it is for." };

    for (int metric = 0; metric < HWS_COUNT(job_metrics); metric++) {
        write_heading(file, &job_metrics[metric], "gauge");
        for (int i = 0; i < count; i++)
            write_sample(file, &job_metrics[metric], series[i].labels,
                         job_value(series[i].job, metric));
    }
    write_heading(file, &by_kind, "gauge");
    for (int i = 0; i < count; i++) {
        const HwsUsage *usage = &series[i].job->usage;

        for (int kind = 0; kind < HWS_KIND_COUNT; kind++) {
            char labels[sizeof(series->labels) + 64];

            snprintf(labels, sizeof(labels), "%s,kind=\"%s\",estimated=\"%d\"", series[i].labels,
                     hws_kind_name(kind), hws_kind_is_estimated(usage, kind));
            write_sample(file, &by_kind, labels, usage->kinds[kind].current);
        }
    }
}

/* Every kind is there from the start, or increase() would miss its first failure. */
static void write_failures(FILE *file, const HwsSnapshot *snapshot)
{
    static const Metric failures = { "failures_total",
                                     "Jobs that failed, since the runtime folder was made." };

    write_heading(file, &failures, "counter");
    for (int kind = 0; kind < HWS_FAILURE_KINDS; kind++) {
        char labels[32];

        snprintf(labels, sizeof(labels), "kind=\"%s\"", hws_failure_name(kind));
        write_sample(file, &failures, labels, snapshot->failures[kind]);
    }
}

int status_write_prometheus(FILE *file, const StatusView *view)
{
    const HwsSnapshot *snapshot = &view->snapshot;
    Series *series = calloc(snapshot->job_count + 1, sizeof(*series));

    if (!series)
        return -ENOMEM;
    label_jobs(series, snapshot);
    write_gpus(file, view);
    write_single(file, "jobs", "Jobs that are running.", snapshot->job_count);
    write_jobs(file, series, snapshot->job_count);
    write_failures(file, snapshot);
    write_single(file, "skipped_records", "Records in the runtime folder that could not be used.",
                 snapshot->skipped);
    free(series);
    return 0;
}
