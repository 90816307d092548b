/*
 * Uploads and downloads that do not hold up a context's other threads.
 *
 * FFmpeg's frames are in ordinary memory. While the driver copies such a frame, or waits for the
 * work before it, other threads cannot use the context. So a download does its waiting here first.
 * And while copies overlap, they go by way of page-locked buffers, with the CPU's part done here.
 * Lone copies do not: that is slower when many processes take turns on the GPU.
 */
#ifndef PLUGIN_STAGING_H
#define PLUGIN_STAGING_H

#include "core/driver/driver.h"

/* Count a user of a context in, and out again while the context still exists. Thread-safe. */
void hws_staging_join(CUcontext context);
void hws_staging_leave(CUcontext context);

#endif
