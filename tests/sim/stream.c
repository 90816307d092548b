/*
 * libcuda: streams and events. Work is put off for as long as the rules allow, so that code which
 * forgets to wait, or lets go of a buffer too soon, gets wrong pixels here every time.
 */
#include <pthread.h>

#include "tests/sim/sim.h"

/* A point in a stream: all its work up to this serial number. */
typedef struct Mark {
    const void *stream;
    uint64_t serial;
} Mark;

typedef struct Work {
    struct Work *next;
    uint64_t serial;
    Mark after;
    void (*function)(void *data);
    void (*on_host)(void *opaque); /* may block, so it gets a thread */
    void *opaque;
    bool started, finished;
    _Alignas(16) uint8_t data[];
} Work;

struct Stream {
    Object object;
    bool blocking; /* it and the NULL stream wait for each other */
    Work *first, *last;
};

typedef struct Event {
    Object object;
    Mark mark;
    bool timed;
    int64_t time;
} Event;

static uint64_t last_serial;

static void *run_on_host(void *opaque)
{
    Work *work = opaque;

    work->on_host(work->opaque);
    sim_lock();
    work->finished = true;
    sim_wake();
    sim_unlock();
    return NULL;
}

/* Does the work up to a mark. False if a host function is in the way. */
static bool reach(Mark mark) /* NOLINT(misc-no-recursion): each level waits for earlier work */
{
    Stream *stream = sim_get(STREAM, mark.stream);
    pthread_t thread;

    while (stream && stream->first && stream->first->serial <= mark.serial) {
        Work *work = stream->first;

        if (work->after.stream && !reach(work->after))
            return false;
        if (work->on_host && !work->started) {
            work->started = true;
            if (pthread_create(&thread, NULL, run_on_host, work) || pthread_detach(thread))
                abort();
        }
        if (work->on_host && !work->finished)
            return false;
        if (work->function)
            work->function(work->data);
        stream->first = work->next;
        free(work);
    }
    return true;
}

static void await(Mark mark)
{
    while (!reach(mark))
        sim_wait();
}

static Mark end_of(const Stream *stream)
{
    return (Mark){ stream, last_serial };
}

static Work *append(Stream *stream, size_t size)
{
    Work *work = calloc(1, sizeof(*work) + size);

    if (!work)
        abort();
    work->serial = ++last_serial;
    *(stream->first ? &stream->last->next : &stream->first) = work;
    return stream->last = work;
}

static void follow(Stream *stream, const Stream *other)
{
    Mark mark = end_of(other);

    if (other != stream && other->blocking && other->first)
        append(stream, 0)->after = mark;
}

static Work *add_work(Stream *stream, size_t size)
{
    const Context *context = stream->object.context;

    if (stream == context->null_stream) {
        for (const Object *other = context->object.first_child; other; other = other->next)
            if (other->kind == STREAM)
                follow(stream, (const Stream *)other);
    } else if (stream->blocking) {
        follow(stream, context->null_stream);
    }
    return append(stream, size);
}

#define NEED_STREAM(variable, handle)                                                              \
    if (!(handle) && !sim_current())                                                               \
        return VIOLATION(INVALID_CONTEXT, "the NULL stream without a current context");            \
    NEED(Stream, variable, STREAM, (handle) ? (void *)(handle) : sim_current()->null_stream);      \
    if ((variable)->object.context->faulted)                                                       \
    return ILLEGAL_ADDRESS

Stream *sim_stream_new(Context *context, bool blocking)
{
    Stream *stream = sim_new(STREAM, sizeof(*stream), context);

    stream->blocking = blocking;
    return stream;
}

int sim_enqueue(CUstream handle, void (*function)(void *data), const void *data, size_t size)
{
    Work *work;
    NEED_STREAM(stream, handle);

    if (stream->object.context != sim_current())
        return VIOLATION(INVALID_HANDLE, "a stream of another context");
    work = add_work(stream, size);
    work->function = function;
    memcpy(work->data, data, size);
    return 0;
}

int sim_stream_finish(CUstream handle)
{
    NEED_STREAM(stream, handle);
    add_work(stream, 0);
    await(end_of(stream));
    return 0;
}

void sim_context_finish(Context *context)
{
    uint64_t serial = last_serial;

    /* Waiting lets other threads change the list, so start again after it. */
    for (const Object *child = context->object.first_child; child;) {
        if (child->kind == STREAM && !reach((Mark){ child, serial })) {
            sim_wait();
            child = context->object.first_child;
        } else {
            child = child->next;
        }
    }
}

EXPORT int cuStreamCreate(CUstream *handle, unsigned flags)
{
    ENTER();
    NEED_CONTEXT(context);
    *handle = (CUstream)sim_stream_new(context, !(flags & CU_STREAM_NON_BLOCKING));
    return 0;
}

EXPORT int cuStreamDestroy_v2(CUstream handle)
{
    ENTER_RELEASING(UNKNOWN);
    NEED(Stream, stream, STREAM, handle);
    await(end_of(stream));
    sim_delete(stream);
    return injected;
}

EXPORT int cuStreamQuery(CUstream handle)
{
    ENTER();
    NEED_STREAM(stream, handle);
    return reach(end_of(stream)) ? 0 : NOT_READY;
}

EXPORT int cuStreamSynchronize(CUstream handle)
{
    int result;
    ENTER_RELEASING(UNKNOWN);
    result = sim_stream_finish(handle);
    return result ? result : injected;
}

EXPORT int cuStreamWaitEvent(CUstream handle, CUevent event_handle, unsigned flags)
{
    ENTER();
    NEED_STREAM(stream, handle);
    NEED(Event, event, EVENT, event_handle);
    add_work(stream, 0)->after = event->mark;
    return 0;
}

EXPORT int cuLaunchHostFunc(CUstream handle, void (*function)(void *), void *opaque)
{
    Work *work;
    ENTER();
    NEED_STREAM(stream, handle);
    work = add_work(stream, 0);
    work->on_host = function;
    work->opaque = opaque;
    return 0;
}

EXPORT int cuEventCreate(CUevent *handle, unsigned flags)
{
    Event *event;
    ENTER();
    NEED_CONTEXT(context);
    event = sim_new(EVENT, sizeof(*event), context);
    event->timed = !(flags & CU_EVENT_DISABLE_TIMING);
    *handle = (CUevent)event;
    return 0;
}

EXPORT int cuEventDestroy_v2(CUevent handle)
{
    ENTER_RELEASING(UNKNOWN);
    NEED(Event, event, EVENT, handle);
    sim_delete(event);
    return injected;
}

static void stamp(void *data)
{
    Event *event = sim_get(EVENT, *(void **)data);

    if (event)
        event->time = hws_now();
}

EXPORT int cuEventRecord(CUevent handle, CUstream stream_handle)
{
    Work *work;
    ENTER();
    NEED_STREAM(stream, stream_handle);
    NEED(Event, event, EVENT, handle);
    if (event->object.context != stream->object.context)
        return VIOLATION(INVALID_HANDLE, "an event of another context");
    work = add_work(stream, sizeof(void *));
    work->function = stamp;
    *(void **)work->data = event;
    event->mark = end_of(stream);
    return 0;
}

EXPORT int cuEventQuery(CUevent handle)
{
    ENTER();
    NEED(Event, event, EVENT, handle);
    return reach(event->mark) ? 0 : NOT_READY;
}

EXPORT int cuEventSynchronize(CUevent handle)
{
    ENTER_RELEASING(UNKNOWN);
    NEED(Event, event, EVENT, handle);
    await(event->mark);
    return injected;
}

EXPORT int cuEventElapsedTime(float *milliseconds, CUevent start_handle, CUevent end_handle)
{
    ENTER();
    NEED(Event, start, EVENT, start_handle);
    NEED(Event, end, EVENT, end_handle);
    if (!start->timed || !end->timed || !start->mark.stream || !end->mark.stream)
        return VIOLATION(INVALID_HANDLE, "an event without a time");
    if (!reach(start->mark) || !reach(end->mark))
        return NOT_READY;
    *milliseconds = (float)(end->time - start->time) / 1000;
    return 0;
}
