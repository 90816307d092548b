#include "core/base/text.h"

int hws_utf8_length(const char *text)
{
    static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
    const unsigned char *bytes = (const unsigned char *)text;
    int length = *bytes >= 0xf0 ? 4 : *bytes >= 0xe0 ? 3 : 2;
    uint32_t code = *bytes & 0x7fU >> length;

    if (*bytes < 0x80)
        return 1;
    if (*bytes < 0xc0 || *bytes > 0xf4)
        return 0;
    for (int i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    if (code < smallest[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        return 0;
    return length;
}

unsigned hws_text_control(const char *text)
{
    static const unsigned ranges[][2] = {
        { 0x01, 0x1f },     { 0x7f, 0x9f },     { 0x061c, 0x061c },
        { 0x200e, 0x200f }, { 0x2028, 0x202e }, { 0x2066, 0x2069 },
    };
    const unsigned char *bytes = (const unsigned char *)text;
    int length = hws_utf8_length(text);
    unsigned code = length == 1 ? *bytes : *bytes & 0x7fU >> length;

    for (int i = 1; i < length; i++)
        code = code << 6 | (bytes[i] & 0x3f);
    for (int i = 0; length && i < HWS_COUNT(ranges); i++) {
        if (code >= ranges[i][0] && code <= ranges[i][1])
            return code;
    }
    return 0;
}

char *hws_text_make_printable(char *text)
{
    char *out = text;

    for (const char *in = text; *in;) {
        int length = hws_utf8_length(in);

        if (length && !hws_text_control(in)) {
            memmove(out, in, length);
            out += length;
        } else {
            *out++ = '?';
        }
        in += HWS_MAX(length, 1);
    }
    *out = '\0';
    return text;
}
