/*
 * The context's modules: one for each distinct PTX text, whichever jobs use it. A few that nobody
 * uses stay loaded for the next job. Thread-safe; the context must be current.
 */
#ifndef SERVER_DAEMON_MODULES_H
#define SERVER_DAEMON_MODULES_H

#include <pthread.h>

#include "server/operations.h"

/* handle, text and size do not change while it is held. */
typedef struct HwsModule {
    CUmodule handle;
    size_t size;
    bool linked, loading;
    int users;
    struct HwsModule *next;
    char text[];
} HwsModule;

/* Empty when zeroed. */
typedef struct HwsModules {
    pthread_mutex_t lock;
    pthread_cond_t loaded;
    HwsModule *list; /* the newest first */
} HwsModules;

/* Hold the module for a text of at least one byte, which may be changing. Returns a CUresult. */
int hws_modules_hold(HwsModules *modules, HwsModule **module, const char *text, HwsModuleText form);

/* None of the caller's kernels from it may still be running. */
void hws_modules_release(HwsModules *modules, HwsModule *module);

/* Unload those that nobody holds, but for the newest few. */
void hws_modules_trim(HwsModules *modules, int keep);

#endif
