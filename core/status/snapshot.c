#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/base/lockfile.h"
#include "core/status/snapshot.h"

#define MAX_LOGS 4096
#define MAX_COUNT (INT64_C(1) << 40)
#define MAX_CODECS 4096 /* decoders or sessions of one job */

/* A record that is being written is read again, in the end after pauses of a millisecond. */
#define QUICK_READS 3
#define PAUSES_FOR_A_RECORD 20
#define PAUSES_IN_ALL 200

typedef struct Reader {
    HwsSnapshot *snapshot;
    int capacity; /* of snapshot->jobs */
    int records_left, logs_left, pauses_left;
    uint64_t pid_namespace;
} Reader;

/* Returns whether there is a valid record. One that is not free, and not valid, is counted. */
static bool read_record(Reader *reader, int fd, int64_t offset, void *record, size_t size,
                        const char *magic)
{
    const HwsRecordHeader *header = record;

    for (int reads = 1;; reads++) {
        memset(record, 0, size);
        if (pread(fd, record, size, offset) < 0)
            break;
        if (!header->version && !header->checksum)
            return false;
        if (hws_record_is_valid(record, size, magic))
            return true;
        if (header->version > HWS_RECORD_VERSION)
            break;
        if (reads < QUICK_READS)
            continue;
        if (reads == QUICK_READS + PAUSES_FOR_A_RECORD || !reader->pauses_left)
            break;
        reader->pauses_left--;
        hws_sleep(HWS_MILLISECOND);
    }
    reader->snapshot->skipped++;
    return false;
}

static int64_t within(int64_t value, int64_t min, int64_t max, int64_t otherwise)
{
    return value >= min && value <= max ? value : otherwise;
}

static int64_t checked_size(int64_t bytes)
{
    return within(bytes, 0, HWS_SNAPSHOT_MAX_BYTES, HWS_UNKNOWN);
}

static int64_t checked_pid(int64_t pid)
{
    return within(pid, 1, INT32_MAX, HWS_UNKNOWN);
}

/* A time in the future would stay the newest for ever. A minute allows for a clock being set. */
static int64_t checked_time(const Reader *reader, int64_t time)
{
    return within(time, 1, reader->snapshot->time + 60 * HWS_SECOND, HWS_UNKNOWN);
}

/* Empties a field that is not a UUID, so that it can be shown as it is. */
static void check_uuid(char *uuid, size_t size)
{
    uuid[size - 1] = '\0';
    if (uuid[strspn(uuid, "GPUMI-0123456789abcdef")])
        *uuid = '\0';
}

static void decode_job(const Reader *reader, HwsListedJob *job, HwsJobRecord *record)
{
    HwsSummary *summary = &job->summary;

    job->pid = checked_pid(record->pid);
    job->foreign_pid = record->pid_namespace && reader->pid_namespace &&
                       record->pid_namespace != reader->pid_namespace;
    *summary = (HwsSummary){
        .started = checked_time(reader, record->started),
        .usage.current = checked_size(record->current),
        .usage.peak = checked_size(record->peak),
        .usage.limit = within(record->limit, 0, HWS_SNAPSHOT_MAX_BYTES, 0),
        .usage.estimated = record->estimated,
        .decoders = within(record->decoders, 0, MAX_CODECS, 0),
        .sessions = within(record->sessions, 0, MAX_CODECS, 0),
        .saved =
            within(record->saved, -HWS_SNAPSHOT_MAX_BYTES, HWS_SNAPSHOT_MAX_BYTES, HWS_UNKNOWN),
        .on_server = record->flags & HWS_JOB_ON_SERVER,
    };
    for (int kind = 0; kind < HWS_KIND_COUNT; kind++) {
        summary->usage.kinds[kind].current = checked_size(record->kinds[kind].current);
        summary->usage.kinds[kind].peak = checked_size(record->kinds[kind].peak);
    }
    check_uuid(record->gpu_uuid, sizeof(record->gpu_uuid));
    hws_record_set_text(summary->name, sizeof(summary->name), record->name);
    hws_record_set_text(summary->gpu_uuid, sizeof(summary->gpu_uuid), record->gpu_uuid);
    hws_record_set_text(summary->server_note, sizeof(summary->server_note), record->server_note);
}

static HwsListedJob *add_job(Reader *reader)
{
    HwsSnapshot *snapshot = reader->snapshot;

    if (snapshot->job_count == reader->capacity) {
        int capacity = HWS_MAX(2 * reader->capacity, 16);
        HwsListedJob *jobs = realloc(snapshot->jobs, capacity * sizeof(*jobs));

        if (!jobs)
            return NULL;
        snapshot->jobs = jobs;
        reader->capacity = capacity;
    }
    return &snapshot->jobs[snapshot->job_count++];
}

static int read_jobs(Reader *reader, int fd, const struct stat *info)
{
    const int64_t size = sizeof(HwsJobRecord), slots = info->st_size / size;

    if (!hws_record_is_locked(fd))
        return 0;
    if (slots > HWS_JOB_SLOTS || slots > reader->records_left) {
        reader->snapshot->skipped++;
        return 0;
    }
    reader->records_left -= slots;
    for (int slot = 0; slot < slots; slot++) {
        HwsJobRecord record;
        HwsListedJob *job;

        if (!read_record(reader, fd, slot * size, &record, size, HWS_JOB_MAGIC))
            continue;
        if (!(job = add_job(reader)))
            return -ENOMEM;
        decode_job(reader, job, &record);
        job->uid = info->st_uid;
    }
    return 0;
}

/* Keeps a cause if it is among the newest. */
static void add_cause(Reader *reader, HwsCause cause)
{
    HwsSnapshot *snapshot = reader->snapshot;
    HwsCauseRecord *record = &cause.record;
    int place = 0;

    if (checked_time(reader, record->time) == HWS_UNKNOWN)
        return;
    while (place < snapshot->cause_count && snapshot->causes[place].record.time >= record->time)
        place++;
    if (place == HWS_CAUSES_KEPT)
        return;
    record->pid = checked_pid(record->pid);
    record->failure = within(record->failure, 0, HWS_FAILURE_KINDS - 1, HWS_FAILURE_OTHER);
    record->name[sizeof(record->name) - 1] = record->cause[sizeof(record->cause) - 1] = '\0';
    check_uuid(record->gpu_uuid, sizeof(record->gpu_uuid));
    snapshot->cause_count = HWS_MIN(snapshot->cause_count + 1, HWS_CAUSES_KEPT);
    for (int i = snapshot->cause_count - 1; i > place; i--)
        snapshot->causes[i] = snapshot->causes[i - 1];
    snapshot->causes[place] = cause;
}

static int read_failures(Reader *reader, int fd, const struct stat *info)
{
    HwsFailureLog log;

    if (!reader->logs_left) {
        reader->snapshot->skipped++;
        return 0;
    }
    reader->logs_left--;
    if (!read_record(reader, fd, 0, &log, sizeof(log), HWS_FAILURES_MAGIC))
        return 0;
    for (int kind = 0; kind < HWS_FAILURE_KINDS; kind++)
        reader->snapshot->failures[kind] += within(log.counts[kind], 0, MAX_COUNT, 0);
    for (int i = 0; i < HWS_CAUSES_KEPT; i++)
        add_cause(reader, (HwsCause){ log.causes[i], info->st_uid });
    return 0;
}

static int read_entry(Reader *reader, int folder, const char *name)
{
    bool jobs = hws_starts_with(name, HWS_JOB_PREFIX);
    struct stat info;
    int fd, ret;

    if (!jobs && !hws_starts_with(name, HWS_FAILURES_PREFIX))
        return 0;
    errno = 0;
    /* Going on after a failure of our own would make jobs vanish and counters run backwards. */
    if ((fd = hws_record_open(folder, name, O_RDONLY, &info)) < 0)
        return errno == EMFILE || errno == ENFILE || errno == ENOMEM ? -errno : 0;
    ret = jobs ? read_jobs(reader, fd, &info) : read_failures(reader, fd, &info);
    close(fd);
    return ret;
}

static int compare_jobs(const void *left, const void *right)
{
    const HwsListedJob *a = left, *b = right;
    int order = strverscmp(a->summary.name, b->summary.name);

    if (order)
        return order;
    if (a->summary.started != b->summary.started)
        return a->summary.started < b->summary.started ? -1 : 1;
    return (a->pid > b->pid) - (a->pid < b->pid);
}

int hws_snapshot_take(HwsSnapshot *snapshot)
{
    Reader reader = {
        .snapshot = snapshot,
        .records_left = HWS_SNAPSHOT_RECORDS,
        .logs_left = MAX_LOGS,
        .pauses_left = PAUSES_IN_ALL,
        .pid_namespace = hws_pid_namespace(),
    };
    DIR *folder = opendir(hws_runtime_dir());
    int ret = folder || errno == ENOENT ? 0 : -errno;

    *snapshot = (HwsSnapshot){ .time = hws_wall_clock() };
    if (!folder)
        return ret;
    for (const struct dirent *entry; ret == 0 && (entry = readdir(folder));)
        ret = read_entry(&reader, dirfd(folder), entry->d_name);
    closedir(folder);
    if (snapshot->job_count)
        qsort(snapshot->jobs, snapshot->job_count, sizeof(HwsListedJob), compare_jobs);
    return ret;
}

void hws_snapshot_free(HwsSnapshot *snapshot)
{
    free(snapshot->jobs);
    *snapshot = (HwsSnapshot){ 0 };
}
