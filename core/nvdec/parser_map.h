/*
 * The cuvid parser's map: which decode surfaces the pictures of NVIDIA's parser get.
 *
 * The parser behind the *_cuvid decoders cycles through all its surfaces, unless it is told to use
 * the lowest. But then it reuses one as soon as it has announced the picture, while FFmpeg queues
 * such pictures and reads them later. So the parser's numbers are mapped to real surfaces here,
 * and a surface is not reused until FFmpeg has read it.
 */
#ifndef CORE_NVDEC_PARSER_MAP_H
#define CORE_NVDEC_PARSER_MAP_H

#include "core/nvdec/picture.h"

/* Whether every surface number in this codec's pictures is known to hws_map_picture(). */
bool hws_map_supports(cudaVideoCodec codec);

/* Empty when zeroed. Not thread-safe, like the parser. */
typedef struct HwsSurfaceMap {
    int count; /* how many surfaces there may be */
    uint64_t pictures;
    struct {
        int owner;         /* the parser's number plus 1, or 0 */
        int unread;        /* times announced to FFmpeg and not yet read */
        uint64_t last_use; /* the picture that it last got */
    } surfaces[HWS_MAX_SURFACES];
} HwsSurfaceMap;

/* Give a picture a surface, and replace the parser's numbers in it. False if there is none left. */
bool hws_map_picture(HwsSurfaceMap *map, CUVIDPICPARAMS *picture, cudaVideoCodec codec);

/* The surface of a picture that is about to be announced, or -1 if it was never decoded. */
int hws_map_announce(HwsSurfaceMap *map, int number);

void hws_map_read(HwsSurfaceMap *map, int surface);

#endif
