/* The words and JSON fields in which an instance's figures are shown. */
#ifndef CORE_STATUS_DESCRIBE_H
#define CORE_STATUS_DESCRIBE_H

#include "core/base/json.h"
#include "core/status/summary.h"

/* "refused", "capped", "out_of_memory" or "other". */
const char *hws_failure_name(HwsFailure failure);

/* Whether the figures of a kind are estimates. A kind that was never used has none. */
bool hws_kind_is_estimated(const HwsUsage *usage, HwsKind kind);

/* Whether the totals include an estimate. */
bool hws_usage_is_estimated(const HwsUsage *usage);

/* Add current_bytes, peak_bytes, limit_bytes, estimated and kinds to the open object. */
void hws_usage_write_json(HwsJson *json, const HwsUsage *usage);

#endif
