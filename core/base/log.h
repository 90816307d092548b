/* Messages. Core code says what went wrong where it knows the cause, and returns -errno. */
#ifndef CORE_BASE_LOG_H
#define CORE_BASE_LOG_H

#include "core/base/util.h"

/* Set by the launcher's -v, so that it reaches the plugin. */
#define HWS_ENV_VERBOSE "HWSLIM_VERBOSE"

typedef enum HwsLevel { HWS_ERROR, HWS_WARNING, HWS_VERBOSE } HwsLevel;

/* Where messages go. Wherever a log is asked for, NULL discards them. */
typedef struct HwsLog {
    void (*write)(void *opaque, HwsLevel level, const char *line);
    void *opaque;
} HwsLog;

/* Writes "hwslim: ..." lines to standard error; verbose ones only under -v. */
extern const HwsLog hws_stderr;

bool hws_verbose(void);

void hws_log(const HwsLog *log, HwsLevel level, const char *format, ...) HWS_PRINTF(3);

/* Log an error and evaluate to its code. */
#define hws_fail(log, error, ...) (hws_log(log, HWS_ERROR, __VA_ARGS__), (error))

#endif
