#ifndef LIBAVUTIL_HWCONTEXT_DEVICE_H
#define LIBAVUTIL_HWCONTEXT_DEVICE_H

#include "core/options/options.h"
#include "libavutil-hwcontext/glue.h"

/* Open a device with the options that were given, over those in HWSLIM. Returns an AVERROR. */
int hws_device_open(AVBufferRef **device, const HwsOptions *given, const HwsLog *log);

#endif
