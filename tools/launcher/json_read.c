#include <stdlib.h>

#include "tools/launcher/json_read.h"

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

/* text is at the opening quote. */
static const char *skip_string(const char *text)
{
    for (text++; *text && *text != '"'; text++)
        text += text[0] == '\\' && text[1];
    return text + (*text == '"');
}

/* Goes from the start of an element or member to that of the next. NULL after the last one. */
static const char *next_item(const char *text)
{
    for (int depth = 0; *text && depth >= 0; text = *text == '"' ? skip_string(text) : text + 1) {
        if (*text == ',' && !depth)
            return skip_blanks(text + 1);
        depth += (*text == '[' || *text == '{') - (*text == ']' || *text == '}');
    }
    return NULL;
}

static const char *find_element(const char *array, long index)
{
    const char *item = skip_blanks(array + 1);

    while (item && index-- > 0)
        item = next_item(item);
    return item && *item != ']' ? item : NULL;
}

static const char *find_member(const char *object, const char *key, size_t length)
{
    for (const char *item = skip_blanks(object + 1); item && *item == '"'; item = next_item(item)) {
        const char *colon = skip_blanks(skip_string(item));

        if (!strncmp(item + 1, key, length) && item[1 + length] == '"' && *colon == ':')
            return skip_blanks(colon + 1);
    }
    return NULL;
}

const char *json_find(const char *text, const char *path)
{
    for (text = skip_blanks(text); text && *path; path += *path == '.') {
        size_t length = strcspn(path, ".");

        if (*text == '[')
            text = find_element(text, strtol(path, NULL, 10));
        else
            text = *text == '{' ? find_member(text, path, length) : NULL;
        path += length;
    }
    return text && *text && !hws_starts_with(text, "null") ? text : NULL;
}

int64_t json_integer(const char *text, const char *path)
{
    char *end;
    int64_t value;

    if (!(text = json_find(text, path)))
        return HWS_UNKNOWN;
    value = strtoll(text, &end, 10);
    return end == text ? HWS_UNKNOWN : value;
}

bool json_is_true(const char *text, const char *path)
{
    return (text = json_find(text, path)) && hws_starts_with(text, "true");
}

void json_string(char *value, size_t size, const char *text, const char *path)
{
    size_t length = 0;

    text = json_find(text, path);
    for (text = text && *text == '"' ? text + 1 : ""; *text && *text != '"' && length < size - 1;) {
        if (hws_starts_with(text, "\\u")) {
            value[length++] = ' ';
            text += strnlen(text, strlen("\\u0000"));
        } else {
            text += text[0] == '\\' && text[1];
            value[length++] = *text++;
        }
    }
    value[length] = '\0';
}
