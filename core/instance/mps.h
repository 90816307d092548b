/* Finding and joining daemons of NVIDIA's Multi-Process Service. */
#ifndef CORE_INSTANCE_MPS_H
#define CORE_INSTANCE_MPS_H

#include "core/options/options.h"

#define HWS_MPS_ENV_PIPES "CUDA_MPS_PIPE_DIRECTORY"
#define HWS_MPS_ENV_SHARE "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"

#define HWS_MPS_CONTROL "nvidia-cuda-mps-control"
#define HWS_MPS_MISSING                                                                            \
    "MPS needs " HWS_MPS_CONTROL                                                                   \
    " on PATH. Install nvidia-cuda-mps (Debian) or nvidia-compute-utils (Ubuntu)"

#define HWS_MPS_MAX_DAEMONS 8
/*
 * A daemon takes 48 client contexts on a GPU, however they are spread over processes. Each holds a
 * place. One is kept spare, as the daemon may not yet have noticed that a job left.
 */
#define HWS_MPS_PLACES 47
/* Before this, MPS shares one address space among clients and has no video codecs. */
#define HWS_MPS_MIN_CAPABILITY 70

typedef enum HwsMpsState { HWS_MPS_ABSENT, HWS_MPS_DEAD, HWS_MPS_RUNNING } HwsMpsState;

/* The folder of this user's daemons if daemon is negative, else that daemon's. Returns path. */
const char *hws_mps_folder(char path[PATH_MAX], int daemon);

/* A folder that is not this user's alone counts as absent. */
HwsMpsState hws_mps_state(int daemon);

/* The pipe folder of a running daemon that hwslim did not start, or NULL. */
const char *hws_mps_foreign(void);

/*
 * Open the file in which a daemon's places are locked, one byte each. Returns a descriptor or
 * -errno. Closing it frees all the places of the calling process.
 */
int hws_mps_open_places(int daemon);

typedef struct HwsMpsUse {
    int jobs;   /* a job in another PID namespace counts once for each of its places */
    int places; /* that are taken */
} HwsMpsUse;

/* Not for a process that holds a place. */
HwsMpsUse hws_mps_use(int daemon);

/* Returns 0 if there is a daemon to join, else says why not and returns -ESRCH. */
int hws_mps_check(const HwsLog *log);

/*
 * Take a place with a daemon for the life of this process, exec included, and set the environment
 * that CUDA reads as it starts. If every place is taken, warn and leave the process on its own.
 * Only for a process that has one thread and has not started CUDA. Returns 0 or -ESRCH.
 */
int hws_mps_join(const HwsOptions *options, const HwsLog *log);

/*
 * Say how many contexts this process is about to have, or has left, so that it holds a place for
 * each and at least one. Warns if none is free. Does nothing unless the process uses a daemon of
 * hwslim's. Thread-safe.
 */
void hws_mps_set_contexts(int count, const HwsLog *log);

#endif
