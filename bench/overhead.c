/*
 * What the plugin costs, as JSON: at a process's start, and in each per-frame call that it wraps.
 * The wrappers are linked in and call functions that do nothing, so that only they are timed.
 *
 * usage: overhead HWSLIM PROGRAM [ARGS]
 */
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/json.h"
#include "plugin/decoder.h"
#include "plugin/hook.h"

enum { STARTS = 200, CALLS = 1000000, DECODERS = 32 };

static void must(bool condition, const char *what)
{
    if (!condition)
        exit(hws_fail(&hws_stderr, EXIT_FAILURE, "the benchmark failed: %s", what));
}

static int64_t time_start(char **argv)
{
    int64_t start = hws_now();
    int status;
    pid_t pid;

    must(!posix_spawn(&pid, argv[0], NULL, NULL, argv, environ) &&
             waitpid(pid, &status, 0) == pid && !status,
         argv[0]);
    return hws_now() - start;
}

static int do_nothing(void)
{
    return 0;
}

static int create_decoder(CUvideodecoder *handle, CUVIDDECODECREATEINFO *info)
{
    static char handles[DECODERS];
    static int count;

    *handle = &handles[count++];
    return 0;
}

static void *wrapper(const HwsHook *hooks, const char *name)
{
    while (strcmp(hooks->name, name) != 0)
        hooks++;
    return hooks->wrapper;
}

static void time_calls(HwsJson *json)
{
    tcuvidCreateDecoder *create = wrapper(hws_decoder_hooks, "cuvidCreateDecoder");
    tcuvidDecodePicture *decode = wrapper(hws_decoder_hooks, "cuvidDecodePicture");
    tcuvidMapVideoFrame *map = wrapper(hws_decoder_hooks, "cuvidMapVideoFrame64");
    tcuvidUnmapVideoFrame *unmap = wrapper(hws_decoder_hooks, "cuvidUnmapVideoFrame64");
    CUVIDDECODECREATEINFO info = { 1920, 1088, 8, cudaVideoCodec_H264, .ulNumOutputSurfaces = 1 };
    CUvideodecoder decoders[DECODERS];
    static CUVIDPICPARAMS picture;
    CUVIDPROCPARAMS params = { 0 };
    CUdeviceptr pixels = 0;
    CUcontext context;
    unsigned pitch;

    must(hws_driver_init(&hws_stderr) >= 0 && !hws_driver.cuCtxCreate(&context, 0, 0),
         "no context");
    for (const HwsHook *hook = hws_decoder_hooks; hook->name; hook++)
        *hook->real = hook->wrapper == (void *)create ? (void *)create_decoder : (void *)do_nothing;
    for (int i = 0; i < DECODERS; i++)
        must(!create(&decoders[i], &info) && hws_decoder_map(decoders[i]), "decoders do not grow");

    /* The first decoder is the last in the plugin's list. */
    for (int call = 0; call < 3; call++) {
        int64_t start = hws_now();

        for (int i = 0; i < CALLS; i++)
            must(!(call == 0   ? decode(decoders[0], &picture)
                   : call == 1 ? map(decoders[0], 0, &pixels, &pitch, &params)
                               : unmap(decoders[0], pixels)),
                 "a wrapper");
        hws_json_real(json, (const char *[]){ "decode_ns", "map_ns", "unmap_ns" }[call],
                      1000 * (double)(hws_now() - start) / CALLS);
    }
}

int main(int argc, char **argv)
{
    HwsJson json = { .file = stdout };
    int64_t added = 0;

    must(argc >= 3, "usage: overhead HWSLIM PROGRAM [ARGS]");
    for (int i = 0; i < STARTS; i++)
        added += time_start(argv + 1) - time_start(argv + 2);
    hws_json_open(&json, NULL, '{');
    hws_json_real(&json, "start_ms", (double)added / STARTS / HWS_MILLISECOND);
    time_calls(&json);
    hws_json_close(&json, '}');
    return EXIT_SUCCESS;
}
