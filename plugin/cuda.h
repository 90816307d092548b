/* Wrappers of the calls with which FFmpeg picks a GPU and gets a context. */
#ifndef PLUGIN_CUDA_H
#define PLUGIN_CUDA_H

#include "core/options/device_string.h"

/* A device that libavutil is making on this thread. */
typedef struct HwsOpening {
    HwsDeviceString device;
    bool admitted;    /* its min_free has been met */
    bool has_context; /* one of the wrappers has dealt with its limits */
} HwsOpening;

/* Apply a device's options to this thread's driver calls, until called again with NULL. */
void hws_cuda_set_opening(HwsOpening *opening);

/* Set the limits that were given for the current context, if any. Returns 0 or -errno. */
int hws_cuda_limit_current(void);

/* Say that libavcodec is about to try each GPU for NVENC on this thread, or has found one. */
void hws_cuda_expect_nvenc(bool expected);

#endif
