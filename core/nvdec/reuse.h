/*
 * Surface reuse: which decode surfaces the pictures of FFmpeg's hwaccel get.
 *
 * FFmpeg keeps a surface for longer than NVDEC needs it, since each frame thread holds on to the
 * references it last saw. So its numbers are mapped to real surfaces here, and a picture gives up
 * its surface once FFmpeg has read it and the stream has stopped listing it as a reference.
 *
 * FFmpeg also decodes the next picture just before it reads one that is due. Rather than take a new
 * surface for that moment, such a picture is deferred until it is asked for or the next one comes.
 */
#ifndef CORE_NVDEC_REUSE_H
#define CORE_NVDEC_REUSE_H

#include "core/nvdec/picture.h"

/* Thread-safe, but for creating and freeing. Functions that return int return a CUresult. */
typedef struct HwsReuse HwsReuse;

/* Decodes a picture that names real surfaces. */
typedef int HwsSubmit(void *opaque, CUVIDPICPARAMS *picture);

/* NULL unless it is the hwaccel's decoder, for a codec whose pictures list all live references. */
HwsReuse *hws_reuse_new(const CUVIDDECODECREATEINFO *info, HwsSubmit *submit, void *opaque);
void hws_reuse_free(HwsReuse *reuse);

int hws_reuse_decode(HwsReuse *reuse, CUVIDPICPARAMS *picture);

/*
 * Before mapping: turn FFmpeg's number into its surface. Fails if the picture was deferred and then
 * failed to decode, or if no surface holds it any more.
 */
int hws_reuse_locate(HwsReuse *reuse, int *number);

void hws_reuse_mapped(HwsReuse *reuse, int surface, CUdeviceptr pixels);
void hws_reuse_unmapped(HwsReuse *reuse, CUdeviceptr pixels);

#endif
