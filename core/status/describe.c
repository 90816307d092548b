#include "core/status/describe.h"

const char *hws_failure_name(HwsFailure failure)
{
    return (const char *const[]){ "refused", "capped", "out_of_memory", "other" }[failure];
}

bool hws_kind_is_estimated(const HwsUsage *usage, HwsKind kind)
{
    return usage->estimated & 1U << kind && usage->kinds[kind].peak > 0;
}

bool hws_usage_is_estimated(const HwsUsage *usage)
{
    for (int kind = 0; kind < HWS_KIND_COUNT; kind++) {
        if (hws_kind_is_estimated(usage, kind))
            return true;
    }
    return false;
}

void hws_usage_write_json(HwsJson *json, const HwsUsage *usage)
{
    hws_json_integer(json, "current_bytes", usage->current);
    hws_json_integer(json, "peak_bytes", usage->peak);
    hws_json_integer(json, "limit_bytes", usage->limit ? usage->limit : HWS_UNKNOWN);
    hws_json_bool(json, "estimated", hws_usage_is_estimated(usage));
    hws_json_open(json, "kinds", '{');
    for (int kind = 0; kind < HWS_KIND_COUNT; kind++) {
        hws_json_open(json, hws_kind_name(kind), '{');
        hws_json_integer(json, "current_bytes", usage->kinds[kind].current);
        hws_json_integer(json, "peak_bytes", usage->kinds[kind].peak);
        hws_json_bool(json, "estimated", hws_kind_is_estimated(usage, kind));
        hws_json_close(json, '}');
    }
    hws_json_close(json, '}');
}
