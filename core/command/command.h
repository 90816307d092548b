/* Reading an ffmpeg command line. argv ends with NULL, and is never changed. */
#ifndef CORE_COMMAND_COMMAND_H
#define CORE_COMMAND_COMMAND_H

#include "core/base/log.h"

/* Whether a program is named like ffmpeg itself: ffmpeg, ffmpeg7, jellyfin-ffmpeg, ffmpeg_g. */
bool hws_command_is_ffmpeg(const char *path);

typedef struct HwsArgument {
    int index;             /* in argv */
    const char *name;      /* after the dash; NULL for an output file */
    size_t length;         /* of name, up to any stream specifier */
    const char *specifier; /* after the colon, or "" */
    const char *value;     /* NULL for a switch */
    bool doubtful;         /* read from a file, or it may not be what it seems */
} HwsArgument;

/* Step through options and outputs, starting from a zeroed argument. False at the end. */
bool hws_command_next(char *const *argv, HwsArgument *argument);

/* Whether an argument is one of these space-separated options. */
bool hws_argument_is(const HwsArgument *argument, const char *names);

/* Whether a value of -hwaccel selects CUDA. */
bool hws_hwaccel_is_cuda(const char *name);

/* False only if the command surely names no NVENC encoder. */
bool hws_command_may_use_nvenc(char *const *argv);

/* False only if the command surely has no *_cuvid decoder deinterlace. */
bool hws_command_may_deinterlace(char *const *argv);

/*
 * Check the options in a command's CUDA device strings. They reach the plugin only through a
 * shared libavutil, so without one they are refused. Returns 0 or -errno.
 */
int hws_command_check_devices(char *const *argv, bool shared_libavutil, const HwsLog *log);

#endif
