/*
 * Byte-range locks on files in the runtime folder, which is how jobs learn of each other.
 *
 * These files stay empty: all state is in the locks, so it goes when its owner dies and there is
 * nothing to repair, and nothing that another user of a shared folder could have us write to.
 */
#ifndef CORE_BASE_LOCKFILE_H
#define CORE_BASE_LOCKFILE_H

#include "core/base/util.h"

#define HWS_ENV_RUNTIME_DIR "HWSLIM_RUNTIME_DIR"
#define HWS_RUNTIME_DIR "/dev/shm/hwslim"

/* Closed when zeroed. Must not move while it is open. A child process finds it closed. */
typedef struct HwsLockFile {
    bool open;
    int fd;
    struct HwsLockFile *next;
} HwsLockFile;

const char *hws_runtime_dir(void);

/* Open the runtime folder, making it if need be. Returns a descriptor or -errno. */
int hws_runtime_open(void);

/* Returns 0 or -errno. */
int hws_lockfile_open(HwsLockFile *file, const char *name);

/* Hand a file and its locks to another structure, which must be closed. from is left closed. */
void hws_lockfile_move(HwsLockFile *to, HwsLockFile *from);

/* Drops the locks. */
void hws_lockfile_close(HwsLockFile *file);

/* Returns 0, -EAGAIN if the range was still taken at the deadline, or another -errno. */
int hws_lockfile_lock(const HwsLockFile *file, int64_t start, int64_t length, int64_t deadline);

void hws_lockfile_unlock(const HwsLockFile *file, int64_t start, int64_t length);

/* How many bytes from start up to end others have locked. */
int64_t hws_lockfile_count(const HwsLockFile *file, int64_t start, int64_t end);

#endif
