#ifndef LIBAVUTIL_HWCONTEXT_DEVICE_H
#define LIBAVUTIL_HWCONTEXT_DEVICE_H

#include "core/options/options.h"
#include "libavutil-hwcontext/glue.h"

/* Open a device with the options that were given, over those in HWSLIM. Returns an AVERROR. */
int hws_device_open(AVBufferRef **device, const HwsOptions *given, const HwsLog *log);

/*
 * Take and give back memory in the current context, counted toward the device if hwslim made it.
 * They return 0 or -errno.
 */
int hws_device_allocate(const AVBufferRef *device, CUdeviceptr *address, size_t size,
                        const HwsLog *log);
int hws_device_free(const AVBufferRef *device, CUdeviceptr address, const HwsLog *log);

#endif
