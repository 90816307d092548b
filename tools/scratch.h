/*
 * A runtime folder for trial jobs. They start servers of their own in it, and never join or stop
 * one that the user runs, but still take turns with the user's jobs and see their claims.
 */
#ifndef TOOLS_SCRATCH_H
#define TOOLS_SCRATCH_H

#include <limits.h>

#include "core/driver/gpu.h"

/* Not entered when zeroed. */
typedef struct Scratch {
    char path[PATH_MAX];
    char outer[PATH_MAX]; /* the runtime folder that it stands in for */
} Scratch;

/* Make the folder, and name it in the environment. Returns 0, or -errno having logged the cause. */
int scratch_enter(Scratch *scratch, const HwsGpu *gpu, const HwsLog *log);

/* Remove the folder and all that it holds, and go back to the outer one. End its jobs first. */
void scratch_leave(Scratch *scratch);

#endif
