/* The JSON report that report=FILE asks for. Thread-safe. Every function accepts a NULL report. */
#ifndef CORE_INSTANCE_REPORT_H
#define CORE_INSTANCE_REPORT_H

#include "core/instance/context.h"
#include "core/status/summary.h"

typedef struct HwsReport HwsReport;

typedef struct HwsDecoderRecord {
    int width, height;
    int asked, used; /* decode surfaces */
    int64_t saved;   /* bytes */
} HwsDecoderRecord;

/* An instance as it was last seen. */
typedef struct HwsInstanceRecord {
    HwsSummary summary;
    char cause[568]; /* of its first failure, or "" if it has had none */
    HwsFailure failure;
    int error;          /* -errno, or an HWS_ERROR_* code */
    unsigned nvenc_api; /* the apiVersion of its NVENC sessions, or 0 */
} HwsInstanceRecord;

/* pattern is the value of the report option. NULL if host memory ran out. */
HwsReport *hws_report_new(const char *pattern);

void hws_report_context(HwsReport *report, const HwsFootprint *context);
void hws_report_decoder(HwsReport *report, const HwsDecoderRecord *decoder);

/* Replace the record of the process's job. */
void hws_report_job(HwsReport *report, const HwsInstanceRecord *job);

/* Add or replace the record of a library device. *slot starts as 0, and is kept by the caller. */
void hws_report_device(HwsReport *report, int *slot, const HwsInstanceRecord *device);

/* Write the file, or log why that cannot be done. */
void hws_report_save(HwsReport *report, const HwsLog *log);

/* The lines of -v for a context that has got a user, and for one that ends. */
void hws_describe_context_start(const HwsFootprint *context, const HwsLog *log);
void hws_describe_context_end(const HwsFootprint *context, const HwsLog *log);

#endif
