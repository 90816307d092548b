#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "core/base/number.h"

#define BLANKS " \t\r\n"

typedef struct Suffix {
    HwsUnit unit;
    int64_t scale;
    const char *printed;   /* NULL if it is only read */
    const char *spellings; /* in lower case */
} Suffix;

/* Largest first. Unlike in AVOptions, a final B means bytes rather than "times eight". */
static const Suffix suffixes[] = {
    { HWS_UNIT_BYTES, 1024 * HWS_GIB, "TiB", "ti tib" },
    { HWS_UNIT_BYTES, 1000000000000, NULL, "t tb" },
    { HWS_UNIT_BYTES, HWS_GIB, "GiB", "gi gib" },
    { HWS_UNIT_BYTES, 1000000000, NULL, "g gb" },
    { HWS_UNIT_BYTES, HWS_MIB, "MiB", "mi mib" },
    { HWS_UNIT_BYTES, 1000000, NULL, "m mb" },
    { HWS_UNIT_BYTES, HWS_KIB, "KiB", "ki kib" },
    { HWS_UNIT_BYTES, 1000, NULL, "k kb" },
    { HWS_UNIT_BYTES, 1, NULL, "b byte bytes" },
    { HWS_UNIT_TIME, 3600 * HWS_SECOND, "h", "h" },
    { HWS_UNIT_TIME, 60 * HWS_SECOND, "min", "m min" },
    { HWS_UNIT_TIME, HWS_SECOND, "s", "s sec" },
    { HWS_UNIT_TIME, HWS_MILLISECOND, "ms", "ms" },
    { HWS_UNIT_TIME, 1, "us", "us" },
    { HWS_UNIT_PERCENT, 1, NULL, "%" },
};

/* Copies text's only word in lower case; false if there is more, or it is too long for a unit. */
static bool read_word(char word[8], const char *text)
{
    size_t length;

    text += strspn(text, BLANKS);
    length = strcspn(text, BLANKS);
    if (length >= 8 || text[length + strspn(text + length, BLANKS)])
        return false;
    for (size_t i = 0; i < length; i++)
        word[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]);
    word[length] = '\0';
    return true;
}

/* 0 if text is no suffix of this unit. */
static int64_t read_scale(const char *text, HwsUnit unit)
{
    char word[8];

    if (!read_word(word, text))
        return 0;
    if (!*word)
        return unit == HWS_UNIT_TIME ? HWS_SECOND : 1;
    for (int i = 0; i < HWS_COUNT(suffixes); i++)
        if (suffixes[i].unit == unit && hws_in_list(suffixes[i].spellings, word, strlen(word)))
            return suffixes[i].scale;
    return 0;
}

static int parse_bool(const char *text, int64_t *value)
{
    char word[8];

    if (!read_word(word, text))
        return -EINVAL;
    if (hws_in_list("1 true yes on", word, strlen(word)))
        *value = 1;
    else if (hws_in_list("0 false no off", word, strlen(word)))
        *value = 0;
    else
        return -EINVAL;
    return 0;
}

int hws_number_parse(const char *text, HwsUnit unit, int64_t *value)
{
    const char *whole = text + strspn(text, BLANKS);
    size_t whole_digits = strspn(whole, "0123456789");
    const char *fraction = whole + whole_digits + (whole[whole_digits] == '.');
    size_t fraction_digits = strspn(fraction, "0123456789");
    int64_t scale = read_scale(fraction + fraction_digits, unit);
    int64_t result = 0, part = 0;

    if (unit == HWS_UNIT_BOOL)
        return parse_bool(text, value);
    if (!scale || whole_digits + fraction_digits == 0)
        return -EINVAL;
    if (scale == 1 && strspn(fraction, "0") < fraction_digits)
        return -EINVAL;

    for (size_t i = 0; i < whole_digits; i++)
        if (__builtin_mul_overflow(result, 10, &result) ||
            __builtin_add_overflow(result, whole[i] - '0', &result))
            return -ERANGE;
    for (size_t i = fraction_digits; i > 0; i--)
        part = (part + (fraction[i - 1] - '0') * scale) / 10;
    if (__builtin_mul_overflow(result, scale, &result) ||
        __builtin_add_overflow(result, part, &result))
        return -ERANGE;
    *value = result;
    return 0;
}

const char *hws_number_format(char text[32], HwsUnit unit, int64_t value)
{
    const char *suffix = "";

    for (int i = 0; i < HWS_COUNT(suffixes) && value && !*suffix; i++) {
        if (suffixes[i].unit == unit && suffixes[i].printed && value % suffixes[i].scale == 0) {
            value /= suffixes[i].scale;
            suffix = suffixes[i].printed;
        }
    }
    snprintf(text, 32, "%" PRId64 "%s", value, suffix);
    return text;
}
