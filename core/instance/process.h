/* What the instances of one process have in common. Thread-safe. */
#ifndef CORE_INSTANCE_PROCESS_H
#define CORE_INSTANCE_PROCESS_H

#include <stdatomic.h>

#include "core/base/registry.h"
#include "core/instance/gate.h"
#include "core/instance/report.h"

#define HWS_MAX_GPUS 64

typedef struct HwsProcess {
    HwsContextPool contexts;
    HwsRegistry allocations; /* by device address; see memory.h */
    HwsReport *report;       /* NULL unless one was asked for */
    atomic_bool had_context;
    atomic_uint devices_made;

    /* One claim for each GPU stands for all the instances, so that they need one descriptor. */
    pthread_mutex_t claims_lock;
    HwsClaim claims[HWS_MAX_GPUS];
    int64_t claimed[HWS_MAX_GPUS];
} HwsProcess;

/*
 * options are those of the environment. It also resets the structure in a forked child, which
 * cannot use its parent's contexts, and whose other threads are gone.
 */
void hws_process_init(HwsProcess *process, const HwsOptions *options);

/* Change, by bytes, how much more of a GPU this process tells other jobs that it may take. */
void hws_process_claim(HwsProcess *process, const HwsGpu *gpu, int64_t bytes);

/*
 * Describe the contexts that are still alive, and write the report. Call it once, at exit.
 * Returns whether the process has ever had a context.
 */
bool hws_process_finish(HwsProcess *process, const HwsLog *log);

#endif
