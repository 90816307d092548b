/* Which decoders are made small. */
#include "core/nvdec/decoder.h"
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
    HwsDriver table = hws_driver;
    HwsProcess process;
    HwsSetup setup = { &process, &table, test_log, .default_name = "test" };
    HwsInstance *instance;
    HwsDecoder *decoder;
    CUvideodecoder handle;

    table.cuvidCreateDecoder = create;
    hws_options_init(&setup.options);
    hws_process_init(&process, &setup.options);
    CHECK(instance = hws_instance_new(&setup));
    EQUAL(hws_decoder_create(&decoder, instance, &handle, &info), CUDA_ERROR_UNKNOWN);
    hws_instance_close(&instance);
    return (int)made_with;
}

TEST(a_decoder_starts_with_one_surface_only_if_it_can_grow)
{
    enum { NV12 = 0, P216 = 5, NV12_OPAQUE = 6 };
    CUcontext context;

    need_simulator();
    OK(hws_driver_init(&test_log));
    OK(hws_driver_load(HWS_NVDEC, &test_log));
    OK(hws_driver.cuCtxCreate(&context, 0, 0));
    EQUAL(surfaces(cudaVideoCodec_H264, NV12, 8), 1);
    EQUAL(surfaces(cudaVideoCodec_HEVC, P216, 32), 1);
    EQUAL(surfaces(cudaVideoCodec_HEVC, NV12, 33), 33);
    EQUAL(surfaces(cudaVideoCodec_JPEG, NV12, 8), 8);
    EQUAL(surfaces(cudaVideoCodec_H264, NV12_OPAQUE, 8), 8);
    OK(hws_driver.cuCtxDestroy(context));
}
