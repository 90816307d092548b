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
#include "plugin/wrappers.h"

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

    must(info->ulNumDecodeSurfaces == 1, "decoders do not grow");
    *handle = &handles[count++];
    return 0;
}

static void time_calls(HwsJson *json)
{
    static const char *const timed[] = { "cuvidDecodePicture",     "cuvidMapVideoFrame64",
                                         "cuvidUnmapVideoFrame64", "cuCtxPushCurrent_v2",
                                         "cuCtxPopCurrent_v2",     "cuLaunchKernel" };
    const HwsDriver *nvdec = &hws_nvdec_wrappers, *cuda = &hws_cuda_wrappers;
    CUVIDDECODECREATEINFO info = { 1920, 1088, 8, cudaVideoCodec_H264, .ulNumOutputSurfaces = 1 };
    CUvideodecoder decoders[DECODERS];
    static CUVIDPICPARAMS picture;
    CUVIDPROCPARAMS params = { 0 };
    CUdeviceptr pixels = 0;
    CUcontext context;
    unsigned pitch;

    must(hws_driver_init(&hws_stderr) >= 0 && hws_driver_load(HWS_NVDEC, &hws_stderr) >= 0 &&
             !hws_driver.cuCtxCreate(&context, 0, 0),
         "no context");
    hws_driver.cuvidCreateDecoder = create_decoder;
    for (int i = 0; i < DECODERS; i++)
        must(!nvdec->cuvidCreateDecoder(&decoders[i], &info), "no decoder");
    for (int i = 0; i < HWS_COUNT(timed); i++)
        hws_call_set(&hws_driver, hws_call_find(timed[i]), (void *)do_nothing);

#define TIME(name, calls)                                                                          \
    do {                                                                                           \
        int64_t start = hws_now();                                                                 \
        for (int i = 0; i < CALLS; i++)                                                            \
            must(!(calls), name);                                                                  \
        hws_json_real(json, name, 1000 * (double)(hws_now() - start) / CALLS);                     \
    } while (0)

    TIME("decode_ns", nvdec->cuvidDecodePicture(decoders[0], &picture));
    TIME("map_ns", nvdec->cuvidMapVideoFrame64(decoders[0], 0, &pixels, &pitch, &params));
    TIME("unmap_ns", nvdec->cuvidUnmapVideoFrame64(decoders[0], pixels));
    TIME("push_and_pop_ns", cuda->cuCtxPushCurrent(context) || cuda->cuCtxPopCurrent(&context));
    TIME("launch_ns",
         cuda->cuLaunchKernel((CUfunction)&info, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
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
