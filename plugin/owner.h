/*
 * Which instance a driver call belongs to.
 *
 * Library devices may share a context, and threads may serve several of them. But FFmpeg pushes the
 * context before each piece of work, through a table of functions that libavutil loads for each
 * device. So each library device is given a cuCtxPushCurrent() of its own, and a thread's calls
 * belong to the device that pushed last. All other calls belong to the job.
 */
#ifndef PLUGIN_OWNER_H
#define PLUGIN_OWNER_H

#include "core/instance/instance.h"

/* The instance for this thread's calls. Never NULL. */
HwsInstance *hws_owner(void);

/* The same for a call that names its context, which need not be the current one. */
HwsInstance *hws_owner_of(CUcontext context);

/* The library device that has this stream, or NULL. The caller must keep that device alive. */
HwsInstance *hws_owner_of_stream(CUstream stream);

/*
 * Push a context for an instance or, if that is NULL, for hws_owner_of(context). These return a
 * CUresult.
 */
int hws_owner_push(CUcontext context, HwsInstance *instance);
int hws_owner_pop(CUcontext *context);

/* Until hws_owner_unbind(), the tables that libavutil loads on this thread are this device's. */
void hws_owner_bind(HwsInstance *instance, CUstream stream);

/* Returns whether libavutil loaded one. */
bool hws_owner_unbind(void);

bool hws_owner_binding(void);

/*
 * What a table that is being loaded gets for cuCtxPushCurrent(): its device's own, or else common.
 */
void *hws_owner_push_function(void *common);

/* For a device whose table is gone. */
void hws_owner_forget(HwsInstance *instance);

#endif
