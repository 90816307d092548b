#include <stdio.h>

#include "core/instance/account.h"

int64_t hws_account_room(const HwsAccount *account)
{
    const HwsUsage *usage = &account->usage;
    return usage->limit ? HWS_MAX(usage->limit - usage->current - account->reserved, 0) : INT64_MAX;
}

void hws_account_add(HwsAccount *account, HwsKind kind, int64_t bytes)
{
    HwsUsage *usage = &account->usage;

    usage->current += bytes;
    usage->peak = HWS_MAX(usage->peak, usage->current);
    usage->kinds[kind].current += bytes;
    usage->kinds[kind].peak = HWS_MAX(usage->kinds[kind].peak, usage->kinds[kind].current);
}

const char *hws_usage_describe(char text[160], const HwsUsage *usage)
{
    int length = snprintf(text, 160, "%d MiB", hws_mib(usage->current));

    for (HwsKind kind = 0; kind < HWS_KIND_COUNT; kind++)
        length +=
            snprintf(text + length, 160 - length, "%s%s %s%d%s", kind ? ", " : " (",
                     hws_kind_name(kind), usage->estimated >> kind & 1 ? "an estimated " : "",
                     hws_mib(usage->kinds[kind].current), kind == HWS_KIND_COUNT - 1 ? ")" : "");
    return text;
}
