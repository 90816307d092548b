/* The file in which a process shows its instances. */
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "core/base/lockfile.h"
#include "core/status/record.h"
#include "core/status/status.h"

/* The longest that a starting job spends on left-over files, however full the folder is. */
#define SWEEP_TIME (50 * HWS_MILLISECOND)

struct HwsStatus {
    int slot;
    HwsJobRecord record; /* all zeros until it is published */
};

/* The lock guards everything below it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static HwsStatus *slots[HWS_JOB_SLOTS];
static int slots_used;
static bool swept;
static struct {
    int fd;
    char name[48];
    struct stat identity;
    uint64_t pid_namespace;
} file = { .fd = -1 };

/* False if the program has closed our descriptor, whose number may now be one of its own files. */
static bool file_is_open(struct stat *info)
{
    return file.fd >= 0 && fstat(file.fd, info) == 0 && info->st_dev == file.identity.st_dev &&
           info->st_ino == file.identity.st_ino;
}

static void close_file(void)
{
    struct stat info;

    if (file_is_open(&info))
        close(file.fd);
    file.fd = -1;
}

static void before_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void in_parent(void)
{
    pthread_mutex_unlock(&lock);
}

/* A child that kept the descriptor would keep the file's lock, and so show a dead parent. */
static void in_child(void)
{
    close_file();
    memset(slots, 0, sizeof(slots));
    slots_used = 0;
    swept = false;
    pthread_mutex_unlock(&lock);
}

static void watch_forks(void)
{
    pthread_atfork(before_fork, in_parent, in_child);
}

static void remove_if_left_over(int folder, const char *name)
{
    struct stat info;
    int fd = hws_record_open(folder, name, O_RDONLY, &info);

    if (fd < 0)
        return;
    /* A file that is new and empty may be about to be locked. */
    if ((info.st_size || info.st_mtime < time(NULL) - 60) && !hws_record_is_locked(fd))
        unlinkat(folder, name, 0);
    close(fd);
}

static void sweep(int folder)
{
    int64_t deadline = hws_now() + SWEEP_TIME;
    int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);

    if (!listing) {
        if (fd >= 0)
            close(fd);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(listing)) && hws_now() < deadline;) {
        if (hws_starts_with(entry->d_name, HWS_JOB_PREFIX))
            remove_if_left_over(folder, entry->d_name);
    }
    closedir(listing);
}

/* The name cannot be guessed, so nobody can take it first. */
static void create_file(int folder)
{
    uint64_t id;

    if (getrandom(&id, sizeof(id), GRND_NONBLOCK) != sizeof(id))
        id = (uint64_t)hws_wall_clock() << 22 ^ getpid();
    snprintf(file.name, sizeof(file.name), HWS_JOB_PREFIX "%016" PRIx64, id);
    /* Private until it is locked, since another user's read lock would prevent that. */
    file.fd = openat(folder, file.name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file.fd < 0)
        return;
    if (!hws_record_lock(file.fd) || fstat(file.fd, &file.identity) < 0) {
        unlinkat(folder, file.name, 0);
        close(file.fd);
        file.fd = -1;
        return;
    }
    fchmod(file.fd, 0644);
    file.pid_namespace = hws_pid_namespace();
}

static void write_slot(const HwsStatus *status)
{
    const int64_t size = sizeof(status->record);
    hws_record_write(file.fd, &status->record, size, status->slot * size);
}

/* Makes the file, or makes it again if it was removed, as systemd does when a user logs out. */
static bool ensure_file(void)
{
    struct stat info;
    int folder;

    if (file_is_open(&info) && info.st_nlink)
        return true;
    close_file();
    if ((folder = hws_runtime_open()) < 0)
        return false;
    if (!swept)
        sweep(folder);
    swept = true;
    create_file(folder);
    close(folder);
    for (int i = 0; file.fd >= 0 && slots_used && i < HWS_JOB_SLOTS; i++) {
        if (slots[i])
            write_slot(slots[i]);
    }
    return file.fd >= 0;
}

static void remove_file(void)
{
    struct stat info;
    int folder = file_is_open(&info) && info.st_nlink ? hws_runtime_open() : -1;

    if (folder >= 0) {
        unlinkat(folder, file.name, 0);
        close(folder);
    }
    close_file();
}

HwsStatus *hws_status_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    HwsStatus *status = calloc(1, sizeof(*status));

    if (!status)
        return NULL;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&lock);
    if (slots_used < HWS_JOB_SLOTS && ensure_file()) {
        while (slots[status->slot])
            status->slot++;
        slots[status->slot] = status;
        slots_used++;
    } else {
        free(status);
        status = NULL;
    }
    pthread_mutex_unlock(&lock);
    return status;
}

static void fill_record(HwsJobRecord *record, const HwsSummary *summary)
{
    *record = (HwsJobRecord){
        .pid = getpid(),
        .pid_namespace = file.pid_namespace,
        .started = summary->started,
        .current = summary->usage.current,
        .peak = summary->usage.peak,
        .limit = summary->usage.limit,
        .saved = summary->saved,
        .estimated = summary->usage.estimated,
        .flags = summary->on_server ? HWS_JOB_ON_SERVER : 0,
        .decoders = summary->decoders,
        .sessions = summary->sessions,
    };
    for (int kind = 0; kind < HWS_KIND_COUNT; kind++) {
        record->kinds[kind].current = summary->usage.kinds[kind].current;
        record->kinds[kind].peak = summary->usage.kinds[kind].peak;
    }
    hws_record_set_text(record->name, sizeof(record->name), summary->name);
    hws_record_set_text(record->gpu_uuid, sizeof(record->gpu_uuid), summary->gpu_uuid);
    hws_record_set_text(record->server_note, sizeof(record->server_note), summary->server_note);
    hws_record_seal(record, sizeof(*record), HWS_JOB_MAGIC);
}

void hws_status_publish(HwsStatus *status, const HwsSummary *summary)
{
    if (!status || !summary)
        return;
    pthread_mutex_lock(&lock);
    if (slots[status->slot] == status) {
        fill_record(&status->record, summary);
        if (ensure_file())
            write_slot(status);
    }
    pthread_mutex_unlock(&lock);
}

void hws_status_close(HwsStatus **handle)
{
    HwsStatus *status = handle ? *handle : NULL;

    if (!status)
        return;
    pthread_mutex_lock(&lock);
    if (slots[status->slot] == status) {
        slots[status->slot] = NULL;
        memset(&status->record, 0, sizeof(status->record));
        if (!--slots_used)
            remove_file();
        else if (ensure_file())
            write_slot(status);
    }
    pthread_mutex_unlock(&lock);
    free(status);
    *handle = NULL;
}
