/* The words of an ffmpeg command line. argv ends with NULL, and is never changed. */
#ifndef CORE_COMMAND_ARGUMENTS_H
#define CORE_COMMAND_ARGUMENTS_H

#include "core/base/util.h"

/* Whether a program is named like ffmpeg itself: ffmpeg, ffmpeg7, jellyfin-ffmpeg, ffmpeg_g. */
bool hws_command_is_ffmpeg(const char *path);

typedef struct HwsArgument {
    int index;             /* in argv */
    const char *name;      /* after the dash; NULL for an output file */
    size_t length;         /* of name, up to any stream specifier */
    const char *specifier; /* after the colon, or "" */
    const char *value;     /* NULL for a switch, or if the command ends too soon */
    bool doubtful;         /* the value is read from a file, or may really be the next option */
} HwsArgument;

/* Step through options and outputs, starting from a zeroed argument. False at the end. */
bool hws_command_next(char *const *argv, HwsArgument *argument);

/* Whether an argument is one of these space-separated options. */
bool hws_argument_is(const HwsArgument *argument, const char *names);

/*
 * Whether an argument is the input, output or loopback decoder that the options before it are for.
 */
bool hws_argument_ends_group(const HwsArgument *argument);

/* Whether an option's stream specifier selects every video stream. */
bool hws_argument_covers_video(const HwsArgument *argument);

#endif
