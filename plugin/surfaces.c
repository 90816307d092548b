#include "plugin/surfaces.h"

/* Gets a surface number, and returns the one to put in its place. */
typedef int Visitor(void *opaque, int number);

static void visit_int(int *number, Visitor *visitor, void *opaque)
{
    *number = visitor(opaque, *number);
}

static void visit_byte(unsigned char *number, Visitor *visitor, void *opaque)
{
    *number = (unsigned char)visitor(opaque, *number);
}

/* Visits the surfaces that a picture names apart from its own. Unused ones are -1 or 255. */
static void visit_references(CUVIDPICPARAMS *picture, cudaVideoCodec codec, Visitor *visitor,
                             void *opaque)
{
    switch (codec) {
    case cudaVideoCodec_MPEG1:
    case cudaVideoCodec_MPEG2:
        visit_int(&picture->CodecSpecific.mpeg2.ForwardRefIdx, visitor, opaque);
        visit_int(&picture->CodecSpecific.mpeg2.BackwardRefIdx, visitor, opaque);
        break;
    case cudaVideoCodec_H264:
        for (int i = 0; i < 16; i++)
            visit_int(&picture->CodecSpecific.h264.dpb[i].PicIdx, visitor, opaque);
        break;
    case cudaVideoCodec_HEVC:
        for (int i = 0; i < 16; i++)
            visit_int(&picture->CodecSpecific.hevc.RefPicIdx[i], visitor, opaque);
        break;
    case cudaVideoCodec_VP9:
        visit_byte(&picture->CodecSpecific.vp9.LastRefIdx, visitor, opaque);
        visit_byte(&picture->CodecSpecific.vp9.GoldenRefIdx, visitor, opaque);
        visit_byte(&picture->CodecSpecific.vp9.AltRefIdx, visitor, opaque);
        break;
    case cudaVideoCodec_AV1:
        /* With film grain, the picture is written twice: this is the copy without. */
        visit_int(&picture->CodecSpecific.av1.decodePicIdx, visitor, opaque);
        break;
    default:
        break;
    }
}

typedef struct Highest {
    int number, limit;
} Highest;

static int note_highest(void *opaque, int number)
{
    Highest *highest = opaque;

    if (number > highest->number && number < highest->limit)
        highest->number = number;
    return number;
}

int hws_picture_highest(CUVIDPICPARAMS *picture, cudaVideoCodec codec, int limit)
{
    Highest highest = { -1, limit };

    note_highest(&highest, picture->CurrPicIdx);
    /* A damaged stream can refer to a picture that got a surface but was never decoded. */
    visit_references(picture, codec, note_highest, &highest);
    return highest.number;
}

bool hws_map_supports(cudaVideoCodec codec)
{
    return codec == cudaVideoCodec_H264 || codec == cudaVideoCodec_HEVC ||
           codec == cudaVideoCodec_VP9 || codec == cudaVideoCodec_MPEG2;
}

static int find_surface(const HwsSurfaceMap *map, int number)
{
    for (int surface = 0; surface < map->count && number >= 0; surface++)
        if (map->surfaces[surface].owner == number + 1)
            return surface;
    return -1;
}

static int translate(void *opaque, int number)
{
    int surface = find_surface(opaque, number);
    return surface < 0 ? number : surface;
}

/* The lowest surface that nobody needs, or failing that, the one that has rested longest. */
static int choose_surface(const HwsSurfaceMap *map)
{
    int oldest = -1;

    for (int surface = 0; surface < map->count; surface++) {
        if (map->surfaces[surface].owner)
            continue;
        if (!map->surfaces[surface].unread)
            return surface;
        if (oldest < 0 || map->surfaces[surface].last_use < map->surfaces[oldest].last_use)
            oldest = surface;
    }
    return oldest;
}

bool hws_map_picture(HwsSurfaceMap *map, CUVIDPICPARAMS *picture, cudaVideoCodec codec)
{
    int surface = find_surface(map, picture->CurrPicIdx);

    if (surface < 0 || !(picture->field_pic_flag && picture->second_field)) {
        if (surface >= 0)
            map->surfaces[surface].owner = 0;
        if ((surface = choose_surface(map)) < 0)
            return false;
        map->surfaces[surface].owner = picture->CurrPicIdx + 1;
        map->surfaces[surface].unread = 0;
        map->surfaces[surface].last_use = ++map->pictures;
    }
    visit_references(picture, codec, translate, map);
    picture->CurrPicIdx = surface;
    return true;
}

int hws_map_announce(HwsSurfaceMap *map, int number)
{
    int surface = find_surface(map, number);

    if (surface >= 0)
        map->surfaces[surface].unread++;
    return surface;
}

void hws_map_read(HwsSurfaceMap *map, int surface)
{
    if (surface >= 0 && surface < map->count && map->surfaces[surface].unread)
        map->surfaces[surface].unread--;
}
