/* Numbers as people type them. Nothing here depends on the locale. */
#ifndef CORE_BASE_NUMBER_H
#define CORE_BASE_NUMBER_H

#include "core/base/util.h"

typedef enum HwsUnit {
    HWS_UNIT_COUNT,   /* 12 */
    HWS_UNIT_PERCENT, /* 5, 5% */
    HWS_UNIT_BYTES,   /* 128, 1K, 1Ki, 1.5 GiB */
    HWS_UNIT_TIME,    /* 10, 500ms, 2min: to microseconds */
    HWS_UNIT_BOOL,    /* 1, true, yes, on, and their opposites */
} HwsUnit;

/* Returns 0, -EINVAL or -ERANGE. No value is negative. */
int hws_number_parse(const char *text, HwsUnit unit, int64_t *value);

/* Writes value in the largest unit that keeps it exact, and returns text. */
const char *hws_number_format(char text[32], HwsUnit unit, int64_t value);

#endif
