/* hwslim status --json. Fields are only ever added; doc/status.md lists them. */
#include "core/status/describe.h"
#include "tools/launcher/status.h"

static const char *text_or_null(const char *text)
{
    return *text ? text : NULL;
}

static int64_t seconds(int64_t time)
{
    return time == HWS_UNKNOWN ? time : time / HWS_SECOND;
}

static void write_gpu(HwsJson *json, const StatusGpu *gpu)
{
    hws_json_open(json, NULL, '{');
    hws_json_integer(json, "index", gpu->card.index);
    hws_json_string(json, "uuid", gpu->card.uuid);
    hws_json_string(json, "name", gpu->card.name);
    hws_json_integer(json, "free_bytes", gpu->card.memory.free);
    hws_json_integer(json, "total_bytes", gpu->card.memory.total);
    hws_json_integer(json, "jobs", gpu->jobs);
    hws_json_integer(json, "decoders", gpu->decoders);
    hws_json_integer(json, "sessions", gpu->sessions);
    hws_json_close(json, '}');
}

static void write_job(HwsJson *json, const HwsListedJob *job, int64_t now)
{
    const HwsSummary *summary = &job->summary;
    int64_t started = summary->started;

    hws_json_open(json, NULL, '{');
    hws_json_string(json, "name", summary->name);
    hws_json_integer(json, "pid", job->pid);
    hws_json_bool(json, "other_pid_namespace", job->foreign_pid);
    hws_json_integer(json, "uid", job->uid);
    hws_json_string(json, "gpu_uuid", text_or_null(summary->gpu_uuid));
    hws_json_integer(json, "start_time", seconds(started));
    hws_json_integer(json, "age_seconds",
                     started == HWS_UNKNOWN ? started : seconds(HWS_MAX(now - started, 0)));
    hws_usage_write_json(json, &summary->usage);
    hws_json_integer(json, "saved_bytes", summary->saved);
    hws_json_integer(json, "decoders", summary->decoders);
    hws_json_integer(json, "sessions", summary->sessions);
    hws_json_bool(json, "server", summary->on_server);
    hws_json_string(json, "server_note", text_or_null(summary->server_note));
    hws_json_close(json, '}');
}

static void write_failures(HwsJson *json, const HwsSnapshot *snapshot)
{
    hws_json_open(json, "failures", '{');
    for (int kind = 0; kind < HWS_FAILURE_KINDS; kind++)
        hws_json_integer(json, hws_failure_name(kind), snapshot->failures[kind]);
    hws_json_open(json, "recent", '[');
    for (int i = 0; i < snapshot->cause_count; i++) {
        const HwsCauseRecord *cause = &snapshot->causes[i].record;

        hws_json_open(json, NULL, '{');
        hws_json_integer(json, "time", seconds(cause->time));
        hws_json_string(json, "kind", hws_failure_name(cause->failure));
        hws_json_string(json, "name", cause->name);
        hws_json_integer(json, "pid", cause->pid);
        hws_json_integer(json, "uid", snapshot->causes[i].uid);
        hws_json_string(json, "gpu_uuid", text_or_null(cause->gpu_uuid));
        hws_json_string(json, "cause", cause->cause);
        hws_json_close(json, '}');
    }
    hws_json_close(json, ']');
    hws_json_close(json, '}');
}

void status_write_json(FILE *file, const StatusView *view)
{
    const HwsSnapshot *snapshot = &view->snapshot;
    HwsJson json = { .file = file };

    hws_json_open(&json, NULL, '{');
    hws_json_integer(&json, "format_version", 1);
    hws_json_integer(&json, "time", seconds(snapshot->time));
    hws_json_bool(&json, "nvml", view->has_nvml);
    hws_json_open(&json, "gpus", '[');
    for (int i = 0; i < view->gpu_count; i++)
        write_gpu(&json, &view->gpus[i]);
    hws_json_close(&json, ']');
    hws_json_open(&json, "jobs", '[');
    for (int i = 0; i < snapshot->job_count; i++)
        write_job(&json, &snapshot->jobs[i], snapshot->time);
    hws_json_close(&json, ']');
    write_failures(&json, snapshot);
    hws_json_integer(&json, "skipped_records", snapshot->skipped);
    hws_json_close(&json, '}');
}
