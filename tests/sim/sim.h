/*
 * A simulated NVIDIA driver: libcuda, libnvcuvid, libnvidia-encode and libnvidia-ml in one file.
 * doc/testing.md lists the variables that steer it. One lock guards everything.
 */
#ifndef TESTS_SIM_SIM_H
#define TESTS_SIM_SIM_H

#include <ffnvcodec/dynlink_cuda.h>
#include <stdlib.h>

#include "core/base/util.h"

#define EXPORT __attribute__((visibility("default")))

enum {
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    INVALID_CONTEXT = 201,
    CANNOT_MAP = 205,
    INVALID_HANDLE = 400,
    NOT_FOUND = 500,
    NOT_READY = 600,
    ILLEGAL_ADDRESS = 700,
    NOT_SUPPORTED = 801,
    UNKNOWN = 999,
};

#define MAX_GPUS 8
#define THREADS_PER_MULTIPROCESSOR 2048
#define PITCH_ALIGNMENT 512
#define ALIGN(value, to) (((value) + (to)-1) / (to) * (to))

/* state.c */

typedef enum Kind {
    CONTEXT,
    MEMORY,
    PINNED,
    ARRAY,
    STREAM,
    EVENT,
    MODULE,
    FUNCTION,
    TEXTURE,
    DECODER,
    PARSER,
    SESSION,
    ENCODER_BUFFER,
    KIND_COUNT
} Kind;

typedef struct Context Context;

/* The first member of everything that has a handle. */
typedef struct Object {
    Kind kind;
    Context *context;
    struct Object *parent; /* it goes when that does */
    struct Object *first_child, *previous, *next;
    int64_t charged; /* GPU memory */
    void (*finish)(struct Object *);
} Object;

struct Context {
    Object object;
    int device, gpu; /* as CUDA numbers it, and as the ledger does */
    size_t limits[3];
    bool faulted;
    struct Stream *null_stream;
};

void *sim_new(Kind kind, size_t size, void *parent);
void *sim_get(Kind kind, const void *handle);
void sim_delete(void *object);

/* Change how much GPU memory an object takes. Returns 0 or OUT_OF_MEMORY. */
int sim_charge(void *object, int64_t bytes);

int64_t sim_setting(const char *name, int64_t fallback);
void sim_log(const char *format, ...) HWS_PRINTF(1);
uint32_t sim_hash(uint32_t hash, const void *data, size_t size);

/* Note a use that the real driver would refuse or suffer from, and evaluate to result. */
#define VIOLATION(result, what) (sim_log("violation: %s: %s", __func__, what), (result))

/* Takes the lock, counts the call, and returns the error to inject, if any. */
int sim_enter(const char *function, int usual_error);
void sim_leave(const int *unused);
void sim_lock(void);
void sim_unlock(void);
void sim_wait(void);
void sim_wake(void);

/* For calls that give something back: they do so even when told to fail, then return injected. */
#define ENTER_RELEASING(error)                                                                     \
    int injected __attribute__((cleanup(sim_leave))) = sim_enter(__func__, error)

#define ENTER_OR(error)                                                                            \
    ENTER_RELEASING(error);                                                                        \
    if (injected)                                                                                  \
    return injected

#define ENTER() ENTER_OR(UNKNOWN)

#define NEED_CONTEXT(variable)                                                                     \
    Context *variable = sim_current();                                                             \
    if (!(variable))                                                                               \
        return VIOLATION(INVALID_CONTEXT, "no current context");                                   \
    if ((variable)->faulted)                                                                       \
    return ILLEGAL_ADDRESS

#define NEED(Type, variable, kind, handle)                                                         \
    Type *variable = sim_get(kind, handle); /* NOLINT(bugprone-macro-parentheses) */               \
    if (!(variable))                                                                               \
    return VIOLATION(INVALID_HANDLE, "a handle that is not alive")

/* ledger.c: what all processes have taken */

typedef struct Usage {
    int64_t bytes, contexts, sessions;
} Usage;

int sim_gpu_count(void);
int64_t sim_gpu_memory(int gpu);
void sim_gpu_uuid(int gpu, unsigned char uuid[16]);

/* Add to this process's use of a GPU. False, and no change, if memory or sessions run out. */
bool sim_ledger_add(int gpu, Usage change);
int64_t sim_ledger_used(int gpu);
int sim_ledger_processes(int gpu, int *pids, int64_t *bytes, int max);
void sim_ledger_forget(void);

/* context.c */

Context *sim_current(void);
int sim_set_stack(Context *context, size_t size);

/* memory.c */

typedef struct Memory Memory;

Memory *sim_memory_new(void *parent, size_t size, CUdeviceptr *address);

/* The bytes behind a range of GPU memory, or NULL if it is not within one allocation. */
uint8_t *sim_memory_at(CUdeviceptr address, size_t size);
const Context *sim_memory_context(CUdeviceptr address);

/* stream.c: work is queued, and done only when somebody waits for it or asks about it */

typedef struct Stream Stream;

Stream *sim_stream_new(Context *context, bool blocking);

/* Queue function with a copy of data. Returns 0 or an error. */
int sim_enqueue(CUstream stream, void (*function)(void *data), const void *data, size_t size);
int sim_stream_finish(CUstream stream);
void sim_context_finish(Context *context);

/* h264.c */

typedef struct Picture {
    int width, height;
    const uint8_t *planes[3];
    int pitches[3], steps[3]; /* bytes between rows, and between samples */
} Picture;

size_t sim_h264_bound(int width, int height);
size_t sim_h264_headers(uint8_t *out, int width, int height);

/* number counts from the last IDR picture, which is 0. */
size_t sim_h264_picture(uint8_t *out, const Picture *picture, int number, int idr_count);

typedef struct Sequence {
    int coded_width, coded_height, width, height, references;
} Sequence;

/* Reads the last SPS in an Annex B packet into sequence. Returns the type of its slices, or 0. */
int sim_h264_scan(const uint8_t *data, size_t size, Sequence *sequence);

#endif
