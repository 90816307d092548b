/* Just enough H.264: writing lossless I_PCM pictures, and reading a stream's size. */
#include "tests/sim/sim.h"

#define FRAME_NUM_BITS 8
enum { NAL_SLICE = 1, NAL_IDR = 5, NAL_SPS = 7, NAL_PPS = 8 };

typedef struct Writer {
    uint8_t *out;
    unsigned bits, count, zeros;
} Writer;

static void put_byte(Writer *writer, unsigned byte)
{
    if (writer->zeros >= 2 && byte <= 3) {
        *writer->out++ = 3;
        writer->zeros = 0;
    }
    *writer->out++ = (uint8_t)byte;
    writer->zeros = byte ? 0 : writer->zeros + 1;
}

static void put_bits(Writer *writer, int count, unsigned value)
{
    while (count--) {
        writer->bits = writer->bits << 1 | (value >> count & 1);
        if (++writer->count % 8 == 0)
            put_byte(writer, writer->bits & 255);
    }
}

static void put_golomb(Writer *writer, unsigned value)
{
    int size = 32 - __builtin_clz(value + 1);

    put_bits(writer, size - 1, 0);
    put_bits(writer, size, value + 1);
}

static void align(Writer *writer)
{
    put_bits(writer, (int)(-writer->count % 8), 0);
}

static void start_unit(Writer *writer, unsigned type)
{
    memcpy(writer->out, (const uint8_t[]){ 0, 0, 0, 1, (uint8_t)(0x60 | type) }, 5);
    *writer = (Writer){ .out = writer->out + 5 };
}

static void end_unit(Writer *writer)
{
    put_bits(writer, 1, 1);
    align(writer);
}

size_t sim_h264_bound(int width, int height)
{
    return 256 + (size_t)ALIGN(width, 16) * ALIGN(height, 16) / 256 * 600;
}

size_t sim_h264_headers(uint8_t *out, int width, int height)
{
    Writer writer = { .out = out };

    start_unit(&writer, NAL_SPS);
    put_bits(&writer, 24, 66 << 16 | 0xc0 << 8 | 52); /* constrained baseline, level 5.2 */
    put_golomb(&writer, 0);                           /* id */
    put_golomb(&writer, FRAME_NUM_BITS - 4);
    put_golomb(&writer, 2); /* output order is coding order */
    put_golomb(&writer, 1); /* references */
    put_bits(&writer, 1, 0);
    put_golomb(&writer, (width + 15) / 16 - 1);
    put_golomb(&writer, (height + 15) / 16 - 1);
    put_bits(&writer, 3, 7); /* frames only, 8x8 inference, cropping */
    put_golomb(&writer, 0);
    put_golomb(&writer, (ALIGN(width, 16) - width) / 2);
    put_golomb(&writer, 0);
    put_golomb(&writer, (ALIGN(height, 16) - height) / 2);
    put_bits(&writer, 1, 0); /* no VUI */
    end_unit(&writer);

    start_unit(&writer, NAL_PPS);
    put_bits(&writer, 16, 0xce3c); /* every field 0, but for deblocking control */
    end_unit(&writer);
    return writer.out - out;
}

static void put_block(Writer *writer, const Picture *picture, int plane, int column, int row)
{
    int size = plane ? 8 : 16, shift = plane > 0;
    int last_x = (picture->width >> shift) - 1, last_y = (picture->height >> shift) - 1;

    for (int y = row * size; y < (row + 1) * size; y++) {
        const uint8_t *line =
            picture->planes[plane] + (size_t)HWS_MIN(y, last_y) * picture->pitches[plane];
        for (int x = column * size; x < (column + 1) * size; x++)
            put_byte(writer, line[(size_t)HWS_MIN(x, last_x) * picture->steps[plane]]);
    }
}

size_t sim_h264_picture(uint8_t *out, const Picture *picture, int number, int idr_count)
{
    Writer writer = { .out = out };

    start_unit(&writer, number ? NAL_SLICE : NAL_IDR);
    put_golomb(&writer, 0); /* first macroblock */
    put_golomb(&writer, 7); /* all slices are I */
    put_golomb(&writer, 0); /* PPS */
    put_bits(&writer, FRAME_NUM_BITS, number);
    if (!number)
        put_golomb(&writer, idr_count % 16);
    put_bits(&writer, number ? 1 : 2, 0); /* reference marking */
    put_golomb(&writer, 0);               /* QP delta */
    put_golomb(&writer, 1);               /* no deblocking */
    for (int row = 0; row * 16 < picture->height; row++) {
        for (int column = 0; column * 16 < picture->width; column++) {
            put_golomb(&writer, 25); /* I_PCM */
            align(&writer);
            for (int plane = 0; plane < 3; plane++)
                put_block(&writer, picture, plane, column, row);
        }
    }
    end_unit(&writer);
    return writer.out - out;
}

typedef struct Reader {
    uint8_t data[64];
    unsigned position;
} Reader;

static int get_bits(Reader *reader, int count)
{
    int value = 0;

    for (; count--; reader->position++)
        value = value << 1 |
                (reader->data[reader->position / 8 % 64] >> (7 - reader->position % 8) & 1);
    return value;
}

static int get_golomb(Reader *reader)
{
    int zeros = 0;

    while (zeros < 24 && !get_bits(reader, 1))
        zeros++;
    return (1 << zeros) - 1 + get_bits(reader, zeros);
}

/* For 4:2:0 without scaling matrices or picture order type 1. */
static void read_sequence(const uint8_t *data, size_t size, Sequence *sequence)
{
    int profile, frames_only, crop[4] = { 0 };
    Reader reader = { 0 };

    for (size_t i = 0, length = 0; i < size && length < sizeof(reader.data); i++)
        if (i < 2 || memcmp(data + i - 2, "\0\0\3", 3) != 0)
            reader.data[length++] = data[i];
    profile = get_bits(&reader, 24) >> 16;
    for (int i = 0; i < (profile >= 100 ? 4 : 1); i++)
        get_golomb(&reader); /* id; chroma format and bit depths */
    get_bits(&reader, profile >= 100 ? 2 : 0);
    get_golomb(&reader);
    if (get_golomb(&reader) == 0)
        get_golomb(&reader);
    sequence->references = get_golomb(&reader);
    get_bits(&reader, 1);
    sequence->coded_width = 16 * (get_golomb(&reader) + 1);
    sequence->coded_height = 16 * (get_golomb(&reader) + 1);
    frames_only = get_bits(&reader, 1);
    sequence->coded_height *= 2 - frames_only;
    get_bits(&reader, 2 - frames_only);
    if (get_bits(&reader, 1))
        for (int i = 0; i < 4; i++)
            crop[i] = get_golomb(&reader);
    sequence->width = sequence->coded_width - 2 * (crop[0] + crop[1]);
    sequence->height = sequence->coded_height - 2 * (2 - frames_only) * (crop[2] + crop[3]);
}

int sim_h264_scan(const uint8_t *data, size_t size, Sequence *sequence)
{
    for (size_t i = 0; i + 4 < size; i++) {
        int type = memcmp(data + i, "\0\0\1", 3) != 0 ? 0 : data[i + 3] & 31;

        if (type == NAL_SPS)
            read_sequence(data + i + 4, size - i - 4, sequence);
        if (type == NAL_SLICE || type == NAL_IDR)
            return type;
    }
    return 0;
}
