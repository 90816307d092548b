/* A JSON writer, for the parts that may link nothing but libc. Check ferror() when done. */
#ifndef CORE_BASE_JSON_H
#define CORE_BASE_JSON_H

#include <stdio.h>

#include "core/base/text.h"

typedef struct HwsJson {
    FILE *file;
    int depth;
    bool filled; /* the open object or array has a member */
} HwsJson;

/* In all of these, key is NULL inside an array and at the top. */
void hws_json_open(HwsJson *json, const char *key, char bracket);
void hws_json_close(HwsJson *json, char bracket);

/* NULL, HWS_UNKNOWN and NaN become null. Bytes that are not UTF-8 become U+FFFD. */
void hws_json_string(HwsJson *json, const char *key, const char *value);
void hws_json_integer(HwsJson *json, const char *key, int64_t value);
void hws_json_real(HwsJson *json, const char *key, double value);
void hws_json_bool(HwsJson *json, const char *key, bool value);

#endif
