/* Which decoders the plugin makes small. */
#include "plugin/decoder.h"
#include "plugin/hook.h"
#include "tests/test.h"

static unsigned long made_with;

static int create(CUvideodecoder *handle, CUVIDDECODECREATEINFO *info)
{
    made_with = info->ulNumDecodeSurfaces;
    return CUDA_ERROR_UNKNOWN;
}

/* How many surfaces the driver is asked for. */
static int surfaces(cudaVideoCodec codec, int format, int asked)
{
    CUVIDDECODECREATEINFO info = { 1920, 1088, asked, codec, .OutputFormat = format };
    tcuvidCreateDecoder *wrapper = hws_decoder_hooks[0].wrapper;
    CUvideodecoder handle;

    for (const HwsHook *hook = hws_decoder_hooks; hook->name; hook++)
        *hook->real = (void *)create;
    EQUAL(wrapper(&handle, &info), CUDA_ERROR_UNKNOWN);
    return (int)made_with;
}

TEST(a_decoder_starts_with_one_surface_only_if_it_can_grow)
{
    enum { NV12 = 0, P216 = 5, NV12_OPAQUE = 6 };
    CUcontext context;

    need_simulator();
    OK(hws_driver_init(&test_log));
    OK(hws_driver.cuCtxCreate(&context, 0, 0));
    EQUAL(surfaces(cudaVideoCodec_H264, NV12, 8), 1);
    EQUAL(surfaces(cudaVideoCodec_HEVC, P216, 32), 1);
    EQUAL(surfaces(cudaVideoCodec_HEVC, NV12, 33), 33);
    EQUAL(surfaces(cudaVideoCodec_JPEG, NV12, 8), 8);
    EQUAL(surfaces(cudaVideoCodec_H264, NV12_OPAQUE, 8), 8);
    OK(hws_driver.cuCtxDestroy(context));
}
