/* Wrappers of the calls with which FFmpeg picks a GPU and gets a context. */
#ifndef PLUGIN_CUDA_H
#define PLUGIN_CUDA_H

#include "core/options/device_string.h"

/* A device that libavutil is making on this thread. */
typedef struct HwsOpening {
    HwsDeviceString device;
    bool admitted;    /* past the start gate */
    bool has_context; /* one of the wrappers has dealt with its limits */
} HwsOpening;

/* Apply a device's options to this thread's driver calls, until called again with NULL. */
void hws_cuda_set_opening(HwsOpening *opening);

/* Set the limits that were given for a context of this kind, if any. Returns 0 or -errno. */
int hws_cuda_limit_borrowed(HwsContextKind kind, int device);

#endif
