/*
 * A second back end, linked into a copy of the plugin. It counts each call, and passes it on to the
 * simulated driver. At exit it writes "FUNCTION SIMULATOR'S_COUNT OUR_COUNT" lines to the file that
 * RECORDER_LOG names, so a call that went around the table shows as a difference.
 */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/driver/driver.h"

static HwsDriver native, recording;
static _Atomic int64_t counts[HWS_CALL_COUNT];

/* No call has more than these parameters, and each is passed as an integer is. */
#define PARAMETERS                                                                                 \
    long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k

#define RECORD(name, suffix, need, parameters)                                                     \
    static int record_##name(PARAMETERS)                                                           \
    {                                                                                              \
        counts[offsetof(HwsDriver, name) / sizeof(void *)]++;                                      \
        return ((int (*)(PARAMETERS))(void *)native.name)(a, b, c, d, e, f, g, h, i, j, k);        \
    }
HWS_DRIVER_CALLS(RECORD)

static const char *load(HwsDriver *table, HwsLibrary library)
{
    const char *error = hws_native_back_end.load(&native, library);

    for (const HwsCall *call = hws_calls; call < hws_calls + HWS_CALL_COUNT; call++)
        if (call->library == library && hws_call_get(&native, call))
            hws_call_set(table, call, hws_call_get(&recording, call));
    return error;
}

static int64_t count_of(const char *symbol)
{
    const HwsCall *call = hws_call_find(symbol);
    return call ? counts[call - hws_calls] : 0;
}

static void compare(void)
{
    void *simulator = dlopen("libcuda.so.1", RTLD_LAZY);
    const char *(*called)(int, int64_t *) = dlsym(simulator, "hwsim_called");
    FILE *file = fopen(getenv("RECORDER_LOG"), "w");
    const char *name;
    int64_t count;

    for (int i = 0; file && (name = called(i, &count)); i++) {
        /* The simulator counts both versions of this function as one. */
        int64_t ours =
            count_of(name) + (strcmp(name, "cuDeviceGetUuid") ? 0 : count_of("cuDeviceGetUuid_v2"));

        if (hws_starts_with(name, "cu") || hws_starts_with(name, "NvEnc"))
            fprintf(file, "%s %d %d\n", name, (int)count, (int)ours);
    }
    if (file)
        fclose(file);
}

__attribute__((constructor(101))) static void start(void)
{
    static const HwsBackEnd recorder = { .load = load };

#define LIST(name, suffix, need, parameters) recording.name = (void *)record_##name;
    HWS_DRIVER_CALLS(LIST)
    hws_back_end_use(&recorder);
    atexit(compare);
}
