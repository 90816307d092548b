/* The syntax of an option string: key=value[,key=value...]. */
#ifndef CORE_BASE_PAIRS_H
#define CORE_BASE_PAIRS_H

#include "core/base/log.h"

/* The longest option string, in bytes. */
#define HWS_PAIRS_MAX 16384

/* value is NULL for an item without '='. A negative result ends the parse. */
typedef int HwsPairFunction(void *opaque, const char *key, const char *value, const HwsLog *log);

/*
 * Call function for each item. Blanks around keys and values are dropped, as are empty items.
 * A backslash takes the next character literally.
 */
int hws_pairs_parse(const char *text, HwsPairFunction *function, void *opaque, const HwsLog *log);

/* Append an item to text, escaped. Returns 0, or -E2BIG if it does not fit. */
int hws_pairs_append(char text[HWS_PAIRS_MAX + 1], const char *key, const char *value);

#endif
