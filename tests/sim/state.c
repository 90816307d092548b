/* The lock, the table of handles, the log, and failures on demand. */
#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/sim/sim.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static void *handles;
static int64_t alive[KIND_COUNT], own_bytes, peak_bytes, settled_peak_bytes, violations;

static struct {
    const char *function;
    int64_t count;
} calls[256];
static int64_t all_calls;

/* Calls first to last of this function, or of any if it is "*", fail. */
static struct {
    char function[64];
    int64_t first, last, seen;
    int error;
} failure;

void sim_lock(void)
{
    pthread_mutex_lock(&lock);
}

void sim_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

void sim_wait(void)
{
    pthread_cond_wait(&changed, &lock);
}

void sim_wake(void)
{
    pthread_cond_broadcast(&changed);
}

int64_t sim_setting(const char *name, int64_t fallback)
{
    const char *value = getenv(name);
    return value && *value ? strtoll(value, NULL, 10) : fallback;
}

void sim_log(const char *format, ...)
{
    const char *path = getenv("HWSIM_LOG");
    char line[256];
    va_list args;
    int fd;

    violations += hws_starts_with(format, "violation");
    if (!path || (fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644)) < 0)
        return;
    va_start(args, format);
    vsnprintf(line, sizeof(line), format, args);
    va_end(args);
    dprintf(fd, "%s\n", line);
    close(fd);
}

uint32_t sim_hash(uint32_t hash, const void *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)data)[i]) * 16777619U;
    return hash;
}

static int compare_addresses(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

void *sim_new(Kind kind, size_t size, void *parent)
{
    Object *object = calloc(1, size);

    if (!object || !tsearch(object, &handles, compare_addresses))
        abort();
    object->kind = kind;
    object->context = kind == CONTEXT ? (Context *)object : NULL;
    if ((object->parent = parent)) {
        object->context = object->parent->context;
        if ((object->next = object->parent->first_child))
            object->next->previous = object;
        object->parent->first_child = object;
    }
    alive[kind]++;
    return object;
}

void *sim_get(Kind kind, const void *handle)
{
    Object **found = tfind(handle, &handles, compare_addresses);
    return found && (*found)->kind == kind ? *found : NULL;
}

void sim_delete(void *handle) /* NOLINT(misc-no-recursion): as deep as the tree, which is 3 */
{
    Object *object = handle;

    for (Object *child = object->first_child, *next; child; child = next) {
        next = child->next;
        sim_delete(child);
    }
    if (object->finish)
        object->finish(object);
    if (object->charged)
        sim_charge(object, 0);
    if (object->next)
        object->next->previous = object->previous;
    if (object->previous)
        object->previous->next = object->next;
    else if (object->parent)
        object->parent->first_child = object->next;
    alive[object->kind]--;
    tdelete(object, &handles, compare_addresses);
    free(object);
}

int sim_charge(void *handle, int64_t bytes)
{
    Object *object = handle;

    if (!sim_ledger_add(object->context->gpu, (Usage){ .bytes = bytes - object->charged }))
        return OUT_OF_MEMORY;
    own_bytes += bytes - object->charged;
    peak_bytes = HWS_MAX(peak_bytes, own_bytes);
    /* A context is at full size only until it is shrunk, before anything else is charged to it. */
    if (object->kind != CONTEXT)
        settled_peak_bytes = HWS_MAX(settled_peak_bytes, own_bytes);
    object->charged = bytes;
    return 0;
}

/* FUNCTION[:FIRST[-[LAST]]][=ERROR], counting from now. NULL makes nothing fail. */
EXPORT void hwsim_fail(const char *text)
{
    size_t length = text ? strcspn(text, ":=") : 0;
    char *rest;

    sim_lock();
    memset(&failure, 0, sizeof(failure));
    if (length) {
        snprintf(failure.function, sizeof(failure.function), "%.*s", (int)length, text);
        failure.first = 1;
        failure.last = INT64_MAX;
        if (text[length] == ':') {
            failure.first = failure.last = strtoll(text + length + 1, &rest, 10);
            if (*rest == '-' && !(failure.last = strtoll(rest + 1, NULL, 10)))
                failure.last = INT64_MAX;
        }
        if (strchr(text, '='))
            failure.error = (int)strtol(strchr(text, '=') + 1, NULL, 10);
    }
    sim_unlock();
}

int sim_enter(const char *function, int usual_error)
{
    int i = 0;

    sim_lock();
    while (calls[i].function && calls[i].function != function)
        i++;
    calls[i].function = function;
    calls[i].count++;
    all_calls++;

    if (*failure.function != '*' && strcmp(failure.function, function) != 0)
        return 0;
    if (++failure.seen < failure.first || failure.seen > failure.last)
        return 0;
    sim_log("injected: %s", function);
    return failure.error ? failure.error : usual_error;
}

void sim_leave(const int *unused)
{
    sim_unlock();
}

static int64_t count_objects(void)
{
    int64_t count = 0;

    for (int kind = 0; kind < KIND_COUNT; kind++)
        count += alive[kind];
    return count;
}

/* How many of something are alive, or how often a function has been called. */
EXPORT int64_t hwsim_count(const char *what)
{
    int64_t count = 0;

    sim_lock();
    if (!strcmp(what, "contexts"))
        count = alive[CONTEXT];
    else if (!strcmp(what, "sessions"))
        count = alive[SESSION];
    else if (!strcmp(what, "objects"))
        count = count_objects();
    else if (!strcmp(what, "bytes"))
        count = own_bytes;
    else if (!strcmp(what, "calls"))
        count = all_calls;
    else if (!strcmp(what, "violations"))
        count = violations;
    for (int i = 0; calls[i].function; i++)
        if (!strcmp(what, calls[i].function))
            count = calls[i].count;
    sim_unlock();
    return count;
}

/* The functions that have been called, by index, each with its count. NULL after the last. */
EXPORT const char *hwsim_called(int index, int64_t *count)
{
    *count = calls[index].count;
    return calls[index].function;
}

static void after_fork(void)
{
    sim_ledger_forget();
    all_calls = 0;
    sim_unlock();
}

__attribute__((constructor)) static void start(void)
{
    pthread_atfork(sim_lock, sim_unlock, after_fork);
    hwsim_fail(getenv("HWSIM_FAIL"));
}

__attribute__((destructor)) static void end(void)
{
    if (all_calls)
        sim_log("exit: contexts=%d objects=%d peak_mib=%d calls=%d settled_mib=%d",
                (int)alive[CONTEXT], (int)count_objects(), hws_mib(peak_bytes), (int)all_calls,
                hws_mib(settled_peak_bytes));
}
