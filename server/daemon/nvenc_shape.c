#include "server/daemon/nvenc_shape.h"

#include <ffnvcodec/nvEncodeAPI.h>

#include "server/nvenc/marshal.h"

/* Headers before 13.0 lack them. */
#define FORMAT_NV16 0x40000001
#define FORMAT_P210 0x40000002

typedef enum Chroma { PACKED, PLANAR_420, INTERLEAVED_420, INTERLEAVED_422, PLANAR_444 } Chroma;

static const struct Format {
    uint32_t format;
    unsigned sample_size;
    Chroma chroma;
} formats[] = {
    { NV_ENC_BUFFER_FORMAT_NV12, 1, INTERLEAVED_420 },
    { NV_ENC_BUFFER_FORMAT_YUV420_10BIT, 2, INTERLEAVED_420 },
    { NV_ENC_BUFFER_FORMAT_YV12, 1, PLANAR_420 },
    { NV_ENC_BUFFER_FORMAT_IYUV, 1, PLANAR_420 },
    { FORMAT_NV16, 1, INTERLEAVED_422 },
    { FORMAT_P210, 2, INTERLEAVED_422 },
    { NV_ENC_BUFFER_FORMAT_YUV444, 1, PLANAR_444 },
    { NV_ENC_BUFFER_FORMAT_YUV444_10BIT, 2, PLANAR_444 },
    { NV_ENC_BUFFER_FORMAT_ARGB, 4, PACKED },
    { NV_ENC_BUFFER_FORMAT_ARGB10, 4, PACKED },
    { NV_ENC_BUFFER_FORMAT_ABGR, 4, PACKED },
    { NV_ENC_BUFFER_FORMAT_ABGR10, 4, PACKED },
    { NV_ENC_BUFFER_FORMAT_AYUV, 4, PACKED },
};

/* Rows that follow each other at one pitch: the first plane, or all the others. */
typedef struct Rows {
    size_t count, size, pitch;
} Rows;

static const struct Format *find_format(const HwsShape *shape)
{
    if (!shape->width || !shape->height ||
        HWS_MAX(shape->width, shape->height) > HWS_ENCODE_SIZE_MAX)
        return NULL;
    for (int i = 0; i < HWS_COUNT(formats); i++)
        if (formats[i].format == shape->format)
            return &formats[i];
    return NULL;
}

bool hws_shape_is_known(const HwsShape *shape)
{
    return find_format(shape);
}

static void find_rows(const HwsShape *shape, const struct Format *format, Rows rows[2])
{
    size_t height = shape->height, half_height = (height + 1) / 2, pitch = shape->pitch;
    size_t row = (size_t)shape->width * format->sample_size;
    size_t half_row = ((size_t)shape->width + 1) / 2 * format->sample_size;
    const Rows chroma[] = {
        [PACKED] = { 0, 0, 0 },
        [PLANAR_420] = { 2 * half_height, half_row, pitch / 2 },
        [INTERLEAVED_420] = { half_height, 2 * half_row, pitch },
        [INTERLEAVED_422] = { height, 2 * half_row, pitch },
        [PLANAR_444] = { 2 * height, row, pitch },
    };

    rows[0] = (Rows){ height, row, pitch };
    rows[1] = chroma[format->chroma];
}

size_t hws_shape_size(const HwsShape *shape)
{
    const struct Format *format = find_format(shape);
    Rows rows[2];

    if (!format)
        return 0;
    find_rows(shape, format, rows);
    if (rows[0].size > rows[0].pitch || rows[1].size > rows[1].pitch)
        return 0;
    return rows[0].count * rows[0].pitch + rows[1].count * rows[1].pitch;
}

void hws_shape_copy(const HwsShape *shape, uint8_t *to, const uint8_t *from)
{
    size_t offset = 0;
    Rows rows[2];

    find_rows(shape, find_format(shape), rows);
    for (int i = 0; i < HWS_COUNT(rows); i++)
        for (size_t row = 0; row < rows[i].count; row++, offset += rows[i].pitch)
            memcpy(to + offset, from + offset, rows[i].size);
}
