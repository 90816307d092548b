/*
 * usage: fake_jobs GPU_UUID NAME...
 *
 * Starts a process for each name, which shows fixed figures in 'hwslim status' and uses no GPU.
 * Prints "ready" once they all do. They end when this process does. The start of a name adds:
 *   encoder  an NVENC session, whose memory is an estimate, and a cap
 *   served   a place on the server
 *   alone    a reason for not being on the server, which is the name again
 *   unseen   figures that are unknown
 *   capped   a failure, whose cause is the name again
 */
#include <stdio.h>
#include <unistd.h>

#include "core/status/record.h"
#include "core/status/status.h"

static void set_kind(HwsUsage *usage, HwsKind kind, int current_mib, int peak_mib)
{
    usage->current += usage->kinds[kind].current = current_mib * HWS_MIB;
    usage->peak += usage->kinds[kind].peak = peak_mib * HWS_MIB;
}

static bool publish(const char *uuid, const char *name)
{
    HwsSummary job = {
        .started = hws_wall_clock() - 300 * HWS_SECOND,
        .usage.estimated = 1U << HWS_KIND_ENCODERS,
        .decoders = 1,
        .saved = 280 * HWS_MIB,
        .on_server = hws_starts_with(name, "served"),
    };
    HwsStatus *status = hws_status_open();

    snprintf(job.name, sizeof(job.name), "%s", name);
    snprintf(job.gpu_uuid, sizeof(job.gpu_uuid), "%s", uuid);
    set_kind(&job.usage, HWS_KIND_CONTEXT, 260, 260);
    set_kind(&job.usage, HWS_KIND_DECODERS, 20, 24);
    set_kind(&job.usage, HWS_KIND_FRAMES, 16, 18);
    if (hws_starts_with(name, "encoder")) {
        set_kind(&job.usage, HWS_KIND_ENCODERS, 50, 50);
        job.usage.limit = 360 * HWS_MIB;
        job.sessions = 1;
    }
    if (hws_starts_with(name, "alone"))
        snprintf(job.server_note, sizeof(job.server_note), "%s", name);
    if (hws_starts_with(name, "unseen"))
        job.usage.current = job.usage.peak = job.usage.kinds[HWS_KIND_FRAMES].current = job.saved =
            HWS_UNKNOWN;
    if (hws_starts_with(name, "capped"))
        hws_status_note_failure(&job, HWS_FAILURE_CAPPED, name);
    hws_status_publish(status, &job);
    return status;
}

int main(int argc, char **argv)
{
    int ready[2], alive[2];
    char byte;

    if (argc < 2 || pipe(ready) || pipe(alive))
        return 2;
    for (int i = 2; i < argc; i++) {
        pid_t child = fork();

        if (!child) {
            byte = publish(argv[1], argv[i]);
            close(alive[1]);
            _exit(write(ready[1], &byte, 1) != 1 || read(alive[0], &byte, 1));
        }
        if (child < 0 || read(ready[0], &byte, 1) != 1 || !byte)
            return fprintf(stderr, "fake_jobs: cannot start job %d\n", i - 1), 1;
    }
    puts("ready");
    fflush(stdout);
    return pause();
}
