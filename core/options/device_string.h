/* FFmpeg's way of naming a CUDA device, "0,key=value,...", with hwslim's options among the keys. */
#ifndef CORE_OPTIONS_DEVICE_STRING_H
#define CORE_OPTIONS_DEVICE_STRING_H

#include "core/options/options.h"

typedef struct HwsDeviceString {
    unsigned scope;
    HwsOptions options;
    char name[64];                /* as it was typed; "" if there is none */
    bool odd_name;                /* neither an index, a UUID nor "auto": FFmpeg takes it for 0 */
    int primary_ctx, current_ctx; /* FFmpeg's own options: 0, 1, or -1 if not given */
    bool loose_flag;              /* one of those is spelt in a way that FFmpeg would misread */
} HwsDeviceString;

void hws_device_string_init(HwsDeviceString *device, unsigned scope);

/* Take one option, as from a dictionary. opaque is the HwsDeviceString. */
HwsPairFunction hws_device_string_set;

/*
 * Take a name and any options after it. A UUID or "auto" becomes the device option; an index stays
 * FFmpeg's to read. Returns 0 or -errno.
 */
int hws_device_string_parse(HwsDeviceString *device, const char *text, const HwsLog *log);

#endif
