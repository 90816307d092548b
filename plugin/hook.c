#include <dlfcn.h>
#include <stdatomic.h>

#include "core/instance/failure.h"
#include "plugin/hook.h"
#include "plugin/job.h"
#include "plugin/loader.h"
#include "plugin/owner.h"
#include "plugin/thunk.h"
#include "plugin/wrappers.h"

/* Set while we load the driver ourselves, in the middle of FFmpeg's run of look-ups. */
static _Thread_local bool inside;

/* What has been handed out in a run that is not yet known to be FFmpeg's, and who asked last. */
static _Thread_local HwsThunk *undecided[16];
static _Thread_local int undecided_count;
static _Thread_local const void *call_site;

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

static void *wrapper_for(const HwsCall *call)
{
    static const HwsDriver *const tables[HWS_LIBRARY_COUNT] = { &hws_cuda_wrappers,
                                                                &hws_nvdec_wrappers,
                                                                &hws_nvenc_wrappers };
    return call ? hws_call_get(tables[call->library], call) : NULL;
}

static int refuse_call(void *unused, HwsThunk *thunk)
{
    hws_failure_log(
        hws_owner(), HWS_FAILURE_OTHER, HWS_KIND_CONTEXT,
        "FFmpeg called %s, which the server does not forward. Run this job with server=0",
        thunk->name);
    hws_instance_stop(hws_owner());
    return HWS_CUDA_NOT_SUPPORTED;
}

/*
 * For a function that the back end lacks. The driver's own would not know the back end's handles.
 */
static void *refusal_for(const char *name)
{
    HwsThunk *thunk = hws_thunk_get((const void *)refuse_call, name);

    if (!thunk)
        return NULL;
    hws_thunk_bind(thunk, refuse_call);
    return hws_thunk_entry(thunk);
}

static bool load_library(HwsLibrary library)
{
    static atomic_flag told = ATOMIC_FLAG_INIT;

    if (hws_driver_load(HWS_CUDA, NULL) >= 0 && hws_driver_load(library, NULL) >= 0)
        return true;
    if (hws_back_end() == &hws_native_back_end && !atomic_flag_test_and_set(&told))
        hws_log(&hws_stderr, hws_job()->instance->setup.options.given ? HWS_WARNING : HWS_VERBOSE,
                "this driver is too old for hwslim: FFmpeg uses it as it would without");
    return false;
}

/* What FFmpeg gets for a name for which the driver has the function real. */
static void *substitute(const char *name, void *real)
{
    const HwsCall *call = hws_call_find(name);
    void *below = NULL, *wrapper = wrapper_for(call);

    if (!hws_job()->instance)
        return real;
    inside = true;
    hws_job_choose_back_end();
    if (call && load_library(call->library))
        below = hws_call_get(&hws_driver, call);
    inside = false;
    /* A second copy of the driver is not ours. */
    if (hws_back_end() == &hws_native_back_end && below != real)
        return real;
    if (!below)
        return refusal_for(name);
    if (call->offset == offsetof(HwsDriver, cuCtxPushCurrent))
        return hws_owner_push_function(wrapper);
    return wrapper ? wrapper : below;
}

static void *look_up_now(void *handle, const char *name)
{
    void *real = next_dlsym()(handle, name);
    return real ? substitute(name, real) : NULL;
}

/*
 * Hands out a thunk that leads to the driver's function, unless the run turns out to be FFmpeg's.
 */
static void *look_up_undecided(void *handle, const char *name)
{
    void *real = next_dlsym()(handle, name);
    HwsThunk *thunk =
        real && undecided_count < HWS_COUNT(undecided) ? hws_thunk_get(call_site, name) : NULL;

    if (!thunk)
        return real;
    /* A call site that has been FFmpeg's before keeps its wrapper, which other threads may be
     * using. */
    if (!thunk->target || thunk->target == thunk->data)
        thunk->target = real;
    thunk->data = real;
    undecided[undecided_count++] = thunk;
    return hws_thunk_entry(thunk);
}

static void decide_for_ffmpeg(void)
{
    while (undecided_count) {
        HwsThunk *thunk = undecided[--undecided_count];
        void *function = substitute(thunk->name, thunk->data);

        if (function)
            thunk->target = function;
    }
}

HwsLookup *hws_hook_route(void *handle, const char *name, const void *caller)
{
    static _Thread_local HwsRun run;
    HwsVerdict verdict;
    HwsCaller who;
    bool first;

    if (handle == RTLD_DEFAULT || handle == RTLD_NEXT ||
        !(hws_starts_with(name, "cu") || hws_starts_with(name, "NvEnc")) || inside)
        return next_dlsym();

    verdict = hws_run_next(&run, handle, name, &first);
    if (first || verdict == HWS_NOT_LOADER)
        undecided_count = 0;
    if (verdict == HWS_LOADER)
        decide_for_ffmpeg();
    /* With the native back end, only the wrapped functions are replaced. */
    if (!wrapper_for(hws_call_find(name)) && !hws_job_may_forward())
        return next_dlsym();

    who = hws_caller_identify(caller, name);
    if (who == HWS_CALLER_LIBAV || (who == HWS_CALLER_CONTAINS_LIBAV && verdict == HWS_LOADER))
        return look_up_now;
    call_site = caller;
    return who == HWS_CALLER_CONTAINS_LIBAV && verdict == HWS_MAYBE_LOADER ? look_up_undecided
                                                                           : next_dlsym();
}
