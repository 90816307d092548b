/*
 * Picking values out of JSON that hwslim wrote. A path is keys and array indices between dots, as
 * in "contexts.0.kind". Text that is cut short or malformed has no value past the damage.
 */
#ifndef TOOLS_LAUNCHER_JSON_READ_H
#define TOOLS_LAUNCHER_JSON_READ_H

#include "core/base/util.h"

/* Where the value starts in text; NULL if it is absent or null. */
const char *json_find(const char *text, const char *path);

/* HWS_UNKNOWN if there is no such number. */
int64_t json_integer(const char *text, const char *path);

bool json_is_true(const char *text, const char *path);

/* Copy a string, or "" if there is none. An escaped control character becomes a space. */
void json_string(char *value, size_t size, const char *text, const char *path);

#endif
