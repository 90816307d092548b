/* One instance's GPU memory, by kind, against its cap. Not thread-safe. */
#ifndef CORE_INSTANCE_ACCOUNT_H
#define CORE_INSTANCE_ACCOUNT_H

#include "core/status/summary.h"

/* Empty and without a cap when zeroed. */
typedef struct HwsAccount {
    HwsUsage usage;
    int64_t reserved; /* for driver calls that are under way */
} HwsAccount;

/* How much more fits under the cap; INT64_MAX if there is none. Never negative. */
int64_t hws_account_room(const HwsAccount *account);

/* Count memory that was taken or, if bytes is negative, given back. */
void hws_account_add(HwsAccount *account, HwsKind kind, int64_t bytes);

/* Write "301 MiB (context 254, decoders 21, frames 26, encoders 0)". Returns text. */
const char *hws_usage_describe(char text[160], const HwsUsage *usage);

#endif
