/*
 * What an instance tells 'hwslim status', through files in the runtime folder (see record.h).
 *
 * Reporting is best effort: nothing here fails a job, waits for another process for more than a
 * moment, or raises a signal. Thread-safe, except that calls for one HwsStatus must not overlap.
 */
#ifndef CORE_STATUS_STATUS_H
#define CORE_STATUS_STATUS_H

#include "core/status/summary.h"

/*
 * One line of 'hwslim status'. All those of a process share one file and one descriptor. They go
 * when the process ends or calls exec. In a forked child, those of the parent do nothing, and can
 * still be closed.
 */
typedef struct HwsStatus HwsStatus;

/* NULL if the runtime folder cannot be used. The functions below accept NULL. */
HwsStatus *hws_status_open(void);

/* Show these figures from now on. It takes a few system calls, so it is not for every frame. */
void hws_status_publish(HwsStatus *status, const HwsSummary *summary);

/* Remove the line, and set *status to NULL. */
void hws_status_close(HwsStatus **status);

/* Count a failure, and keep its cause among the last few. Both outlive the process. */
void hws_status_note_failure(const HwsSummary *summary, HwsFailure failure, const char *cause);

#endif
