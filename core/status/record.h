/*
 * The stored format of what jobs tell 'hwslim status'. There are two kinds of file in the runtime
 * folder, each written only by its owner and readable by everyone.
 *
 * status-job-RANDOM belongs to one process, and is an array of HwsJobRecord; a slot that is all
 * zeros is free. The process holds an open file description write lock on it, taken before the
 * first write. A file without a write lock is left over from a process that has ended: readers
 * ignore it, and its user's next job removes it.
 *
 * status-failures-UID-N is one HwsFailureLog. A job adds to the first of its user's logs that it
 * can lock at once, so a stopped job delays nobody. Readers add all the logs up.
 *
 * Readers take no lock. They know a record that was being written by its checksum, and read again.
 *
 * Numbers are in the machine's byte order, and text is padded with NULs. Jobs of different releases
 * share a folder, so no field may move or change its meaning. A new field takes reserved bytes, and
 * zero must mean that it is absent. Any other change needs a new version; readers skip the versions
 * that they do not know, and writers leave them alone.
 */
#ifndef CORE_STATUS_RECORD_H
#define CORE_STATUS_RECORD_H

#include <sys/stat.h>

#include "core/status/summary.h"

#define HWS_JOB_PREFIX "status-job-"
#define HWS_FAILURES_PREFIX "status-failures-"

#define HWS_JOB_MAGIC "hwsJ"
#define HWS_FAILURES_MAGIC "hwsF"
#define HWS_RECORD_VERSION 1

#define HWS_JOB_SLOTS 4096  /* the most records in one file */
#define HWS_FAILURE_LOGS 32 /* the most logs of one user */
#define HWS_FAILURE_KINDS 4 /* numbered as HwsFailure */
#define HWS_CAUSES_KEPT 5

typedef struct HwsRecordHeader {
    char magic[4];
    uint32_t version;
    uint64_t checksum; /* 64-bit FNV-1a of all that follows the header */
} HwsRecordHeader;

enum { HWS_JOB_ON_SERVER = 1 };

/* The fields are those of HwsSummary. INT64_MIN stands for a figure that is unknown. */
typedef struct HwsJobRecord {
    HwsRecordHeader header;
    int64_t pid;            /* as the job sees it */
    uint64_t pid_namespace; /* the inode of its /proc/self/ns/pid, or 0 */
    int64_t started;
    int64_t current, peak, limit, saved;
    struct {
        int64_t current, peak;
    } kinds[4]; /* numbered as HwsKind */
    uint32_t estimated, flags;
    int32_t decoders, sessions;
    char name[128], gpu_uuid[48], server_note[160];
    char reserved[536];
} HwsJobRecord;

typedef struct HwsCauseRecord {
    int64_t time; /* microseconds since 1970; 0 in an entry that is unused */
    int64_t pid;
    int64_t failure;
    char name[128], gpu_uuid[48], cause[568];
} HwsCauseRecord;

typedef struct HwsFailureLog {
    HwsRecordHeader header;
    int64_t counts[HWS_FAILURE_KINDS];
    HwsCauseRecord causes[HWS_CAUSES_KEPT]; /* the newest first */
    char reserved[208];
} HwsFailureLog;

/* A record lies within one page, so a kill or a full file system cannot leave half of one. */
_Static_assert(sizeof(HwsJobRecord) == 1024 && sizeof(HwsFailureLog) == 4096, "stored format");
_Static_assert(HWS_KIND_COUNT == 4 && HWS_FAILURE_OTHER == HWS_FAILURE_KINDS - 1, "stored format");

/* Fill in the header at the start of a record of this size. */
void hws_record_seal(void *record, size_t size, const char *magic);

/* Whether a record is whole, of this kind and of our version. */
bool hws_record_is_valid(const void *record, size_t size, const char *magic);

/* Copy text into a field, cutting it between characters if it is too long, and pad it. */
void hws_record_set_text(char *field, size_t size, const char *text);

/* Write all of a record. Returns false on failure, also where the write would raise SIGXFSZ. */
bool hws_record_write(int fd, const void *record, size_t size, int64_t offset);

/*
 * Open a file in the runtime folder with O_RDONLY or O_RDWR, and fill in *info. Returns -1 for a
 * link, a FIFO or anything else that is not a regular file, and never waits.
 */
int hws_record_open(int folder, const char *name, int access, struct stat *info);

/* Take the write lock on a whole file, if it is free. */
bool hws_record_lock(int fd);

/* Whether someone else has a write lock on a file, which only a process that may write can take. */
bool hws_record_is_locked(int fd);

/* The calling process's value for pid_namespace. */
uint64_t hws_pid_namespace(void);

/* Microseconds since 1970. */
int64_t hws_wall_clock(void);

#endif
