/*
 * The start gate: jobs take turns to make a context, and claim memory that they are about to use.
 * Where the runtime folder cannot be used, turns and claims do nothing and jobs still start.
 */
#ifndef CORE_INSTANCE_GATE_H
#define CORE_INSTANCE_GATE_H

#include "core/base/lockfile.h"
#include "core/driver/gpu.h"
#include "core/options/options.h"

/* Memory that is still free, but that a job is about to use. Empty when zeroed; not thread-safe. */
typedef struct HwsClaim {
    HwsLockFile file;
    int64_t bytes;
    int64_t start; /* of the lock that publishes it, or 0 */
} HwsClaim;

#define HWS_FOREVER INT64_MAX

/* Replace what a claim holds. Others stop counting it after lifetime. */
void hws_claim_set(HwsClaim *claim, const HwsGpu *gpu, int64_t bytes, int64_t lifetime);
void hws_claim_drop(HwsClaim *claim);

/* Drop to, and put from in its place, with no moment at which from is not held. */
void hws_claim_move(HwsClaim *to, HwsClaim *from);

/* A wait for another job. It ends at the deadline, or early once abandon, if set, returns true. */
typedef struct HwsWait {
    int64_t deadline;
    bool (*abandon)(void *opaque);
    void *opaque;
} HwsWait;

/* Sleep for at most pause. Returns 0 to try again, -ETIMEDOUT, or -EINTR if it was abandoned. */
int hws_wait_pause(const HwsWait *wait, int64_t pause);

/*
 * Choose a job's GPU by the device option, or else by index, and hold the job until min_free is
 * met. On success, claim may hold memory: settle it once there is a context, and drop it in the
 * end. Returns 0, -ENOMEM if no room came in time, -EINTR, or another -errno.
 */
int hws_gate_admit(HwsClaim *claim, HwsGpu *gpu, const HwsOptions *options, int index,
                   const HwsWait *wait, const HwsLog *log);

/* The job now really uses this much of its claim (or HWS_UNKNOWN), and will soon use the rest. */
void hws_gate_settle(HwsClaim *claim, const HwsGpu *gpu, int64_t used);

/*
 * Wait to be the only job making a context on this GPU; closing turn ends that. When the wait ends
 * first, the caller goes ahead without a turn.
 */
void hws_gate_take_turn(HwsLockFile *turn, const HwsGpu *gpu, const HwsWait *wait,
                        const HwsLog *log);

#endif
