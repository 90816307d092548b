/* The one option table, behind -o, HWSLIM, device strings, AVOptions, help and completion. */
#ifndef CORE_OPTIONS_OPTIONS_H
#define CORE_OPTIONS_OPTIONS_H

#include <limits.h>
#include <stddef.h>

#include "core/base/number.h"
#include "core/base/pairs.h"

#define HWS_ENV_OPTIONS "HWSLIM"
#define HWS_MAX_DECODE_THREADS 64
#define HWS_NAME_SIZE 128

/* The limits come first, numbered as CUlimit numbers them. */
typedef enum HwsOptionId {
    HWS_OPT_STACK_SIZE,
    HWS_OPT_PRINTF_FIFO_SIZE,
    HWS_OPT_MALLOC_HEAP_SIZE,
    HWS_OPT_SHARE,
    HWS_OPT_CONTEXT,
    HWS_OPT_CONNECTIONS,
    HWS_OPT_DECODE_THREADS,
    HWS_OPT_DECODE_SURFACES,
    HWS_OPT_DEVICE,
    HWS_OPT_MIN_FREE,
    HWS_OPT_WAIT,
    HWS_OPT_MPS,
    HWS_OPT_SM_SHARE,
    HWS_OPT_REPORT,
    HWS_OPT_MAX_MEMORY,
    HWS_OPT_NAME,
    HWS_OPT_SERVER,
    HWS_OPTION_COUNT
} HwsOptionId;

#define HWS_LIMIT_COUNT 3
#define HWS_LIMIT_BITS ((1U << HWS_LIMIT_COUNT) - 1)

/* Named values of numeric options. HWS_KEEP is spelt "driver" or "keep". */
enum { HWS_KEEP = -1, HWS_AUTO = -2 };
typedef enum HwsContextKind {
    HWS_CONTEXT_OWN,
    HWS_CONTEXT_PRIMARY,
    HWS_CONTEXT_CURRENT
} HwsContextKind;
enum { HWS_SURFACES_FIXED, HWS_SURFACES_GROW };

/* Where an option can take effect. */
enum {
    HWS_IN_COMMAND = 1, /* in an ffmpeg command, from -o or HWSLIM */
    HWS_IN_DEVICE = 2,  /* in FFmpeg's device string */
    HWS_IN_LIBRARY = 4, /* as an AVOption of HwslimDevice */
    HWS_IN_ANY = 7,
};

typedef enum HwsOptionType {
    HWS_TYPE_NUMBER, /* in a range, or a name */
    HWS_TYPE_CHOICE, /* only a name */
    HWS_TYPE_GPU,
    HWS_TYPE_PATH,
    HWS_TYPE_LABEL,
} HwsOptionType;

typedef struct HwsName {
    const char *name;
    int64_t value;
} HwsName;

typedef struct HwsOption {
    const char *name;
    const char *help;
    HwsOptionType type;
    HwsUnit unit;
    unsigned scope;
    int64_t initial, min, max;
    HwsName names[4]; /* ends with a NULL name */
} HwsOption;

extern const HwsOption hws_option_table[HWS_OPTION_COUNT];

typedef struct HwsOptions {
    int64_t value[HWS_OPTION_COUNT];
    char device[48];       /* "", an index, "auto", or "GPU-"/"MIG-" and a lower-case UUID prefix */
    char report[PATH_MAX]; /* "" for none */
    char name[HWS_NAME_SIZE]; /* "" for the default */
    unsigned given;           /* a bit for each option that was set */
} HwsOptions;

static inline bool hws_options_given(const HwsOptions *options, int id)
{
    return options->given & 1U << id;
}

void hws_options_init(HwsOptions *options);

/* The id of an option, or -1. Letter case, and '-' for '_', make no difference. */
int hws_option_find(const char *key);

/*
 * These return 0 or -errno, having logged the cause. An option outside scope is an error. A valid
 * value that was probably meant otherwise gets a warning.
 */
int hws_options_set(HwsOptions *options, const char *key, const char *value, unsigned scope,
                    const HwsLog *log);
int hws_options_parse(HwsOptions *options, const char *text, unsigned scope, const HwsLog *log);

/* The defaults, overlaid with HWSLIM. Warns only if hws_options_to_environment() did not set it. */
int hws_options_from_environment(HwsOptions *options, const HwsLog *log);

/* Set HWSLIM, for the programs that this process starts. Not thread-safe. Returns 0 or -errno. */
int hws_options_to_environment(const HwsOptions *options);

/* Copy the options that were given in from. */
void hws_options_merge(HwsOptions *options, const HwsOptions *from);

/* An option's value as it would be typed; the result may or may not be in buffer. */
const char *hws_options_get(const HwsOptions *options, int id, char buffer[32]);

/* The given options as a string that parses back to them. Returns 0 or -E2BIG. */
int hws_options_serialize(const HwsOptions *options, char text[HWS_PAIRS_MAX + 1]);

/* What an option accepts, as in "0 to 512KiB, auto or driver". Returns text. */
const char *hws_option_range(int id, char text[128]);

#endif
