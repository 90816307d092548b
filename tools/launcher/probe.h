/*
 * One short ffmpeg job of hwslim doctor's: as stock, under hwslim or through a server of its own.
 */
#ifndef TOOLS_LAUNCHER_PROBE_H
#define TOOLS_LAUNCHER_PROBE_H

#include <signal.h>

#include "core/driver/gpu.h"

#define PROBE_PATIENCE (60 * HWS_SECOND)

typedef enum Way { WAY_STOCK, WAY_HWSLIM, WAY_SERVER, WAY_COUNT } Way;

/* "stock", "hwslim", "server" */
extern const char *const way_names[WAY_COUNT];

typedef struct Probe {
    const char *ffmpeg;
    const HwsGpu *gpu;
    Way way;
    const char *arguments; /* separated by spaces; an output is to go to pipe:1 */
    const char *options;   /* further ones for hwslim, or NULL */

    /* Its standard input, or NULL. That stays open until its memory has been read. */
    const char *input;
    size_t input_size;
} Probe;

typedef struct Outcome {
    int status;         /* as child_finish() gives it */
    char output[16384]; /* the start of its standard output and error */
    int64_t memory;     /* on the GPU, its server's included; or HWS_UNKNOWN */
    bool had_plugin;    /* known only if it had an input */

    /* From its report, so not for stock. */
    bool reached; /* the plugin made a context, or tried to */
    bool on_server;
    bool lacked_room; /* for want of memory or of an NVENC session */
    int64_t stack;    /* of its context in the end, or HWS_UNKNOWN */
    int nvenc_api;    /* 16 * major + minor, or 0 */
    char cause[1024]; /* why it failed: from its report, or else the first line of its errors */
} Outcome;

/* The signal that has asked us to stop, if probes_catch_signals() was called; else 0. */
extern volatile sig_atomic_t probes_interrupted;

void probes_catch_signals(void);

/* Leaves no process or file behind. Changes the environment, so call it from one thread only. */
void probe_run(Outcome *outcome, const Probe *probe);

#endif
