/* The process as one job: its options, its command, and its instance. Thread-safe. */
#ifndef PLUGIN_JOB_H
#define PLUGIN_JOB_H

#include "core/instance/instance.h"
#include "core/instance/staging.h"

typedef struct HwsPluginJob {
    HwsProcess process;
    HwsInstance *instance; /* NULL only if host memory ran out, and then nothing is wrapped */
    HwsStaging staging;
    HwsRegistry decoders, parsers, encoders; /* by the driver's handles, for all instances */
    atomic_int error; /* -errno if the options cannot take effect, which has been logged */
} HwsPluginJob;

/* Reads the environment at the first call. */
HwsPluginJob *hws_job(void);

/* Choose the driver's back end, at the first call. That may start a server. */
void hws_job_choose_back_end(void);

/* Whether the back end is, or may yet turn out to be, another than the native one. */
bool hws_job_may_forward(void);

/* Have the report written at exit, ahead of the exit handlers that exist by now. */
void hws_job_report_at_exit(void);

#endif
