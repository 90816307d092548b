/* The shapes of pixel formats' planes. */
#ifndef LIBAVUTIL_HWCONTEXT_PLANES_H
#define LIBAVUTIL_HWCONTEXT_PLANES_H

#include "libavutil-hwcontext/glue.h"

#include <hwslim/interop.h>

/* Fill in all but data and pitch. Returns the number of planes, or AVERROR(EINVAL). */
int hws_planes_describe(HwslimPlane planes[4], enum AVPixelFormat format, int width, int height);

/* In bytes; 0 for a value that is no element. */
int hws_element_size(HwslimElement element);

static inline size_t hws_plane_row_size(const HwslimPlane *plane)
{
    return (size_t)plane->width * plane->channels * hws_element_size(plane->element);
}

/* Whether a plane of the caller's makes sense. Returns 0, or AVERROR(EINVAL) having said why. */
int hws_plane_check(const HwslimPlane *plane, const HwsLog *log);

/* As in "640x360, 4 x 8-bit". Returns text. */
const char *hws_plane_name(char text[64], const HwslimPlane *plane);

bool hws_planes_alike(const HwslimPlane *a, const HwslimPlane *b);

#endif
