/* A picture as it goes to NVDEC: which decode surfaces it names, and what it points to. */
#ifndef CORE_NVDEC_PICTURE_H
#define CORE_NVDEC_PICTURE_H

#include "core/driver/driver.h"

/* Gets a surface number, and returns the one to put in its place. */
typedef int HwsVisitor(void *opaque, int number);

/* Visit the surfaces that a picture names apart from its own. Unused ones are -1 or 255. */
void hws_picture_visit(CUVIDPICPARAMS *picture, cudaVideoCodec codec, HwsVisitor *visitor,
                       void *opaque);

/* The highest surface below limit that a picture writes or reads, or -1. */
int hws_picture_highest(CUVIDPICPARAMS *picture, cudaVideoCodec codec, int limit);

/* A copy with its own slices, for free(). NULL if it has none, or memory is short. */
CUVIDPICPARAMS *hws_picture_copy(const CUVIDPICPARAMS *picture);

#endif
