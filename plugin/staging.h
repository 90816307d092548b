/*
 * Uploads and downloads by way of page-locked buffers.
 *
 * FFmpeg's frames are in ordinary memory. The driver copies those itself, and meanwhile holds up
 * every other thread that uses the context. So while threads get in each other's way, the CPU's
 * part is done here, outside the driver. A lone thread is left to it: the wait for each band is
 * slow when many processes take turns on the GPU.
 */
#ifndef PLUGIN_STAGING_H
#define PLUGIN_STAGING_H

#include "core/driver.h"

/* Count a user of a context in, and out again while the context still exists. Thread-safe. */
void hws_staging_join(CUcontext context);
void hws_staging_leave(CUcontext context);

#endif
