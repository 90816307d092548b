/* Making one context, setting its limits and measuring it. */
#ifndef CORE_INSTANCE_CREATION_H
#define CORE_INSTANCE_CREATION_H

#include "core/instance/request.h"

/* Read the current context's limits; one that cannot be read is HWS_UNKNOWN. */
void hws_limits_read(int64_t limits[HWS_LIMIT_COUNT]);

/*
 * Set those of wanted that are not negative on the current context, and note them in made. If the
 * driver refuses one that was given in options, none is set. Returns 0 or -errno.
 */
int hws_limits_apply(HwsFootprint *made, const int64_t *wanted, const HwsOptions *options,
                     const HwsLog *log);

/*
 * Make a context on made->gpu with the wanted limits, and fill in made. The thread's current
 * context is left as it was. Returns 0, -EAGAIN with no message if there is no room for it, or
 * another -errno.
 */
int hws_creation_try(CUcontext *handle, HwsFootprint *made, const int64_t *wanted, unsigned flags,
                     const HwsRequest *request, const HwsLog *log);

/* Log the cause behind the CUresult of making or retaining a context, and return it as -errno. */
int hws_creation_explain(const HwsGpu *gpu, int result, const HwsLog *log);

#endif
