/* What -v says and report=FILE gets. Thread-safe, and idle unless one of them was asked for. */
#ifndef PLUGIN_REPORT_H
#define PLUGIN_REPORT_H

#include "core/instance/context.h"

typedef struct HwsDecoderRecord {
    int width, height;
    int asked, used; /* surfaces */
    int64_t saved;   /* at least this many bytes */
} HwsDecoderRecord;

void hws_report_context_start(const HwsFootprint *context);
void hws_report_context_end(const HwsFootprint *context);
void hws_report_decoder(const HwsDecoderRecord *decoder);

/* Have the report made at exit, ahead of the exit handlers that exist by now. */
void hws_report_at_exit(void);

#endif
