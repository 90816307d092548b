/* The dlsym() hook, through which FFmpeg gets our wrappers in place of the driver's functions. */
#ifndef PLUGIN_HOOK_H
#define PLUGIN_HOOK_H

#include <stdbool.h>

typedef struct HwsHook {
    const char *name;
    void *wrapper;
    void **real; /* set before the wrapper is first handed out */
} HwsHook;

/* For a wrap_NAME() that calls real_NAME(). */
#define HWS_HOOK(name)                                                                             \
    {                                                                                              \
#name, (void *)wrap_##name, (void **)&real_##name                                          \
    }

/* Each ends with a NULL name. */
extern const HwsHook hws_cuda_hooks[], hws_decoder_hooks[], hws_parser_hooks[], hws_encoder_hooks[],
    hws_staging_hooks[];

typedef void *HwsLookup(void *handle, const char *name);

/* The function that should answer a dlsym() made from caller. */
HwsLookup *hws_hook_route(void *handle, const char *name, const void *caller);

/* Whether the code at caller, which asks for a driver function by this string, is FFmpeg's. */
typedef enum HwsCaller { HWS_CALLER_OTHER, HWS_CALLER_LIBAV, HWS_CALLER_CONTAINS_LIBAV } HwsCaller;
HwsCaller hws_caller_identify(const void *caller, const char *name);

#endif
