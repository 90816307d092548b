/* What children say of their progress and their failures. */
#include <stdlib.h>
#include <unistd.h>

#include "core/status/snapshot.h"
#include "tools/load/fleet.h"

/*
 * What FFmpeg and other programs say when something has run out. The first match in a line counts.
 */
static const struct {
    const char *text;
    Cause cause;
} symptoms[] = {
    { "OpenEncodeSessionEx failed: out of memory", CAUSE_SESSIONS },
    { "incompatible client key", CAUSE_SESSIONS },
    { "unsupported device (2)", CAUSE_NO_NVENC },
    { "out of memory", CAUSE_MEMORY },
    { "CUDA_ERROR_OUT_OF_MEMORY", CAUSE_MEMORY },
    { "Failed setup for format cuda", CAUSE_DECODER },
};

void instance_fail(Instance *instance, Cause cause, const char *detail)
{
    instance->ended = true;
    if (!instance->cause) {
        instance->cause = cause;
        snprintf(instance->detail, sizeof(instance->detail), "%s", detail);
    }
}

/* hwslim's own lines are only ever quoted: its causes come from the status records. */
void take_message(Fleet *fleet, Child *child, const char *line)
{
    bool ours = hws_starts_with(line, "hwslim");

    if (child->cause || !*line || fleet->stopping)
        return;
    for (int i = 0; i < HWS_COUNT(symptoms) && !ours && !child->cause; i++)
        if (strcasestr(line, symptoms[i].text))
            child->cause = symptoms[i].cause;
    fleet->troubled |= ours || child->cause;
    /* Of ffmpeg's lines, the last one but its closing words usually names the cause. */
    if (ours || child->cause || !hws_starts_with(child->message, "hwslim"))
        if (strcmp(line, "Conversion failed!") != 0)
            snprintf(child->message, sizeof(child->message), "%s", line);
}

/* The worker adds the keys instance, encoder and failure to those of ffmpeg. */
void take_progress(Fleet *fleet, Child *child, const char *line)
{
    const char *value = strchr(line, '=') ? strchr(line, '=') + 1 : "";
    Instance *instance = child->subject;
    char *rest;
    int64_t number = strtoll(value, &rest, 10);

    if (hws_starts_with(line, "instance=") && number >= 0 && number < child->count) {
        child->subject = &child->instances[number];
    } else if (hws_starts_with(line, "frame=")) {
        child->incoming.frames = number;
    } else if (hws_starts_with(line, "out_time_us=") && rest != value) {
        child->incoming.position = number;
    } else if (hws_starts_with(line, "encoder=")) {
        snprintf(fleet->encoder, sizeof(fleet->encoder), "%s", value);
    } else if (hws_starts_with(line, "failure=") && number > 0 && number < CAUSE_COUNT && *rest) {
        /* An error code often says less than the messages before it. */
        bool vague = number == CAUSE_OTHER && child->cause;
        instance_fail(instance, vague ? child->cause : (Cause)number,
                      vague ? child->message : rest + 1);
    } else if (hws_starts_with(line, "progress=") &&
               child->incoming.frames > instance->last.frames) {
        child->incoming.time = hws_now();
        instance->last = child->incoming;
        if (!instance->first.time)
            instance->first = child->incoming;
    }
}

/* A script's ffmpeg has another process id than the child, so it is known by its name. */
static Child *find_child(Fleet *fleet, const HwsCauseRecord *record)
{
    char name[HWS_NAME_SIZE];

    for (int i = 0; i < fleet->child_count && record->time >= fleet->started_wall; i++) {
        instance_name(name, getpid(), i);
        if (record->pid == fleet->children[i].pid || !strcmp(record->name, name))
            return &fleet->children[i];
    }
    return NULL;
}

void take_published_failures(Fleet *fleet)
{
    HwsSnapshot snapshot;
    int count = hws_snapshot_take(&snapshot) < 0 ? 0 : snapshot.cause_count;

    for (int i = 0; i < count; i++) {
        const HwsCauseRecord *record = &snapshot.causes[i].record;
        Child *child = find_child(fleet, record);

        if (!child)
            continue;
        /* For any other failure, FFmpeg's error tells which, if there is one. */
        if (record->failure != HWS_FAILURE_OTHER)
            child->cause = CAUSE_MEMORY;
        snprintf(child->message, sizeof(child->message), "hwslim: %.230s", record->cause);
        for (char *c = child->message; *c; c++)
            *c = (char)((unsigned char)*c < ' ' ? ' ' : *c);
    }
    hws_snapshot_free(&snapshot);
}

int count_jobs_on_servers(void)
{
    HwsSnapshot snapshot;
    int jobs = hws_snapshot_take(&snapshot) < 0 ? 0 : snapshot.job_count, count = 0;

    for (int i = 0; i < jobs; i++)
        count += snapshot.jobs[i].summary.on_server;
    hws_snapshot_free(&snapshot);
    return count;
}
