#include <stdio.h>

#include "core/driver/nvml.h"
#include "core/instance/gate.h"

/*
 * Each GPU has a file, named by its UUID. Byte 0 is the turn. A claim is a lock whose length is
 * its size in MiB and whose offset holds the second at which it expires and a slot number, so one
 * range query finds the live claims, and nobody needs a timer. Jobs of different releases meet in
 * these files: a new layout needs a new file name.
 */
#define SIZE_BITS 20
#define SLOT_BITS 12
#define EXPIRY_SHIFT (SIZE_BITS + SLOT_BITS)
#define LAST_EXPIRY (INT64_C(1) << 30)

/* How long after making its context a job is taken to need for its codecs and pools. */
#define SETTLE_TIME (5 * HWS_SECOND)

/* What device=auto claims for a job that gives no min_free: about a context at its birth. */
#define NOMINAL_JOB (512 * HWS_MIB)

int hws_wait_pause(const HwsWait *wait, int64_t pause)
{
    int64_t left = wait->deadline - hws_now();

    if (left <= 0)
        return -ETIMEDOUT;
    if (wait->abandon && wait->abandon(wait->opaque))
        return -EINTR;
    hws_sleep(HWS_MIN(pause, left));
    return 0;
}

/* Locks a file's first byte. Returns 0, an error of hws_wait_pause(), or another -errno. */
static int lock_first_byte(const HwsLockFile *file, const HwsWait *wait)
{
    int ret;

    while ((ret = hws_lockfile_lock(file, 0, 1, 0)) == -EAGAIN &&
           (ret = hws_wait_pause(wait, 5 * HWS_MILLISECOND)) == 0)
        ;
    return ret;
}

static int open_gpu_file(HwsLockFile *file, const HwsGpu *gpu)
{
    char name[64];

    snprintf(name, sizeof(name), "%s.lock", gpu->uuid);
    return hws_lockfile_open(file, name);
}

void hws_claim_set(HwsClaim *claim, const HwsGpu *gpu, int64_t bytes, int64_t lifetime)
{
    int64_t size = HWS_MIN((bytes + HWS_MIB - 1) / HWS_MIB, (1 << SIZE_BITS) - 1);
    int64_t expiry = lifetime == HWS_FOREVER ? LAST_EXPIRY : (hws_now() + lifetime) / HWS_SECOND;
    int64_t previous = claim->start;

    if (bytes <= 0 || (!claim->file.open && open_gpu_file(&claim->file, gpu) < 0)) {
        hws_claim_drop(claim);
        return;
    }
    claim->bytes = bytes;
    claim->start = 0;
    /* The new lock comes before the old one goes, so that nobody sees the memory as unclaimed. */
    for (int64_t slot = 0; slot < 1 << SLOT_BITS && !claim->start; slot++) {
        int64_t start = HWS_MAX(expiry, 1) << EXPIRY_SHIFT | slot << SIZE_BITS;
        if (start != previous && hws_lockfile_lock(&claim->file, start, size, 0) == 0)
            claim->start = start;
    }
    if (previous)
        hws_lockfile_unlock(&claim->file, previous, 1 << SIZE_BITS);
}

void hws_claim_drop(HwsClaim *claim)
{
    hws_lockfile_close(&claim->file);
    claim->bytes = claim->start = 0;
}

void hws_claim_move(HwsClaim *to, HwsClaim *from)
{
    hws_claim_drop(to);
    hws_lockfile_move(&to->file, &from->file);
    to->bytes = from->bytes;
    to->start = from->start;
    hws_claim_drop(from);
}

static int64_t claimed_on(const HwsGpu *gpu)
{
    HwsLockFile file = { 0 };
    int64_t size;

    if (open_gpu_file(&file, gpu) < 0)
        return 0;
    size = hws_lockfile_count(&file, HWS_MAX(hws_now() / HWS_SECOND, 1) << EXPIRY_SHIFT,
                              (LAST_EXPIRY + 1) << EXPIRY_SHIFT);
    hws_lockfile_close(&file);
    return HWS_MIN(size, INT32_MAX) * HWS_MIB;
}

typedef struct Room {
    HwsGpu gpu;
    HwsMemory memory;
    int64_t claimed;
} Room;

static int64_t unclaimed(const Room *room)
{
    return room->memory.free - room->claimed;
}

/* Finds which of count GPUs, from the index first, has the most room. */
static int find_room(Room *best, int first, int count, const HwsLog *log)
{
    for (int index = first; index < first + count; index++) {
        Room room;
        int ret = hws_gpu_get(&room.gpu, index, log);

        if (ret < 0)
            return ret;
        /* In this order, memory that turns from claimed to used counts twice rather than never. */
        room.claimed = claimed_on(&room.gpu);
        room.memory = hws_nvml_memory(&room.gpu);
        if (room.memory.free == HWS_UNKNOWN)
            return hws_fail(log, -ENOSYS,
                            "min_free and device=auto need the free memory of GPU %d, but %s",
                            index, hws_nvml_why_unknown(&room.gpu));
        if (index == first || unclaimed(&room) > unclaimed(best))
            *best = room;
    }
    return 0;
}

/* Looking and claiming are one step, or jobs that start together would all see the same room. */
static int try_admit(HwsClaim *claim, Room *room, const HwsOptions *options, int first, int count,
                     HwsWait wait, const HwsLog *log)
{
    int64_t need = options->value[HWS_OPT_MIN_FREE];
    HwsLockFile door = { 0 };
    int ret;

    /* Others hold this lock only for a moment, so even wait=0 waits that long. */
    wait.deadline = HWS_MAX(wait.deadline, hws_now() + HWS_SECOND / 4);
    if (hws_lockfile_open(&door, "admission.lock") == 0)
        lock_first_byte(&door, &wait);
    ret = find_room(room, first, count, log);
    if (ret >= 0 && need && unclaimed(room) < need)
        ret = -EAGAIN;
    if (ret >= 0)
        hws_claim_set(claim, &room->gpu, need ? need : NOMINAL_JOB,
                      options->value[HWS_OPT_WAIT] + SETTLE_TIME);
    hws_lockfile_close(&door);
    return ret;
}

int hws_gate_admit(HwsClaim *claim, HwsGpu *gpu, const HwsOptions *options, int index,
                   const HwsWait *wait, const HwsLog *log)
{
    int64_t need = options->value[HWS_OPT_MIN_FREE];
    bool any = !strcmp(options->device, "auto");
    int ret, count = any ? hws_gpu_count(log) : 1;
    Room room = { 0 };
    char waited[32];

    if (count < 0)
        return count;
    if (*options->device && !any)
        ret = hws_gpu_find(gpu, options->device, log);
    else
        ret = hws_gpu_get(gpu, any ? 0 : index, log);
    if (ret < 0 || (!need && count == 1))
        return ret;

    /* Starting NVML is slow, so do that before others have to wait for it. */
    hws_nvml_memory(gpu);
    while ((ret = try_admit(claim, &room, options, gpu->device, count, *wait, log)) == -EAGAIN) {
        if (count == 1 && need > room.memory.total)
            return hws_fail(log, -ENOMEM, "min_free is %d MiB, but GPU %d has only %d MiB in all",
                            hws_mib(need), room.gpu.device, hws_mib(room.memory.total));
        if ((ret = hws_wait_pause(wait, 100 * HWS_MILLISECOND)) == -EINTR)
            return hws_fail(log, ret, "a signal ended the wait for min_free on GPU %d",
                            room.gpu.device);
        if (ret < 0)
            return hws_fail(log, -ENOMEM,
                            "after %s, GPU %d has %d MiB free, of which other jobs are about to "
                            "use %d MiB, and min_free is %d MiB. Stop a job, or raise wait",
                            hws_options_get(options, HWS_OPT_WAIT, waited), room.gpu.device,
                            hws_mib(room.memory.free), hws_mib(room.claimed), hws_mib(need));
    }
    if (ret >= 0)
        *gpu = room.gpu;
    return ret;
}

void hws_gate_settle(HwsClaim *claim, const HwsGpu *gpu, int64_t used)
{
    hws_claim_set(claim, gpu, claim->bytes - HWS_MAX(used, 0), SETTLE_TIME);
}

void hws_gate_take_turn(HwsLockFile *turn, const HwsGpu *gpu, const HwsWait *wait,
                        const HwsLog *log)
{
    int ret = open_gpu_file(turn, gpu);

    if (ret >= 0)
        ret = lock_first_byte(turn, wait);
    if (ret == -ETIMEDOUT)
        hws_log(log, HWS_VERBOSE, "GPU %d: no turn came in time; starting without one",
                gpu->device);
    else if (ret < 0 && ret != -EINTR)
        hws_log(log, HWS_VERBOSE, "GPU %d: starting without a turn, as %s cannot be used: %s",
                gpu->device, hws_runtime_dir(), strerror(-ret));
}
