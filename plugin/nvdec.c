/* Wrappers for NVDEC. FFmpeg keeps the driver's own handles, so calls that are not wrapped work. */
#include "core/nvdec/parser.h"
#include "plugin/job.h"
#include "plugin/owner.h"
#include "plugin/wrappers.h"

static HwsDecoder *find(CUvideodecoder handle)
{
    return hws_registry_find(&hws_job()->decoders, (uintptr_t)handle);
}

static int wrap_cuvidCreateDecoder(CUvideodecoder *handle, CUVIDDECODECREATEINFO *info)
{
    HwsDecoder *decoder;
    int result = hws_decoder_create(&decoder, hws_owner(), handle, info);

    if (result)
        return result;
    if (!hws_registry_add(&hws_job()->decoders, (uintptr_t)*handle, decoder, NULL)) {
        hws_decoder_destroy(decoder);
        *handle = NULL;
        return HWS_CUDA_OUT_OF_MEMORY;
    }
    hws_parser_adopt(*handle);
    return CUDA_SUCCESS;
}

static int wrap_cuvidDestroyDecoder(CUvideodecoder handle)
{
    HwsDecoder *decoder = hws_registry_remove(&hws_job()->decoders, (uintptr_t)handle);
    return decoder ? hws_decoder_destroy(decoder) : hws_driver.cuvidDestroyDecoder(handle);
}

static int wrap_cuvidReconfigureDecoder(CUvideodecoder handle, CUVIDRECONFIGUREDECODERINFO *format)
{
    HwsDecoder *decoder = find(handle);
    return decoder ? hws_decoder_reconfigure(decoder, format)
                   : hws_driver.cuvidReconfigureDecoder(handle, format);
}

static int wrap_cuvidDecodePicture(CUvideodecoder handle, CUVIDPICPARAMS *picture)
{
    HwsDecoder *decoder = find(handle);
    return decoder ? hws_decoder_decode(decoder, picture)
                   : hws_driver.cuvidDecodePicture(handle, picture);
}

static int wrap_cuvidMapVideoFrame64(CUvideodecoder handle, int number, CUdeviceptr *pixels,
                                     unsigned *pitch, CUVIDPROCPARAMS *params)
{
    HwsDecoder *decoder = find(handle);

    return decoder ? hws_decoder_map(decoder, number, pixels, pitch, params)
                   : hws_driver.cuvidMapVideoFrame64(handle, number, pixels, pitch, params);
}

static int wrap_cuvidUnmapVideoFrame64(CUvideodecoder handle, CUdeviceptr pixels)
{
    HwsDecoder *decoder = find(handle);
    return decoder ? hws_decoder_unmap(decoder, pixels)
                   : hws_driver.cuvidUnmapVideoFrame64(handle, pixels);
}

static int wrap_cuvidCreateVideoParser(CUvideoparser *handle, CUVIDPARSERPARAMS *params)
{
    HwsPluginJob *job = hws_job();
    HwsParser *parser;
    int result = hws_parser_create(&parser, hws_owner(), &job->decoders, handle, params);

    if (!parser || hws_registry_add(&job->parsers, (uintptr_t)*handle, parser, NULL))
        return result;
    hws_parser_destroy(parser);
    *handle = NULL;
    return HWS_CUDA_OUT_OF_MEMORY;
}

static int wrap_cuvidParseVideoData(CUvideoparser handle, CUVIDSOURCEDATAPACKET *packet)
{
    /*
     * This is the one call that ffmpeg keeps making when it loops on a decoder that it never got.
     */
    if (hws_owner()->stopping)
        hws_instance_stop(hws_owner());
    return hws_driver.cuvidParseVideoData(handle, packet);
}

static int wrap_cuvidDestroyVideoParser(CUvideoparser handle)
{
    HwsParser *parser = hws_registry_remove(&hws_job()->parsers, (uintptr_t)handle);
    return parser ? hws_parser_destroy(parser) : hws_driver.cuvidDestroyVideoParser(handle);
}

const HwsDriver hws_nvdec_wrappers = {
    .cuvidCreateDecoder = wrap_cuvidCreateDecoder,
    .cuvidDestroyDecoder = wrap_cuvidDestroyDecoder,
    .cuvidReconfigureDecoder = wrap_cuvidReconfigureDecoder,
    .cuvidDecodePicture = wrap_cuvidDecodePicture,
    .cuvidMapVideoFrame64 = wrap_cuvidMapVideoFrame64,
    .cuvidUnmapVideoFrame64 = wrap_cuvidUnmapVideoFrame64,
    .cuvidCreateVideoParser = wrap_cuvidCreateVideoParser,
    .cuvidParseVideoData = wrap_cuvidParseVideoData,
    .cuvidDestroyVideoParser = wrap_cuvidDestroyVideoParser,
};
