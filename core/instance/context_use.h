/*
 * The contexts that an instance uses, and what they count toward it. Thread-safe. Failures are
 * logged to log, and recorded for the instance.
 */
#ifndef CORE_INSTANCE_CONTEXT_USE_H
#define CORE_INSTANCE_CONTEXT_USE_H

#include "core/instance/instance.h"

/*
 * Get a reference to a context on a GPU that the instance was admitted to. flags are for an own
 * context that is not shared. Returns 0 or -errno.
 */
int hws_instance_acquire(HwsInstance *instance, HwsContext **context, HwsSeat *seat,
                         const HwsOptions *options, HwsContextKind kind, unsigned flags,
                         const HwsLog *log);

/* Drop such a reference, and clear *context. Returns 0 or -errno. */
int hws_instance_release(HwsInstance *instance, HwsContext **context, const HwsLog *log);

/* The same for a reference to a GPU's primary context. Returns -ENOENT if the instance has none. */
int hws_instance_release_primary(HwsInstance *instance, CUdevice device, const HwsLog *log);

/* One of the instance's own contexts by its handle, or NULL. */
HwsContext *hws_instance_find_own(HwsInstance *instance, CUcontext handle);

/*
 * After a kernel's first launch: count a stack that the driver has grown for it in the current
 * context. That cannot be refused beforehand, so an instance that is now past its cap is stopped.
 */
void hws_instance_recount_stack(HwsInstance *instance);

#endif
