/* The cost model against figures read from an H200 with driver 580.178.04. */
#include "core/driver/cost.h"
#include "tests/test.h"

TEST(allocations_take_whole_granules_or_a_share_of_one)
{
    static const struct {
        int64_t size, kib;
    } measured[] = { { 400000, 409 },   { 552960, 682 },   { 1000000, 1024 },
                     { 1048577, 2048 }, { 2100000, 4096 }, { 24883200, 24576 } };

    for (int i = 0; i < HWS_COUNT(measured); i++)
        EQUAL(hws_cost_allocation(measured[i].size) / HWS_KIB, measured[i].kib);
}

static HwsDecoderCost cost_of(cudaVideoCodec codec, int bits, int width, int height, int capability)
{
    const CUVIDDECODECREATEINFO info = { width,
                                         height,
                                         1,
                                         codec,
                                         cudaVideoChromaFormat_420,
                                         .bitDepthMinus8 = bits - 8,
                                         .ulTargetWidth = width,
                                         .ulTargetHeight = height };
    return hws_cost_decoder(&(HwsGpu){ .capability = capability }, &info);
}

TEST(decoders_are_within_five_percent_or_4_mib_of_their_measurements)
{
    static const struct {
        cudaVideoCodec codec;
        int bits, width, height, surfaces, outputs;
        double mib;
    } measured[] = {
        { cudaVideoCodec_H264, 8, 640, 368, 1, 1, 8.38 },
        { cudaVideoCodec_H264, 8, 1280, 720, 16, 9, 55.44 },
        { cudaVideoCodec_H264, 8, 1920, 1088, 2, 1, 21.44 },
        { cudaVideoCodec_H264, 8, 1920, 1088, 6, 6, 57.44 },
        { cudaVideoCodec_H264, 8, 3840, 2160, 4, 1, 75.56 },
        { cudaVideoCodec_HEVC, 8, 1280, 720, 4, 1, 20.31 },
        { cudaVideoCodec_HEVC, 8, 1920, 1088, 16, 1, 85.31 },
        { cudaVideoCodec_HEVC, 8, 3840, 2160, 1, 1, 65.31 },
        { cudaVideoCodec_HEVC, 10, 1920, 1088, 8, 1, 77.31 },
        { cudaVideoCodec_HEVC, 10, 3840, 2160, 11, 11, 579.31 },
        { cudaVideoCodec_HEVC, 10, 3840, 2160, 13, 1, 387.31 },
        { cudaVideoCodec_VP9, 8, 640, 368, 1, 1, 55.44 },
        { cudaVideoCodec_VP9, 8, 2560, 1440, 8, 1, 107.44 },
        { cudaVideoCodec_MPEG2, 8, 1920, 1088, 4, 1, 25.31 },
    };

    for (int i = 0; i < HWS_COUNT(measured); i++) {
        HwsDecoderCost cost =
            cost_of(measured[i].codec, measured[i].bits, measured[i].width, measured[i].height, 90);
        double mib =
            (double)hws_cost_total(&cost, measured[i].surfaces, measured[i].outputs) / HWS_MIB;

        if (cost.estimated || HWS_MAX(mib - measured[i].mib, measured[i].mib - mib) >
                                  HWS_MAX(4, measured[i].mib / 20))
            test_fail(__FILE__, __LINE__, "row %d is %.2f MiB, not %.2f", i, mib, measured[i].mib);
    }
}

TEST(what_was_not_measured_is_an_estimate)
{
    CHECK(cost_of(cudaVideoCodec_AV1, 8, 1920, 1080, 90).estimated);
    CHECK(cost_of(cudaVideoCodec_H264, 8, 1920, 1080, 86).estimated);
}
