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
/* A daemon takes 48 clients. One is kept spare, as it may not yet have noticed that a job left. */
#define HWS_MPS_JOBS_PER_DAEMON 47
/* Before this, MPS shares one address space among clients and has no video codecs. */
#define HWS_MPS_MIN_CAPABILITY 70

typedef enum HwsMpsState { HWS_MPS_ABSENT, HWS_MPS_DEAD, HWS_MPS_RUNNING } HwsMpsState;

/* The folder of this user's daemons if daemon is negative, else that daemon's. Returns path. */
const char *hws_mps_folder(char path[PATH_MAX], int daemon);

/* A folder that is not this user's alone counts as absent. */
HwsMpsState hws_mps_state(int daemon);

/* The pipe folder of a running daemon that hwslim did not start, or NULL. */
const char *hws_mps_foreign(void);

/* Open the file in which each job of a daemon locks one byte. Returns a descriptor or -errno. */
int hws_mps_open_places(int daemon);

int64_t hws_mps_count_jobs(int daemon);

/* Returns 0 if there is a daemon to join, else says why not and returns -ESRCH. */
int hws_mps_check(const HwsLog *log);

/*
 * Take a place with a daemon for the life of this process, exec included, and set the environment
 * that CUDA reads as it starts. If every place is taken, warn and leave the process on its own.
 * Only for a process that has one thread and has not started CUDA. Returns 0 or -ESRCH.
 */
int hws_mps_join(const HwsOptions *options, const HwsLog *log);

#endif
