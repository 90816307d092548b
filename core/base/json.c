#include <inttypes.h>
#include <math.h>

#include "core/base/json.h"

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

static void write_quoted(FILE *file, const char *text)
{
    fputc('"', file);
    while (*text) {
        int length = hws_utf8_length(text);
        if (!length)
            fputs("\\ufffd", file);
        else if (*text == '"' || *text == '\\')
            fprintf(file, "\\%c", *text);
        else if ((unsigned char)*text < ' ')
            fprintf(file, "\\u%04x", (unsigned)*text);
        else
            fwrite(text, 1, length, file);
        text += HWS_MAX(length, 1);
    }
    fputc('"', file);
}

static void begin_member(HwsJson *json, const char *key)
{
    if (json->depth)
        fprintf(json->file, "%s\n%*s", json->filled ? "," : "", 2 * json->depth, "");
    if (key) {
        write_quoted(json->file, key);
        fputs(": ", json->file);
    }
    json->filled = true;
}

void hws_json_open(HwsJson *json, const char *key, char bracket)
{
    begin_member(json, key);
    fputc(bracket, json->file);
    json->depth++;
    json->filled = false;
}

void hws_json_close(HwsJson *json, char bracket)
{
    json->depth--;
    if (json->filled)
        fprintf(json->file, "\n%*s", 2 * json->depth, "");
    fprintf(json->file, "%c%s", bracket, json->depth ? "" : "\n");
    json->filled = true;
}

void hws_json_string(HwsJson *json, const char *key, const char *value)
{
    begin_member(json, key);
    if (value)
        write_quoted(json->file, value);
    else
        fputs("null", json->file);
}

void hws_json_integer(HwsJson *json, const char *key, int64_t value)
{
    begin_member(json, key);
    if (value == HWS_UNKNOWN)
        fputs("null", json->file);
    else
        fprintf(json->file, "%" PRId64, value);
}

/* Only for programs that stay in the "C" locale, whose decimal mark is a point. */
void hws_json_real(HwsJson *json, const char *key, double value)
{
    begin_member(json, key);
    if (isfinite(value))
        fprintf(json->file, "%.3f", value);
    else
        fputs("null", json->file);
}

void hws_json_bool(HwsJson *json, const char *key, bool value)
{
    begin_member(json, key);
    fputs(value ? "true" : "false", json->file);
}
