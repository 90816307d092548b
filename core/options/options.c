#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "core/options/options.h"

#define KEY_MAX 32

/* A copy of HWSLIM, if its warnings have been given. */
#define ENV_CHECKED "HWSLIM_CHECKED"

void hws_options_init(HwsOptions *options)
{
    memset(options, 0, sizeof(*options));
    for (int id = 0; id < HWS_OPTION_COUNT; id++)
        options->value[id] = hws_option_table[id].initial;
}

static char lower(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

/* Levenshtein distance between what was typed and a name from the table. */
static int distance(const char *key, const char *name)
{
    int row[KEY_MAX + 1], length = (int)strlen(name);

    for (int j = 0; j <= KEY_MAX; j++)
        row[j] = j;
    for (int i = 0; key[i] && i < KEY_MAX; i++) {
        int typed = key[i] == '-' ? '_' : lower(key[i]);
        int diagonal = row[0]++;
        for (int j = 1; j <= length; j++) {
            int replace = diagonal + (typed != name[j - 1]);
            diagonal = row[j];
            row[j] = HWS_MIN(replace, HWS_MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

int hws_option_find(const char *key)
{
    for (int id = 0; id < HWS_OPTION_COUNT; id++)
        if (!distance(key, hws_option_table[id].name))
            return id;
    return -1;
}

static bool is_quote(char c)
{
    return c == '"' || c == '\'';
}

static int fail_unknown(const char *key, const HwsLog *log)
{
    const char *nearest = NULL;
    int best = 1 + (int)strnlen(key, KEY_MAX) / 3;

    if (is_quote(*key))
        return hws_fail(
            log, -EINVAL,
            "unknown option %.64s: no shell has removed the quotes around the list. Leave them out",
            key);
    for (int id = 0; id < HWS_OPTION_COUNT; id++) {
        const char *name = hws_option_table[id].name;
        int score = strlen(key) > 2 && strcasestr(name, key) ? 1 : distance(key, name);
        if (score < best || (score == best && !nearest)) {
            best = score;
            nearest = name;
        }
    }
    if (nearest)
        return hws_fail(log, -EINVAL, "unknown option '%.64s'. Did you mean '%s'?", key, nearest);
    return hws_fail(log, -EINVAL, "unknown option '%.64s'. 'hwslim options' lists them", key);
}

const char *hws_option_range(int id, char text[128])
{
    const HwsOption *option = &hws_option_table[id];
    char min[32], max[32];
    int length = 0;

    if (option->type == HWS_TYPE_GPU)
        return "an index, a UUID (GPU-... or MIG-...) or auto";
    if (option->type == HWS_TYPE_PATH)
        return "a file name";
    if (option->type == HWS_TYPE_LABEL)
        return "text of up to 127 bytes";
    if (option->unit == HWS_UNIT_BOOL)
        return option->names->name ? "0, 1 or auto" : "0 or 1";
    if (option->type == HWS_TYPE_NUMBER)
        length = snprintf(text, 128, "%s to %s", hws_number_format(min, option->unit, option->min),
                          hws_number_format(max, option->unit, option->max));
    for (const HwsName *name = option->names; name->name; name++) {
        const char *joint = name[1].name ? ", " : " or ";
        length += snprintf(text + length, 128 - length, "%s%s", length ? joint : "", name->name);
    }
    return text;
}

static bool set_number(int64_t *field, const HwsOption *option, const char *text)
{
    int64_t value;

    for (const HwsName *name = option->names; name->name; name++) {
        if (!strcasecmp(text, name->name)) {
            *field = name->value;
            return true;
        }
    }
    if (option->type == HWS_TYPE_CHOICE || hws_number_parse(text, option->unit, &value) < 0 ||
        value < option->min || value > option->max)
        return false;
    *field = value;
    return true;
}

static bool set_gpu(HwsOptions *options, const char *text)
{
    bool slice = !strncasecmp(text, "MIG-", 4), prefixed = slice || !strncasecmp(text, "GPU-", 4);
    const char *uuid = prefixed ? text + 4 : text;
    size_t length = strlen(uuid);
    int64_t index;

    if (!strcasecmp(text, "auto")) {
        snprintf(options->device, sizeof(options->device), "auto");
    } else if (hws_number_parse(text, HWS_UNIT_COUNT, &index) == 0 && index < 1000) {
        snprintf(options->device, sizeof(options->device), "%d", (int)index);
    } else if ((length == 36 || (prefixed && length && length < 36)) &&
               strspn(uuid, "0123456789abcdefABCDEF-") == length) {
        snprintf(options->device, sizeof(options->device), "%s-%s", slice ? "MIG" : "GPU", uuid);
        for (char *c = options->device + 4; *c; c++)
            *c = lower(*c);
    } else {
        return false;
    }
    return true;
}

static bool set_text(char *field, size_t size, const char *text)
{
    if (strlen(text) >= size)
        return false;
    snprintf(field, size, "%s", text);
    return true;
}

static bool set_value(HwsOptions *options, int id, const char *text)
{
    switch (hws_option_table[id].type) {
    case HWS_TYPE_GPU:
        return set_gpu(options, text);
    case HWS_TYPE_PATH:
        return *text && set_text(options->report, sizeof(options->report), text);
    case HWS_TYPE_LABEL: /* may be empty, as "name=$CAMERA" can be, and then has its default */
        return set_text(options->name, sizeof(options->name), text);
    default:
        return set_number(&options->value[id], &hws_option_table[id], text);
    }
}

/* Where a text value goes on with another "key=", after something that is not a comma; or NULL. */
static const char *find_swallowed_option(const char *value)
{
    for (const char *next = value; (next = strpbrk(next, ";:&| \t\n"));) {
        char key[KEY_MAX];
        size_t length = strcspn(++next, "=");

        snprintf(key, sizeof(key), "%.*s", (int)HWS_MIN(length, KEY_MAX), next);
        if (next[length] && hws_option_find(key) >= 0)
            return next;
    }
    return NULL;
}

static void warn_of_mistakes(const HwsOptions *options, int id, const char *value,
                             const HwsLog *log)
{
    const char *name = hws_option_table[id].name, *swallowed = find_swallowed_option(value);
    bool is_size = id == HWS_OPT_MIN_FREE || id == HWS_OPT_MAX_MEMORY;

    if (swallowed)
        hws_log(log, HWS_WARNING,
                "'%.64s' is taken as part of %s, not as an option. Put commas between options",
                swallowed, name);
    if (*value && (is_quote(*value) || is_quote(value[strlen(value) - 1])))
        hws_log(log, HWS_WARNING,
                "the quotes in %s=%.64s are taken as part of the value. Leave them out", name,
                value);
    if (is_size && options->value[id] > 0 && options->value[id] < HWS_MIB &&
        !value[strspn(value, "0123456789. \t\r\n")])
        hws_log(log, HWS_WARNING, "%s=%d is in bytes. Did you mean %s=%dMiB?", name,
                (int)options->value[id], name, (int)options->value[id]);
}

int hws_options_set(HwsOptions *options, const char *key, const char *value, unsigned scope,
                    const HwsLog *log)
{
    int id = hws_option_find(key);
    const HwsOption *option;
    char range[128];

    if (id < 0)
        return fail_unknown(key, log);
    option = &hws_option_table[id];
    if (!value)
        return hws_fail(log, -EINVAL, "%s needs a value, as %s=VALUE: %s", option->name,
                        option->name, hws_option_range(id, range));
    if (!(option->scope & scope) && option->scope & HWS_IN_COMMAND)
        return hws_fail(log, -EINVAL,
                        "%s applies to a whole process, not to one device. Use: hwslim -o %s=%.64s",
                        option->name, option->name, value);
    if (!(option->scope & scope))
        return hws_fail(log, -EINVAL,
                        "%s is an option of the library. In an ffmpeg command, use FFmpeg's "
                        "primary_ctx=1 or current_ctx=1 on the device",
                        option->name);
    if (!set_value(options, id, value))
        return hws_fail(log, -EINVAL, "%s cannot be '%.64s%s'. It takes %s%s", option->name, value,
                        strlen(value) > 64 ? "..." : "", hws_option_range(id, range),
                        is_quote(*value)               ? ", without quotes"
                        : find_swallowed_option(value) ? ". Put commas between options"
                                                       : "");
    warn_of_mistakes(options, id, value, log);
    options->given |= 1U << id;
    return 0;
}

typedef struct Target {
    HwsOptions *options;
    unsigned scope;
} Target;

static int set_pair(void *opaque, const char *key, const char *value, const HwsLog *log)
{
    const Target *target = opaque;
    return hws_options_set(target->options, key, value, target->scope, log);
}

int hws_options_parse(HwsOptions *options, const char *text, unsigned scope, const HwsLog *log)
{
    Target target = { options, scope };
    return hws_pairs_parse(text, set_pair, &target, log);
}

static void write_with_source(void *opaque, HwsLevel level, const char *line)
{
    const HwsLog *const *log = opaque;
    hws_log(*log, level, "in the environment variable " HWS_ENV_OPTIONS ": %s", line);
}

int hws_options_from_environment(HwsOptions *options, const HwsLog *log)
{
    const char *text = getenv(HWS_ENV_OPTIONS), *checked = getenv(ENV_CHECKED);
    const HwsLog with_source = { write_with_source, (void *)&log };

    hws_options_init(options);
    if (!text || (checked && !strcmp(text, checked) &&
                  hws_options_parse(options, text, HWS_IN_ANY, NULL) == 0))
        return 0;
    return hws_options_parse(options, text, HWS_IN_ANY, &with_source);
}

int hws_options_to_environment(const HwsOptions *options)
{
    char text[HWS_PAIRS_MAX + 1];
    int ret = hws_options_serialize(options, text);

    if (ret < 0 || !*text)
        return ret;
    return setenv(HWS_ENV_OPTIONS, text, 1) < 0 || setenv(ENV_CHECKED, text, 1) < 0 ? -ENOMEM : 0;
}

void hws_options_merge(HwsOptions *options, const HwsOptions *from)
{
    for (int id = 0; id < HWS_OPTION_COUNT; id++)
        if (hws_options_given(from, id))
            options->value[id] = from->value[id];
    if (hws_options_given(from, HWS_OPT_DEVICE))
        memcpy(options->device, from->device, sizeof(options->device));
    if (hws_options_given(from, HWS_OPT_REPORT))
        memcpy(options->report, from->report, sizeof(options->report));
    if (hws_options_given(from, HWS_OPT_NAME))
        memcpy(options->name, from->name, sizeof(options->name));
    options->given |= from->given;
}

const char *hws_options_get(const HwsOptions *options, int id, char buffer[32])
{
    const HwsOption *option = &hws_option_table[id];

    if (option->type == HWS_TYPE_GPU)
        return options->device;
    if (option->type == HWS_TYPE_PATH)
        return options->report;
    if (option->type == HWS_TYPE_LABEL)
        return options->name;
    for (const HwsName *name = option->names; name->name; name++)
        if (name->value == options->value[id])
            return name->name;
    return hws_number_format(buffer, option->unit, options->value[id]);
}

int hws_options_serialize(const HwsOptions *options, char text[HWS_PAIRS_MAX + 1])
{
    char buffer[32];
    int ret = 0;

    *text = '\0';
    for (int id = 0; id < HWS_OPTION_COUNT && ret >= 0; id++)
        if (hws_options_given(options, id))
            ret = hws_pairs_append(text, hws_option_table[id].name,
                                   hws_options_get(options, id, buffer));
    return ret;
}
