/* An instance's failures: said in its log, kept for its report, counted for 'hwslim status'. */
#ifndef CORE_INSTANCE_FAILURE_H
#define CORE_INSTANCE_FAILURE_H

#include "core/instance/instance.h"

/* Record a failure that has been logged. error is -errno or an HWS_ERROR_* code. Thread-safe. */
void hws_failure_record(HwsInstance *instance, HwsFailure failure, int error, const char *cause);

/*
 * Log and record a failure to get memory of this kind. FFmpeg tries again for each frame, so the
 * same failure for the same kind is logged only every few seconds. Thread-safe.
 */
void hws_failure_log(HwsInstance *instance, HwsFailure failure, HwsKind kind, const char *format,
                     ...) HWS_PRINTF(4);

/* The same for a request that the driver refused on the current context for lack of memory. */
void hws_failure_out_of_memory(HwsInstance *instance, HwsKind kind, int64_t bytes,
                               const char *what);

/* The same for a request that does not fit under max_memory. */
void hws_failure_capped(HwsInstance *instance, HwsKind kind, int64_t bytes, const char *what);

/* A log that passes its lines on and keeps the last error, for calls that log their own causes. */
typedef struct HwsCapture {
    HwsLog log;
    const HwsLog *next;
    char cause[568];
} HwsCapture;

/* Returns the log to hand out. */
const HwsLog *hws_capture_start(HwsCapture *capture, const HwsLog *next);

#endif
