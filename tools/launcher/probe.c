#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/driver/nvml.h"
#include "core/options/options.h"
#include "tools/descendants.h"
#include "tools/launcher/child.h"
#include "tools/launcher/json_read.h"
#include "tools/launcher/probe.h"
#include "tools/program.h"
#include "tools/scratch.h"

#define MAX_WORDS 96
#define TICK (20 * HWS_MILLISECOND)
/* A job whose output has stood still for this long is waiting for more input. */
#define QUIET_TIME (150 * HWS_MILLISECOND)

const char *const way_names[WAY_COUNT] = { "stock", "hwslim", "server" };

volatile sig_atomic_t probes_interrupted;

static void on_signal(int number)
{
    probes_interrupted = number;
}

void probes_catch_signals(void)
{
    handle_stop_signals(on_signal);
}

typedef struct Line {
    const char *words[MAX_WORDS + 1];
    char self[PATH_MAX], options[HWS_PAIRS_MAX + 1], arguments[1024], report[PATH_MAX + 16];
} Line;

static void make_line(Line *line, const Probe *probe, const char *folder)
{
    int count = 0;
    char *rest;

    snprintf(line->report, sizeof(line->report), "%s/report.json", folder);
    if (probe->way != WAY_STOCK) {
        program_self(line->self);
        snprintf(line->options, sizeof(line->options), "%s", probe->options ? probe->options : "");
        hws_pairs_append(line->options, "server", probe->way == WAY_SERVER ? "1" : "0");
        hws_pairs_append(line->options, "report", line->report);
        line->words[count++] = line->self;
        line->words[count++] = "-o";
        line->words[count++] = line->options;
        line->words[count++] = "--";
    }
    line->words[count++] = probe->ffmpeg;
    snprintf(line->arguments, sizeof(line->arguments), "-v error %s", probe->arguments);
    for (char *word = strtok_r(line->arguments, " ", &rest); word && count < MAX_WORDS;
         word = strtok_r(NULL, " ", &rest))
        line->words[count++] = word;
}

/* Where NVML has the host's process ids, the change in the GPU's free memory stands in. */
static void examine_descendants(Outcome *outcome, const HwsGpu *gpu, int64_t free_before)
{
    HwsProcessUse *users;
    Descendant *ours;
    int user_count = hws_nvml_process_list(gpu, &users), count = descendants_list(&ours);
    int64_t bytes = 0, free_now = hws_nvml_memory(gpu).free;

    for (int i = 0; i < count; i++) {
        outcome->had_plugin |= process_has_mapped(ours[i].pid, "/" PLUGIN_NAME);
        for (int j = 0; j < user_count; j++)
            bytes += users[j].pid == ours[i].pid ? HWS_MAX(users[j].memory, 0) : 0;
    }
    if (!bytes && free_before != HWS_UNKNOWN && free_now != HWS_UNKNOWN)
        bytes = free_before - free_now;
    outcome->memory = bytes > 0 ? bytes : HWS_UNKNOWN;
    free(users);
    free(ours);
}

/* Returns true once the job has taken its input, written something, and waits for more. */
static bool feed(const Child *child, int socket, const Probe *probe)
{
    int64_t deadline = hws_now() + PROBE_PATIENCE / 2, changed = 0;
    size_t sent = 0;
    off_t written = 0;

    while (!child_has_ended(child) && !probes_interrupted && hws_now() < deadline) {
        ssize_t size = send(socket, probe->input + sent, probe->input_size - sent,
                            MSG_DONTWAIT | MSG_NOSIGNAL);
        struct stat output;

        sent += (size_t)HWS_MAX(size, 0);
        if (fstat(child->output, &output) < 0)
            break;
        if (size > 0 || output.st_size != written)
            changed = hws_now();
        written = output.st_size;
        if (written && sent == probe->input_size && hws_now() - changed >= QUIET_TIME)
            return true;
        hws_sleep(TICK);
    }
    return false;
}

static int run(Outcome *outcome, const Probe *probe, const Line *line)
{
    int64_t free_before = hws_nvml_memory(probe->gpu).free;
    int ends[2], ret;
    Child child;

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    ret = child_start(&child, line->words, ends[0]);
    close(ends[0]);
    if (ret >= 0 && probe->input && feed(&child, ends[1], probe))
        examine_descendants(outcome, probe->gpu, free_before);
    close(ends[1]);
    if (ret < 0)
        return ret;
    ret = child_finish(&child, outcome->output, sizeof(outcome->output),
                       probes_interrupted ? HWS_SECOND : PROBE_PATIENCE);
    if (!probe->input && probe->way == WAY_SERVER)
        examine_descendants(outcome, probe->gpu, free_before);
    return ret;
}

static void read_report(Outcome *outcome, const char *path)
{
    FILE *file = fopen(path, "re");
    char text[16384], word[32], *minor;

    if (!file)
        return;
    text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
    fclose(file);
    outcome->on_server = json_is_true(text, "on_server");
    outcome->reached =
        json_find(text, "contexts.0") || json_find(text, "failure") || outcome->on_server;
    outcome->stack = json_integer(text, "contexts.0.stack_size.final");
    json_string(outcome->cause, sizeof(outcome->cause), text, "failure.cause");
    json_string(word, sizeof(word), text, "failure.kind");
    outcome->lacked_room = !strcmp(word, "out_of_memory");
    json_string(word, sizeof(word), text, "failure.error");
    outcome->lacked_room |= !strcmp(word, "session_cap");
    json_string(word, sizeof(word), text, "nvenc_api");
    outcome->nvenc_api = 16 * (int)strtol(word, &minor, 10);
    outcome->nvenc_api += *minor ? (int)strtol(minor + 1, NULL, 10) : 0;
}

/* The lines of framemd5 start with '#' or a stream's number. */
static void find_cause(Outcome *outcome)
{
    const char *line = outcome->output;

    while (*line && strchr("#0\n", *line) && strchr(line, '\n'))
        line = strchr(line, '\n') + 1;
    if (outcome->status < 0)
        snprintf(outcome->cause, sizeof(outcome->cause), "%s", strerror(-outcome->status));
    else if (*line)
        snprintf(outcome->cause, sizeof(outcome->cause), "%.*s", (int)strcspn(line, "\n"), line);
    else
        snprintf(outcome->cause, sizeof(outcome->cause), "exit status %d", outcome->status);
}

static void keep_as_cause(void *opaque, HwsLevel level, const char *line)
{
    Outcome *outcome = opaque;

    snprintf(outcome->cause, sizeof(outcome->cause), "%s", line);
}

void probe_run(Outcome *outcome, const Probe *probe)
{
    Scratch scratch;
    Line line = { 0 };

    *outcome = (Outcome){ .memory = HWS_UNKNOWN, .stack = HWS_UNKNOWN };
    if ((outcome->status =
             scratch_enter(&scratch, probe->gpu, &(HwsLog){ keep_as_cause, outcome })) < 0)
        return;
    unsetenv(HWS_ENV_OPTIONS);
    unsetenv(HWS_ENV_VERBOSE);
    setenv("CUDA_VISIBLE_DEVICES", probe->gpu->uuid, 1);
    descendants_adopt();
    make_line(&line, probe, scratch.path);
    outcome->status = run(outcome, probe, &line);
    descendants_end(NULL, 0, 10 * HWS_SECOND);
    read_report(outcome, line.report);
    scratch_leave(&scratch);
    if (!*outcome->cause)
        find_cause(outcome);
}
