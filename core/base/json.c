#include <inttypes.h>
#include <math.h>

#include "core/base/json.h"

static void write_quoted(FILE *file, const char *text)
{
    fputc('"', file);
    while (*text) {
        int length = hws_utf8_length(text);
        if (!length)
            fputs("\\ufffd", file);
        else if (*text == '"' || *text == '\\')
            fprintf(file, "\\%c", *text);
        else if (hws_text_control(text))
            fprintf(file, "\\u%04x", hws_text_control(text));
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
