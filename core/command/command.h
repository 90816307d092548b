/* An ffmpeg command, read once, for the launcher, the plugin and hwslim load. */
#ifndef CORE_COMMAND_COMMAND_H
#define CORE_COMMAND_COMMAND_H

#include "core/command/arguments.h"
#include "core/options/options.h"

typedef struct HwsInput {
    int index;           /* of its -i in argv */
    const char *url;     /* may hold a password: show hws_command_label() instead */
    const char *format;  /* its -f, or NULL */
    const char *threads; /* the user's count for video, or NULL */
    int extra_frames;    /* the user's -extra_hw_frames, or 0 */
    bool cuda;           /* it has -hwaccel cuda, or another name for that */
    bool mixed;          /* -hwaccel is auto, or differs between its streams */
    bool cuvid;          /* it names a *_cuvid decoder */
    bool cuda_frames;    /* its frames stay on the GPU */
    bool no_fallback;    /* a filter would refuse its frames if they were decoded in software */
    bool odd_pool;       /* an option turns frame threads off, or sets the pool's size unreadably */
    bool has_flags;      /* -hwaccel_flags, such as unsafe_output */
    bool paced;          /* it comes no faster than real time */
} HwsInput;

/* The strings are borrowed from argv. It is not changed once read, so threads can share it. */
typedef struct HwsCommand {
    char *const *argv;
    HwsInput *inputs;
    int input_count, output_count;
    bool doubtful; /* an option is read from a file or was not understood: inputs may be wrong */

    /* Each of these is true unless the command surely does not do it. */
    bool may_use_nvenc, may_use_cuvid;
    bool may_pick_encoder; /* an output leaves its encoder to ffmpeg, which can pick NVENC */
    bool may_deinterlace;  /* in a *_cuvid decoder */
    bool may_fall_back;    /* go on in software, if the hwaccel refuses one of its inputs */

    bool downloads_at_once;  /* surely one input and output, and no filter that collects frames */
    int cpu_count;           /* -cpucount, or 0 */
    int gpus_named;          /* distinct GPUs; at least 2 if some could be named out of sight */
    bool also_gpu_0;         /* it names another, and FFmpeg may make a device on GPU 0 by itself */
    bool is_query;           /* surely no input, output or device: -version, -hwaccels, -h */
    bool has_progress;       /* -progress */
    const char *own_context; /* NULL, or why it needs the context in its own process; static */
} HwsCommand;

/*
 * Read a command. argv ends with NULL, is not changed, and must outlive the result.
 * Returns 0 or -ENOMEM; either way the command can be given to hws_command_free().
 */
int hws_command_read(HwsCommand *command, char *const *argv);

/* Its last step, which sets gpus_named, also_gpu_0 and own_context. */
void hws_command_read_devices(HwsCommand *command);

/* Leaves the command zeroed, and accepts one that is. */
void hws_command_free(HwsCommand *command);

/*
 * A job's default name, never empty: the first input's file name, or its URL's host, port and path.
 * It has no user, password, query, fragment, path parameter or RTMP stream key. Where a URL could
 * be read in two ways, of which one would show such a part, the name is only its scheme.
 */
void hws_command_label(const HwsCommand *command, char name[HWS_NAME_SIZE]);

/*
 * Check the options in a command's CUDA device strings. They reach the plugin only through a
 * shared libavutil, so without one they are refused. Logs no warnings. Returns 0 or -errno.
 */
int hws_command_check_devices(const HwsCommand *command, bool shared_libavutil, const HwsLog *log);

/* Log the warnings about those strings, for an ffmpeg in which the plugin will not see them. */
void hws_command_warn_devices(const HwsCommand *command, const HwsLog *log);

#endif
