/* hwslim status, and its three formats. Check ferror() after each of the writers. */
#ifndef TOOLS_LAUNCHER_STATUS_H
#define TOOLS_LAUNCHER_STATUS_H

#include <stdio.h>

#include "core/driver/nvml.h"
#include "core/status/snapshot.h"

#define STATUS_MAX_GPUS 128

typedef struct StatusGpu {
    HwsNvmlGpu card;
    int jobs, decoders, sessions; /* those of the snapshot's jobs */
} StatusGpu;

typedef struct StatusView {
    HwsSnapshot snapshot;
    StatusGpu gpus[STATUS_MAX_GPUS];
    int gpu_count;
    bool has_nvml;
} StatusView;

/* The GPU with this UUID, or NULL if NVML does not list it. */
static inline const StatusGpu *status_find_gpu(const StatusView *view, const char *uuid)
{
    for (int i = 0; i < view->gpu_count; i++) {
        if (!strcmp(view->gpus[i].card.uuid, uuid))
            return &view->gpus[i];
    }
    return NULL;
}

/* Jobs are left out to keep to about max_lines. by_kind adds a line under each job. */
void status_write_table(FILE *file, const StatusView *view, int max_lines, bool by_kind);

void status_write_json(FILE *file, const StatusView *view);

/* Returns 0, or -ENOMEM having written nothing. */
int status_write_prometheus(FILE *file, const StatusView *view);

int status_main(int argc, char **argv, const HwsOptions *options);

#endif
