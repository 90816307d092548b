/* Counting the jobs that did not get their memory. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "core/base/lockfile.h"
#include "core/status/record.h"
#include "core/status/status.h"

/* How often to try, a millisecond apart, while every one of the user's logs is in use. */
#define ATTEMPTS 20

/* Returns -1 if the name has been taken by another user, or is a link to some other file. */
static int open_own_log(int folder, int index)
{
    struct stat info;
    char name[64];
    int fd;

    snprintf(name, sizeof(name), HWS_FAILURES_PREFIX "%u-%d", (unsigned)geteuid(), index);
    if ((fd = openat(folder, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0644)) >= 0) {
        fchmod(fd, 0644);
        return fd;
    }
    fd = hws_record_open(folder, name, O_RDWR, &info);
    if (fd >= 0 && (info.st_uid != geteuid() || info.st_nlink != 1)) {
        close(fd);
        return -1;
    }
    return fd;
}

/* The caller holds the file's lock. A file that is neither empty nor a log is left as it is. */
static bool append(int fd, const HwsCauseRecord *cause)
{
    HwsFailureLog log = { 0 };
    ssize_t size = pread(fd, &log, sizeof(log), 0);

    if (size && !hws_record_is_valid(&log, sizeof(log), HWS_FAILURES_MAGIC))
        return false;
    if (log.counts[cause->failure] < INT64_MAX)
        log.counts[cause->failure]++;
    memmove(log.causes + 1, log.causes, sizeof(log.causes) - sizeof(*log.causes));
    log.causes[0] = *cause;
    hws_record_seal(&log, sizeof(log), HWS_FAILURES_MAGIC);
    /* If there is no room for this write, there is none in another file either. */
    hws_record_write(fd, &log, sizeof(log), 0);
    return true;
}

static bool append_to_any_log(int folder, const HwsCauseRecord *cause)
{
    bool done = false;

    for (int index = 0; index < HWS_FAILURE_LOGS && !done; index++) {
        struct flock unlock = { .l_type = F_UNLCK };
        int fd = open_own_log(folder, index);

        if (fd < 0)
            continue;
        done = hws_record_lock(fd) && append(fd, cause);
        /* Closing would not unlock it if another thread has forked meanwhile. */
        fcntl(fd, F_OFD_SETLK, &unlock);
        close(fd);
    }
    return done;
}

void hws_status_note_failure(const HwsSummary *summary, HwsFailure failure, const char *cause)
{
    HwsCauseRecord record = { .time = hws_wall_clock(), .pid = getpid(), .failure = failure };
    int folder = hws_runtime_open();

    if (folder < 0)
        return;
    if (summary) {
        hws_record_set_text(record.name, sizeof(record.name), summary->name);
        hws_record_set_text(record.gpu_uuid, sizeof(record.gpu_uuid), summary->gpu_uuid);
    }
    hws_record_set_text(record.cause, sizeof(record.cause), cause ? cause : "");
    for (int i = 0; i < ATTEMPTS && !append_to_any_log(folder, &record); i++)
        hws_sleep(HWS_MILLISECOND);
    close(folder);
}
