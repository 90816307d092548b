/*
 * Reading what the jobs have published. Anyone can put anything in the runtime folder, so all
 * numbers are checked and all text is terminated. The text may still hold any other bytes.
 */
#ifndef CORE_STATUS_SNAPSHOT_H
#define CORE_STATUS_SNAPSHOT_H

#include "core/status/record.h"

/* The most job records that one snapshot reads. */
#define HWS_SNAPSHOT_RECORDS 65536

/* A larger figure counts as unknown, so that sums cannot overflow. */
#define HWS_SNAPSHOT_MAX_BYTES (65536 * HWS_GIB)

/* pid, the start time and the summary's sizes may be HWS_UNKNOWN. */
typedef struct HwsListedJob {
    HwsSummary summary;
    int64_t pid;
    bool foreign_pid; /* pid is from another PID namespace, and means nothing in ours */
    int64_t uid;      /* the file's owner: the one thing that a job cannot make up */
} HwsListedJob;

typedef struct HwsCause {
    HwsCauseRecord record;
    int64_t uid;
} HwsCause;

typedef struct HwsSnapshot {
    int64_t time;       /* microseconds since 1970 */
    HwsListedJob *jobs; /* by name, then the oldest first */
    int job_count;
    int64_t failures[HWS_FAILURE_KINDS];
    HwsCause causes[HWS_CAUSES_KEPT]; /* the newest first */
    int cause_count;
    int64_t skipped; /* records that are damaged, of an unknown version, or past the limits */
} HwsSnapshot;

/*
 * Read the runtime folder, without changing it or taking a lock. A folder that does not exist has
 * no jobs. Returns 0 or -errno; in either case, free the snapshot with hws_snapshot_free().
 */
int hws_snapshot_take(HwsSnapshot *snapshot);

void hws_snapshot_free(HwsSnapshot *snapshot);

#endif
