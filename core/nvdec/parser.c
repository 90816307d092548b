#include <stdlib.h>

#include "core/nvdec/growth.h"
#include "core/nvdec/parser.h"

struct HwsParser {
    HwsInstance *instance;
    HwsRegistry *decoders;
    CUvideoparser handle;
    CUVIDPARSERPARAMS ffmpeg; /* as FFmpeg gave them */
    CUvideodecoder decoder;   /* the one that its sequence callback made last */
};

/* The parser whose sequence callback is running on this thread. FFmpeg makes the decoder in it. */
static _Thread_local HwsParser *announcing;

void hws_parser_adopt(CUvideodecoder decoder)
{
    if (announcing)
        announcing->decoder = decoder;
}

/* Looked up each time, since FFmpeg may destroy the decoder and keep the parser. */
static HwsSurfaceMap *map_of(const HwsParser *parser)
{
    HwsDecoder *decoder = hws_registry_find(parser->decoders, (uintptr_t)parser->decoder);
    return decoder ? hws_decoder_parser_map(decoder) : NULL;
}

static int on_sequence(void *opaque, CUVIDEOFORMAT *format)
{
    HwsParser *parser = opaque;
    int result;

    announcing = parser;
    result = parser->ffmpeg.pfnSequenceCallback(parser->ffmpeg.pUserData, format);
    announcing = NULL;
    return result;
}

static int on_decode(void *opaque, CUVIDPICPARAMS *picture)
{
    const HwsParser *parser = opaque;
    HwsSurfaceMap *map = map_of(parser);
    CUVIDPICPARAMS mapped = *picture; /* the parser may read its structure again */

    /* Without renumbering, this picture could overwrite one that FFmpeg has yet to read. */
    if (!map || !hws_map_picture(map, &mapped, parser->ffmpeg.CodecType))
        return 0;
    return parser->ffmpeg.pfnDecodePicture(parser->ffmpeg.pUserData, &mapped);
}

static int on_display(void *opaque, CUVIDPARSERDISPINFO *picture)
{
    const HwsParser *parser = opaque;
    HwsSurfaceMap *map = map_of(parser);
    CUVIDPARSERDISPINFO mapped;
    int surface;

    if (!picture || !map || (surface = hws_map_announce(map, picture->picture_index)) < 0)
        return parser->ffmpeg.pfnDisplayPicture(parser->ffmpeg.pUserData, picture);
    mapped = *picture;
    mapped.picture_index = surface;
    return parser->ffmpeg.pfnDisplayPicture(parser->ffmpeg.pUserData, &mapped);
}

/* Callbacks that later versions of the API add would get our pointer in place of FFmpeg's. */
static bool has_only_known_callbacks(const CUVIDPARSERPARAMS *params)
{
    const char *first = (const char *)(&params->pfnDisplayPicture + 1);

    for (const char *byte = first; byte < (const char *)&params->pExtVideoInfo; byte++)
        if (*byte)
            return false;
    return params->pfnSequenceCallback && params->pfnDecodePicture && params->pfnDisplayPicture;
}

/* Sets bMemoryOptimize, which headers before 13.0 lack: bit 1 of the word after the delay. */
static void ask_for_lowest_surfaces(CUVIDPARSERPARAMS *params)
{
    unsigned char *flags = (unsigned char *)params +
                           offsetof(CUVIDPARSERPARAMS, ulMaxDisplayDelay) +
                           sizeof(params->ulMaxDisplayDelay);
    *flags |= 2;
}

/*
 * NVDEC's deinterlacer reads neighbouring surfaces on its own, and gives other pictures if they are
 * renumbered. The parser is made before its decoder, so only the command line can rule that out.
 */
static bool can_renumber(HwsInstance *instance, const CUVIDPARSERPARAMS *params)
{
    return !instance->setup.may_deinterlace && hws_map_supports(params->CodecType) &&
           params->ulMaxNumDecodeSurfaces <= HWS_MAX_SURFACES && has_only_known_callbacks(params) &&
           hws_growth_enabled(instance);
}

int hws_parser_create(HwsParser **parser, HwsInstance *instance, HwsRegistry *decoders,
                      CUvideoparser *handle, CUVIDPARSERPARAMS *params)
{
    HwsParser *made = can_renumber(instance, params) ? malloc(sizeof(*made)) : NULL;
    CUVIDPARSERPARAMS ours = *params;
    int result;

    *parser = NULL;
    if (!made)
        return instance->setup.driver->cuvidCreateVideoParser(handle, params);
    *made = (HwsParser){ instance, decoders, .ffmpeg = *params };
    ours.pUserData = made;
    ours.pfnSequenceCallback = on_sequence;
    ours.pfnDecodePicture = on_decode;
    ours.pfnDisplayPicture = on_display;
    ask_for_lowest_surfaces(&ours);
    if ((result = instance->setup.driver->cuvidCreateVideoParser(&made->handle, &ours))) {
        free(made);
        return result;
    }
    hws_instance_ref(instance);
    *handle = made->handle;
    *parser = made;
    return CUDA_SUCCESS;
}

int hws_parser_destroy(HwsParser *parser)
{
    int result = parser->instance->setup.driver->cuvidDestroyVideoParser(parser->handle);

    hws_instance_unref(parser->instance);
    free(parser);
    return result;
}
