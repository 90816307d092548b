/* Stands between NVIDIA's parser and FFmpeg's callbacks, to apply the map of surfaces.h. */
#include <pthread.h>
#include <stdlib.h>

#include "plugin/decoder.h"
#include "plugin/hook.h"
#include "plugin/process.h"

typedef struct Parser {
    CUvideoparser handle;
    CUVIDPARSERPARAMS ffmpeg; /* as FFmpeg gave them */
    CUvideodecoder decoder;   /* the one that its sequence callback made last */
    struct Parser *next;
} Parser;

static int (*real_cuvidCreateVideoParser)(CUvideoparser *, CUVIDPARSERPARAMS *);
static int (*real_cuvidDestroyVideoParser)(CUvideoparser);

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static Parser *parsers;

static int on_sequence(void *opaque, CUVIDEOFORMAT *format)
{
    Parser *parser = opaque;
    int result;

    hws_decoder_watch(&parser->decoder);
    result = parser->ffmpeg.pfnSequenceCallback(parser->ffmpeg.pUserData, format);
    hws_decoder_watch(NULL);
    return result;
}

static int on_decode(void *opaque, CUVIDPICPARAMS *picture)
{
    const Parser *parser = opaque;
    HwsSurfaceMap *map = hws_decoder_map(parser->decoder);
    CUVIDPICPARAMS mapped = *picture; /* the parser may look at its own again */

    /* Unmapped, this picture could overwrite one that FFmpeg has yet to read. */
    if (!map || !hws_map_picture(map, &mapped, parser->ffmpeg.CodecType))
        return 0;
    return parser->ffmpeg.pfnDecodePicture(parser->ffmpeg.pUserData, &mapped);
}

static int on_display(void *opaque, CUVIDPARSERDISPINFO *picture)
{
    const Parser *parser = opaque;
    HwsSurfaceMap *map = hws_decoder_map(parser->decoder);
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

static int wrap_cuvidCreateVideoParser(CUvideoparser *handle, CUVIDPARSERPARAMS *params)
{
    CUVIDPARSERPARAMS ours = *params;
    Parser *parser;
    int result;

    /*
     * NVDEC's deinterlacer reads neighbouring surfaces on its own, and gives other pictures if they
     * are renumbered. The parser comes before its decoder, so only the command line can tell.
     */
    if (!hws_decoder_grows() || hws_process()->may_deinterlace ||
        !hws_map_supports(params->CodecType) || params->ulMaxNumDecodeSurfaces > HWS_MAX_SURFACES ||
        !has_only_known_callbacks(params) || !(parser = calloc(1, sizeof(*parser))))
        return real_cuvidCreateVideoParser(handle, params);

    parser->ffmpeg = *params;
    ours.pUserData = parser;
    ours.pfnSequenceCallback = on_sequence;
    ours.pfnDecodePicture = on_decode;
    ours.pfnDisplayPicture = on_display;
    ask_for_lowest_surfaces(&ours);
    if ((result = real_cuvidCreateVideoParser(&parser->handle, &ours))) {
        free(parser);
        return result;
    }
    pthread_mutex_lock(&list_lock);
    parser->next = parsers;
    parsers = parser;
    pthread_mutex_unlock(&list_lock);
    *handle = parser->handle;
    return CUDA_SUCCESS;
}

static int wrap_cuvidDestroyVideoParser(CUvideoparser handle)
{
    Parser **link = &parsers, *parser;
    int result;

    pthread_mutex_lock(&list_lock);
    while (*link && (*link)->handle != handle)
        link = &(*link)->next;
    if ((parser = *link))
        *link = parser->next;
    pthread_mutex_unlock(&list_lock);
    result = real_cuvidDestroyVideoParser(handle);
    free(parser);
    return result;
}

const HwsHook hws_parser_hooks[] = {
    HWS_HOOK(cuvidCreateVideoParser),
    HWS_HOOK(cuvidDestroyVideoParser),
    { NULL },
};
