/* The dlsym() hook, through which FFmpeg gets our wrappers in place of the driver's functions. */
#ifndef PLUGIN_HOOK_H
#define PLUGIN_HOOK_H

typedef void *HwsLookup(void *handle, const char *name);

/* The function that should answer a dlsym() made from caller. trampoline.S jumps to it. */
HwsLookup *hws_hook_route(void *handle, const char *name, const void *caller);

/* Whether the code at caller, which asks for a driver function by this string, is FFmpeg's. */
typedef enum HwsCaller { HWS_CALLER_OTHER, HWS_CALLER_LIBAV, HWS_CALLER_CONTAINS_LIBAV } HwsCaller;
HwsCaller hws_caller_identify(const void *caller, const char *name);

#endif
