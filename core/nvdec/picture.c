#include <stdlib.h>
#include <string.h>

#include "core/nvdec/picture.h"

static void visit_int(int *number, HwsVisitor *visitor, void *opaque)
{
    *number = visitor(opaque, *number);
}

static void visit_byte(unsigned char *number, HwsVisitor *visitor, void *opaque)
{
    *number = (unsigned char)visitor(opaque, *number);
}

void hws_picture_visit(CUVIDPICPARAMS *picture, cudaVideoCodec codec, HwsVisitor *visitor,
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
    hws_picture_visit(picture, codec, note_highest, &highest);
    return highest.number;
}

CUVIDPICPARAMS *hws_picture_copy(const CUVIDPICPARAMS *picture)
{
    /* In case the driver looks a little past the end of a part, which FFmpeg's buffers allow. */
    enum { SLACK = 64 };
    size_t offsets_size = picture->nNumSlices * sizeof(*picture->pSliceDataOffsets);
    CUVIDPICPARAMS *copy;
    char *offsets, *bitstream;

    if (!picture->nNumSlices || !picture->nBitstreamDataLen ||
        !(copy =
              calloc(1, sizeof(*copy) + offsets_size + SLACK + picture->nBitstreamDataLen + SLACK)))
        return NULL;
    offsets = (char *)(copy + 1);
    bitstream = offsets + offsets_size + SLACK;
    *copy = *picture;
    copy->pSliceDataOffsets = memcpy(offsets, picture->pSliceDataOffsets, offsets_size);
    copy->pBitstreamData = memcpy(bitstream, picture->pBitstreamData, picture->nBitstreamDataLen);
    return copy;
}
