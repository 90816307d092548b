/*
 * Recognising FFmpeg's loader by the order of its look-ups.
 *
 * A file with libav* linked in may hold other CUDA code as well, and the address of a call to
 * dlsym() does not say whose it is. But the loader asks for a library's functions in one run, in a
 * fixed order. The verdict comes a few names into the run, and holds for all of it.
 */
#ifndef PLUGIN_LOADER_H
#define PLUGIN_LOADER_H

#include "core/driver/driver.h"

typedef enum HwsVerdict {
    HWS_NOT_LOADER,
    HWS_MAYBE_LOADER, /* the run has begun as the loader's does */
    HWS_LOADER,
} HwsVerdict;

/* One thread's run of look-ups. None is under way when it is zeroed. */
typedef struct HwsRun {
    void *handle;
    HwsLibrary library;
    int steps;                 /* how many of the telltale names have come, in order */
    bool seen[HWS_CALL_COUNT]; /* the loader asks for nothing twice */
} HwsRun;

/* Take the thread's next look-up. *first is set to whether it has begun a new run. */
HwsVerdict hws_run_next(HwsRun *run, void *handle, const char *name, bool *first);

#endif
