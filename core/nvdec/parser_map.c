#include "core/nvdec/parser_map.h"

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

/*
 * The lowest surface that is neither owned nor unread, or else the least recently used unread one.
 */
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
    hws_picture_visit(picture, codec, translate, map);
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
