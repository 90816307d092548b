#include <dlfcn.h>
#include <stdatomic.h>

#include "core/base/util.h"
#include "plugin/hook.h"

/* The next preload's dlsym(), or libc's. Needed before any constructor has run. */
static HwsLookup *next_dlsym(void)
{
    static const char *const versions[] = { "GLIBC_2.34", "GLIBC_2.17", "GLIBC_2.2.5" };
    static HwsLookup *_Atomic cached;
    HwsLookup *next = cached;

    for (int i = 0; !next && i < HWS_COUNT(versions); i++) {
        HwsLookup *libc = (HwsLookup *)dlvsym(RTLD_NEXT, "dlsym", versions[i]);
        if (libc)
            cached = next = (HwsLookup *)libc(RTLD_NEXT, "dlsym");
    }
    return next;
}

static const HwsHook *find_hook(const char *name)
{
    static const HwsHook *const tables[] = { hws_cuda_hooks, hws_decoder_hooks, hws_parser_hooks,
                                             hws_encoder_hooks, hws_staging_hooks };

    for (int i = 0; i < HWS_COUNT(tables); i++)
        for (const HwsHook *hook = tables[i]; hook->name; hook++)
            if (!strcmp(name, hook->name))
                return hook;
    return NULL;
}

static void *look_up_wrapped(void *handle, const char *name)
{
    const HwsHook *hook = find_hook(name);
    void *real = next_dlsym()(handle, name), *known = NULL;
    Dl_info library;

    if (!real)
        return NULL;
    if (!__atomic_compare_exchange_n(hook->real, &known, real, false, __ATOMIC_ACQ_REL,
                                     __ATOMIC_ACQUIRE))
        return known == real ? hook->wrapper : real; /* a second copy of the driver is not ours */

    /* FFmpeg unloads the driver between uses, and the address must stay good. */
    if (dladdr(real, &library) && !dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD))
        dlerror();
    return hook->wrapper;
}

HwsLookup *hws_hook_route(void *handle, const char *name, const void *caller)
{
    static _Thread_local bool after_capability;
    bool in_ffmpeg_order;
    HwsCaller who;

    if (handle == RTLD_DEFAULT || handle == RTLD_NEXT ||
        !(hws_starts_with(name, "cu") || hws_starts_with(name, "NvEnc")))
        return next_dlsym();

    /*
     * A file with libav* linked in may hold other CUDA code as well. FFmpeg's loader stands out
     * there by asking for cuCtxCreate straight after this long-deprecated function.
     */
    in_ffmpeg_order = after_capability || strcmp(name, "cuCtxCreate_v2") != 0;
    after_capability = !strcmp(name, "cuDeviceComputeCapability");
    if (!find_hook(name))
        return next_dlsym();
    who = hws_caller_identify(caller, name);
    if (who == HWS_CALLER_LIBAV || (who == HWS_CALLER_CONTAINS_LIBAV && in_ffmpeg_order))
        return look_up_wrapped;
    return next_dlsym();
}
