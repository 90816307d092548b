/* What the plugin knows of the process it is in. */
#ifndef PLUGIN_PROCESS_H
#define PLUGIN_PROCESS_H

#include "core/options/options.h"

typedef struct HwsProcess {
    HwsOptions options;
    int error;            /* -errno if the options cannot take effect, which has been said */
    bool is_ffmpeg;       /* an ffmpeg command, so all CUDA code here is FFmpeg's */
    int64_t auto_stack;   /* what stack_size=auto means here */
    bool may_deinterlace; /* in a *_cuvid decoder */
    bool reporting;       /* -v or report: someone wants figures */
} HwsProcess;

/* Reads the environment at the first call. Thread-safe. */
const HwsProcess *hws_process(void);

/*
 * End an ffmpeg command as an operator would: its files get closed, and whatever restarts it finds
 * out. Call it again while ffmpeg carries on. Other programs are left running. Thread-safe.
 */
void hws_process_end_ffmpeg(void);

#endif
