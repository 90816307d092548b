#include <errno.h>
#include <stdlib.h>

#include "core/base/pairs.h"

#define BLANKS " \t\r\n"

/* Unescapes and trims the token at *cursor in place, steps past it, and gives what ended it. */
static char *read_token(char **cursor, const char *separators, char *separator)
{
    char *in = *cursor + strspn(*cursor, BLANKS);
    char *token = in, *out = in, *end = in;

    for (; *in && !strchr(separators, *in); in++) {
        bool escaped = *in == '\\' && in[1];
        in += escaped;
        *out++ = *in;
        if (escaped || !strchr(BLANKS, *in))
            end = out;
    }
    *separator = *in;
    *cursor = *in ? in + 1 : in;
    *end = '\0';
    return token;
}

int hws_pairs_parse(const char *text, HwsPairFunction *function, void *opaque, const HwsLog *log)
{
    char *copy, *cursor;
    int ret = 0;

    if (strnlen(text, HWS_PAIRS_MAX + 1) > HWS_PAIRS_MAX)
        return hws_fail(log, -EINVAL, "an option string may be at most %d bytes long",
                        HWS_PAIRS_MAX);
    if (!(cursor = copy = strdup(text)))
        return hws_fail(log, -ENOMEM, "out of host memory");

    while (*cursor && ret >= 0) {
        char separator;
        const char *key = read_token(&cursor, "=,", &separator);
        const char *value = separator == '=' ? read_token(&cursor, ",", &separator) : NULL;
        if (*key || value)
            ret = function(opaque, key, value, log);
    }
    free(copy);
    return ret;
}

int hws_pairs_append(char text[HWS_PAIRS_MAX + 1], const char *key, const char *value)
{
    char *out = text + strlen(text);

    if (strlen(text) + strlen(key) + 2 * strlen(value) + 2 > HWS_PAIRS_MAX)
        return -E2BIG;
    if (out != text)
        *out++ = ',';
    out = stpcpy(out, key);
    *out++ = '=';
    for (; *value; value++) {
        if (strchr(",\\" BLANKS, *value))
            *out++ = '\\';
        *out++ = *value;
    }
    *out = '\0';
    return 0;
}
