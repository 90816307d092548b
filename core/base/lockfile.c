#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/lockfile.h"

/*
 * Open file description locks also exclude threads, and the plugin from the library in the same
 * process. Their flaw is that fork() shares them, so the open files are listed and closed there.
 */
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static HwsLockFile *open_files;

static void lock_list(void)
{
    pthread_mutex_lock(&list_lock);
}

static void unlock_list(void)
{
    pthread_mutex_unlock(&list_lock);
}

static void close_in_child(void)
{
    for (; open_files; open_files = open_files->next) {
        close(open_files->fd);
        open_files->open = false;
    }
    unlock_list();
}

static void watch_forks(void)
{
    pthread_atfork(lock_list, unlock_list, close_in_child);
}

const char *hws_runtime_dir(void)
{
    const char *path = getenv(HWS_ENV_RUNTIME_DIR);
    return path && *path ? path : HWS_RUNTIME_DIR;
}

int hws_runtime_open(void)
{
    const char *path = hws_runtime_dir();
    bool made = mkdir(path, 0700) == 0;
    /* Anyone could have put a link at the default place. */
    int follow = made || !strcmp(path, HWS_RUNTIME_DIR) ? O_NOFOLLOW : 0;
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | follow);

    if (fd < 0)
        return -errno;
    /* Every user's jobs share the GPU, so they share the folder, as they do /tmp. */
    if (made)
        fchmod(fd, 01777);
    return fd;
}

static int open_regular(int folder, const char *name)
{
    const int flags = O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY;
    int fd = openat(folder, name, flags | O_CREAT | O_EXCL, 0666);
    struct stat status;

    if (fd >= 0) {
        fchmod(fd, 0666);
        return fd;
    }
    /* Not with O_CREAT, which fs.protected_regular refuses for another user's file. */
    if (errno != EEXIST || (fd = openat(folder, name, flags)) < 0)
        return -errno;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode)) {
        close(fd);
        return -EINVAL;
    }
    return fd;
}

int hws_lockfile_open(HwsLockFile *file, const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int fd, folder = hws_runtime_open();

    if (folder < 0)
        return folder;
    pthread_once(&once, watch_forks);
    lock_list();
    if ((fd = open_regular(folder, name)) >= 0) {
        *file = (HwsLockFile){ true, fd, open_files };
        open_files = file;
    }
    unlock_list();
    close(folder);
    return HWS_MIN(fd, 0);
}

/* The caller holds list_lock. */
static void unlist(HwsLockFile *file)
{
    HwsLockFile **link = &open_files;

    while (*link != file)
        link = &(*link)->next;
    *link = file->next;
    file->open = false;
}

void hws_lockfile_move(HwsLockFile *to, HwsLockFile *from)
{
    if (!from->open)
        return;
    lock_list();
    unlist(from);
    *to = (HwsLockFile){ true, from->fd, open_files };
    open_files = to;
    unlock_list();
}

void hws_lockfile_close(HwsLockFile *file)
{
    if (!file->open)
        return;
    lock_list();
    unlist(file);
    close(file->fd);
    unlock_list();
}

int hws_lockfile_lock(const HwsLockFile *file, int64_t start, int64_t length, int64_t deadline)
{
    struct flock lock = { .l_type = F_WRLCK, .l_start = start, .l_len = length };

    /* Polled, since a blocking lock can only be timed out with a signal, and those are not ours. */
    while (fcntl(file->fd, F_OFD_SETLK, &lock) < 0) {
        if (errno != EAGAIN && errno != EACCES && errno != EINTR)
            return -errno;
        if (hws_now() >= deadline)
            return -EAGAIN;
        hws_sleep(5 * HWS_MILLISECOND);
    }
    return 0;
}

void hws_lockfile_unlock(const HwsLockFile *file, int64_t start, int64_t length)
{
    struct flock lock = { .l_type = F_UNLCK, .l_start = start, .l_len = length };
    fcntl(file->fd, F_OFD_SETLK, &lock);
}

/* Finds the lowest of others' locks from *start up to *end and narrows the range to it. */
static bool find_lowest(const HwsLockFile *file, int64_t *start, int64_t *end)
{
    int64_t from = *start, limit = *end, stop = *end;
    bool found = false;

    /* The kernel names any one lock in a range, so keep asking about what lies below it. */
    while (from < limit) {
        struct flock lock = { .l_type = F_WRLCK, .l_start = from, .l_len = limit - from };
        if (fcntl(file->fd, F_OFD_GETLK, &lock) < 0 || lock.l_type == F_UNLCK)
            break;
        limit = *start = HWS_MAX(from, lock.l_start);
        *end = lock.l_len && lock.l_len < stop - lock.l_start ? lock.l_start + lock.l_len : stop;
        found = true;
    }
    return found;
}

int64_t hws_lockfile_count(const HwsLockFile *file, int64_t start, int64_t end)
{
    int64_t count = 0;

    for (int64_t stop = end; find_lowest(file, &start, &stop); start = stop, stop = end)
        count += stop - start;
    return count;
}
