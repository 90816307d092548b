/* Showing text that someone else chose. Nothing here depends on the locale. */
#ifndef CORE_BASE_TEXT_H
#define CORE_BASE_TEXT_H

#include "core/base/util.h"

/* The length of the well-formed UTF-8 character at text, or 0. */
int hws_utf8_length(const char *text);

/*
 * The code point of the well-formed UTF-8 character at text if it would drive a terminal, break a
 * line or reorder the text around it: C0 and C1 controls, DEL, line and paragraph separators, and
 * bidirectional controls. Otherwise 0. All of them are below U+10000.
 */
unsigned hws_text_control(const char *text);

/* Replace each such character, and each byte that is not UTF-8, with '?'. Returns text. */
char *hws_text_make_printable(char *text);

#endif
