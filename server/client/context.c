/*
 * Contexts, streams and events. All of a job's contexts stand for one server's, and all its work
 * goes to one stream there, in order. That satisfies any ordering that streams and events ask for.
 */
#include <pthread.h>

#include "server/client/find.h"
#include "server/client/parts.h"

#define MAX_CONTEXTS 1024
#define MAX_DEPTH 64
#define CUDA_INVALID_CONTEXT 201

static HwsForwarding settings;

static struct {
    pthread_mutex_t lock; /* held while joining or leaving */
    _Atomic int count, device;
    HwsJoining joining;
    _Atomic bool handles[MAX_CONTEXTS]; /* a context's handle is the address of its flag */
} contexts = { PTHREAD_MUTEX_INITIALIZER };

static _Thread_local CUcontext stack[MAX_DEPTH];
static _Thread_local int depth;

void hws_remote_configure(const HwsForwarding *forwarding)
{
    settings = *forwarding;
}

bool hws_remote_is_context(CUcontext handle)
{
    size_t index = (uintptr_t)handle - (uintptr_t)contexts.handles;
    return index < MAX_CONTEXTS && contexts.handles[index];
}

static int push(CUcontext handle)
{
    if (hws_link_is_lost())
        return CUDA_ERROR_UNKNOWN;
    if (!hws_remote_is_context(handle) || depth == MAX_DEPTH)
        return CUDA_INVALID_CONTEXT;
    stack[depth++] = handle;
    return CUDA_SUCCESS;
}

static int pop(CUcontext *handle)
{
    if (!depth)
        return CUDA_INVALID_CONTEXT;
    depth--;
    if (handle)
        *handle = stack[depth];
    return CUDA_SUCCESS;
}

/* The caller holds the lock. */
static int ensure_link(CUdevice device, const HwsJoining *joining, const HwsLog *log)
{
    int ret;

    if (contexts.count == MAX_CONTEXTS || depth == MAX_DEPTH)
        return hws_fail(log, -ENOMEM, "a job on the server can have %d contexts", MAX_CONTEXTS);
    if (contexts.count &&
        (device != contexts.device ||
         memcmp(joining->limits, contexts.joining.limits, sizeof(joining->limits)) != 0))
        return hws_fail(log, -EINVAL,
                        "a job on the server has one GPU and one set of limits, and this one asks "
                        "for a second. Run it with -o server=0");
    if (contexts.count)
        return 0;
    if ((ret = hws_find_place(device, *joining, &settings, log)) < 0)
        return ret;
    if ((ret = hws_link_open(ret, settings.lost)) < 0)
        return hws_fail(log, ret, "cannot start a thread to watch the server: %s", strerror(-ret));
    contexts.device = device;
    contexts.joining = *joining;
    return 0;
}

int hws_remote_join(CUcontext *handle, CUdevice device, const int64_t *limits,
                    const HwsOptions *options, const HwsLog *log)
{
    HwsJoining joining = { .wait = options->value[HWS_OPT_WAIT],
                           .decoders = settings.decoders,
                           .auto_stack = options->value[HWS_OPT_STACK_SIZE] == HWS_AUTO };
    int ret, index = 0;

    if (hws_link_is_lost())
        return hws_fail(log, -EIO,
                        "this process has lost its server, or was forked from a job on one");
    memcpy(joining.limits, limits, sizeof(joining.limits));
    pthread_mutex_lock(&contexts.lock);
    if ((ret = ensure_link(device, &joining, log)) >= 0) {
        while (contexts.handles[index])
            index++;
        contexts.handles[index] = true;
        contexts.count++;
        *handle = stack[depth++] = (CUcontext)&contexts.handles[index];
    }
    pthread_mutex_unlock(&contexts.lock);
    return ret;
}

static int destroy(CUcontext handle)
{
    int result = CUDA_SUCCESS;

    if (!hws_remote_is_context(handle))
        return CUDA_INVALID_CONTEXT;
    if (depth && stack[depth - 1] == handle)
        depth--;
    pthread_mutex_lock(&contexts.lock);
    *(_Atomic bool *)handle = false;
    if (!--contexts.count) {
        result = hws_remote_result(hws_link_close());
        hws_remote_forget_textures();
    }
    pthread_mutex_unlock(&contexts.lock);
    return result;
}

static int get_current(CUcontext *handle)
{
    *handle = depth ? stack[depth - 1] : NULL;
    return CUDA_SUCCESS;
}

static int get_device(CUdevice *device)
{
    if (!depth)
        return CUDA_INVALID_CONTEXT;
    *device = contexts.device;
    return CUDA_SUCCESS;
}

static int get_limit(size_t *value, int limit)
{
    uint64_t id = limit, reply;
    int result = HWS_CALL(HWS_OP_GET_LIMIT, &id, &reply);

    if (!result)
        *value = reply;
    return result;
}

static int succeed(void)
{
    return hws_link_is_lost() ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
}

static int create_stream(CUstream *stream, unsigned flags)
{
    *stream = (CUstream)&settings;
    return succeed();
}

static int destroy_stream(CUstream stream)
{
    return succeed();
}

static int query_stream(CUstream stream)
{
    return hws_remote_result(hws_remote_call(HWS_OP_QUERY, NULL, 0, NULL, 0));
}

static int synchronize_stream(CUstream stream)
{
    if (hws_link_just_downloaded())
        return succeed();
    return hws_remote_result(hws_remote_call(HWS_OP_SYNCHRONIZE, NULL, 0, NULL, 0));
}

static int wait_for_event(CUstream stream, CUevent event, unsigned flags)
{
    return succeed();
}

static int create_event(CUevent *event, unsigned flags)
{
    *event = (CUevent)&settings;
    return succeed();
}

static int destroy_event(CUevent event)
{
    return succeed();
}

static int record_event(CUevent event, CUstream stream)
{
    return succeed();
}

static int query_event(CUevent event)
{
    return query_stream(NULL);
}

static int synchronize_event(CUevent event)
{
    return hws_remote_result(hws_remote_call(HWS_OP_SYNCHRONIZE, NULL, 0, NULL, 0));
}

void hws_remote_add_contexts(HwsDriver *table)
{
    table->cuCtxDestroy = destroy;
    table->cuCtxPushCurrent = push;
    table->cuCtxPopCurrent = pop;
    table->cuCtxGetCurrent = get_current;
    table->cuCtxGetDevice = get_device;
    table->cuCtxGetLimit = get_limit;
    table->cuStreamCreate = create_stream;
    table->cuStreamDestroy = destroy_stream;
    table->cuStreamQuery = query_stream;
    table->cuStreamSynchronize = synchronize_stream;
    table->cuStreamWaitEvent = wait_for_event;
    table->cuEventCreate = create_event;
    table->cuEventDestroy = destroy_event;
    table->cuEventRecord = record_event;
    table->cuEventQuery = query_event;
    table->cuEventSynchronize = synchronize_event;
}
