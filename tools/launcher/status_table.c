/* hwslim status, for people. Names come last on their lines, so they cannot upset the columns. */
#include <inttypes.h>

#include "core/base/lockfile.h"
#include "core/base/text.h"
#include "core/status/describe.h"
#include "tools/launcher/status.h"

#define ROW "%-3s %8s %6s %9s %9s %9s %9s %5s %5s  %-6s  "

typedef struct Cell {
    char text[32];
} Cell;

static Cell number(int64_t value, const char *before, const char *after)
{
    Cell cell = { "?" };

    if (value != HWS_UNKNOWN)
        snprintf(cell.text, sizeof(cell.text), "%s%" PRId64 "%s", before, value, after);
    return cell;
}

static Cell size(int64_t bytes, bool estimated)
{
    if (bytes > 0 && !hws_mib(bytes))
        return number(1, estimated ? "~<" : "<", "MiB");
    return number(bytes == HWS_UNKNOWN ? bytes : hws_mib(bytes), estimated ? "~" : "", "MiB");
}

static Cell age(const HwsSnapshot *snapshot, int64_t since)
{
    int64_t seconds =
        since == HWS_UNKNOWN ? since : HWS_MAX(snapshot->time - since, 0) / HWS_SECOND;

    if (seconds < 120)
        return number(seconds, "", "s");
    if (seconds < 2 * INT64_C(3600))
        return number(seconds / 60, "", "min");
    if (seconds < 2 * INT64_C(86400))
        return number(seconds / 3600, "", "h");
    return number(seconds / 86400, "", "d");
}

static void write_text(FILE *file, const char *before, const char *text, const char *after)
{
    char copy[1024];

    snprintf(copy, sizeof(copy), "%s", *text ? text : "-");
    fprintf(file, "%s%s%s", before, hws_text_make_printable(copy), after);
}

static void write_gpus(FILE *file, const StatusView *view)
{
    if (!view->has_nvml)
        fputs("The GPUs' memory is unknown without NVML. " HWS_NVML_REMEDY ".\n", file);
    else if (!view->gpu_count)
        fputs("NVML lists no GPU.\n", file);
    for (const StatusGpu *gpu = view->gpus; gpu < view->gpus + view->gpu_count; gpu++) {
        fprintf(file, "GPU %d: %s, %s free of %s; jobs: %d, NVENC sessions: %d\n", gpu->card.index,
                gpu->card.name, size(gpu->card.memory.free, false).text,
                size(gpu->card.memory.total, false).text, gpu->jobs, gpu->sessions);
    }
}

static void write_kinds(FILE *file, const HwsUsage *usage)
{
    for (int kind = 0; kind < HWS_KIND_COUNT; kind++) {
        fprintf(file, "%s%s %s", kind ? ", " : "    ", hws_kind_name(kind),
                size(usage->kinds[kind].current, hws_kind_is_estimated(usage, kind)).text);
    }
    fputc('\n', file);
}

static void write_job(FILE *file, const StatusView *view, const HwsListedJob *job, bool by_kind)
{
    const HwsSummary *summary = &job->summary;
    const HwsUsage *usage = &summary->usage;
    const StatusGpu *gpu = status_find_gpu(view, summary->gpu_uuid);
    bool estimated = hws_usage_is_estimated(usage);

    fprintf(file, ROW,
            *summary->gpu_uuid ? number(gpu ? gpu->card.index : HWS_UNKNOWN, "", "").text : "-",
            number(job->pid, "", job->foreign_pid ? "*" : "").text,
            age(&view->snapshot, summary->started).text, size(usage->current, estimated).text,
            size(usage->peak, estimated).text, usage->limit ? size(usage->limit, false).text : "-",
            size(summary->saved, false).text, number(summary->decoders, "", "").text,
            number(summary->sessions, "", "").text, summary->on_server ? "yes" : "no");
    write_text(file, "", summary->name, "\n");
    if (by_kind)
        write_kinds(file, usage);
    if (*summary->server_note)
        write_text(file, "    not on the server: ", summary->server_note, "\n");
}

static void write_jobs(FILE *file, const StatusView *view, int lines, bool by_kind)
{
    const HwsSnapshot *snapshot = &view->snapshot;
    bool estimated = false, foreign = false;
    int shown = 0;

    fprintf(file, "\n" ROW "NAME\n", "GPU", "PID", "AGE", "CURRENT", "PEAK", "CAP", "SAVED",
            "NVDEC", "NVENC", "SERVER");
    for (; shown < snapshot->job_count; shown++) {
        const HwsListedJob *job = &snapshot->jobs[shown];

        lines -= 1 + by_kind + !!*job->summary.server_note;
        if (lines < 0 && shown)
            break;
        write_job(file, view, job, by_kind);
        estimated |= hws_usage_is_estimated(&job->summary.usage);
        foreign |= job->foreign_pid;
    }
    if (shown < snapshot->job_count)
        fprintf(file, "... and %d more\n", snapshot->job_count - shown);
    if (estimated)
        fputs("~ includes an estimate\n", file);
    if (foreign)
        fputs("* the job's pid in its own container, not here\n", file);
}

static void write_failures(FILE *file, const HwsSnapshot *snapshot)
{
    static const char *const words[] = { "refused", "capped", "out of memory", "other" };

    for (int kind = 0; kind < HWS_FAILURE_KINDS; kind++)
        fprintf(file, "%s%" PRId64 " %s", kind ? ", " : "\nFailures: ", snapshot->failures[kind],
                words[kind]);
    fputc('\n', file);
    for (int i = 0; i < snapshot->cause_count; i++) {
        const HwsCauseRecord *cause = &snapshot->causes[i].record;

        fprintf(file, "%6s ago, %s: ", age(snapshot, cause->time).text, words[cause->failure]);
        write_text(file, "", cause->name, ": ");
        write_text(file, "", cause->cause, "\n");
    }
}

void status_write_table(FILE *file, const StatusView *view, int max_lines, bool by_kind)
{
    const HwsSnapshot *snapshot = &view->snapshot;
    /* Eight for headings and notes. A cause is long, and is likely to wrap twice. */
    int other_lines = 8 + HWS_MAX(view->gpu_count, 2) + 3 * snapshot->cause_count;

    write_gpus(file, view);
    if (snapshot->job_count)
        write_jobs(file, view, max_lines - other_lines, by_kind);
    else
        write_text(file, "\nNo job is running with the runtime folder ", hws_runtime_dir(), "\n");
    write_failures(file, snapshot);
    if (snapshot->skipped)
        fprintf(file,
                "Records left out as damaged, too many, or from a later hwslim: %" PRId64 "\n",
                snapshot->skipped);
}
