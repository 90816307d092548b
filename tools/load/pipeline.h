/* One instance on a thread: decode, scale and encode an input over and over. */
#ifndef TOOLS_LOAD_PIPELINE_H
#define TOOLS_LOAD_PIPELINE_H

#include <libavutil/buffer.h>
#include <stdatomic.h>

#include "tools/load/load.h"

/* Written by the instance, and read by the thread that reports. */
typedef struct Progress {
    _Atomic int64_t frames, position;
    const char *_Atomic encoder;
} Progress;

/* Runs until *stop is set. shared is the tuned setup's one device. Returns 0 or an AVERROR. */
int run_pipeline(const Settings *settings, AVBufferRef *shared, Progress *progress,
                 const atomic_bool *stop);

#endif
