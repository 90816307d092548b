#include "plugin/owner.h"
#include "plugin/job.h"
#include "plugin/thunk.h"

#define THUNK_NAME "device"

/* FFmpeg nests two or three pushes. Any that do not fit belong to the last one that did. */
#define MAX_DEPTH 16

typedef struct Push {
    CUcontext context;
    HwsInstance *device; /* holds a reference; NULL for the job */
} Push;

static _Thread_local Push pushes[MAX_DEPTH];
static _Thread_local int depth;

static _Thread_local struct {
    HwsInstance *instance;
    CUstream stream;
    bool loaded;
} binding;

static const Push *top(void)
{
    return depth ? &pushes[HWS_MIN(depth, MAX_DEPTH) - 1] : NULL;
}

static HwsInstance *device_of(CUcontext context)
{
    return top() && top()->context == context ? top()->device : NULL;
}

HwsInstance *hws_owner(void)
{
    return top() && top()->device ? top()->device : hws_job()->instance;
}

HwsInstance *hws_owner_of(CUcontext context)
{
    return device_of(context) ? device_of(context) : hws_job()->instance;
}

HwsInstance *hws_owner_of_stream(CUstream stream)
{
    return stream ? (HwsInstance *)hws_thunk_find(THUNK_NAME, stream) : NULL;
}

int hws_owner_push(CUcontext context, HwsInstance *instance)
{
    HwsInstance *device = instance ? instance : device_of(context);
    int result = hws_driver.cuCtxPushCurrent(context);

    if (!result && depth++ < MAX_DEPTH)
        pushes[depth - 1] = (Push){ context, device ? hws_instance_ref(device) : NULL };
    return result;
}

int hws_owner_pop(CUcontext *context)
{
    if (depth && --depth < MAX_DEPTH && pushes[depth].device)
        hws_instance_unref(pushes[depth].device);
    return hws_driver.cuCtxPopCurrent(context);
}

void hws_owner_bind(HwsInstance *instance, CUstream stream)
{
    binding.instance = instance;
    binding.stream = stream;
    binding.loaded = false;
}

bool hws_owner_unbind(void)
{
    binding.instance = NULL;
    return binding.loaded;
}

bool hws_owner_binding(void)
{
    return binding.instance;
}

static int push_for_device(void *context, HwsThunk *thunk)
{
    return hws_owner_push(context, (HwsInstance *)thunk->key);
}

void *hws_owner_push_function(void *common)
{
    HwsThunk *thunk = binding.instance ? hws_thunk_get(binding.instance, THUNK_NAME) : NULL;

    if (!thunk)
        return common;
    thunk->data = binding.stream;
    hws_thunk_bind(thunk, push_for_device);
    binding.loaded = true;
    return hws_thunk_entry(thunk);
}

void hws_owner_forget(HwsInstance *instance)
{
    hws_thunk_release(instance, THUNK_NAME);
}
