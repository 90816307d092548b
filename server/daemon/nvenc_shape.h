/* Where the planes of a picture lie in one of NVENC's buffers. */
#ifndef SERVER_DAEMON_NVENC_SHAPE_H
#define SERVER_DAEMON_NVENC_SHAPE_H

#include "core/base/util.h"

typedef struct HwsShape {
    uint32_t format; /* an NV_ENC_BUFFER_FORMAT */
    uint32_t width, height, pitch;
} HwsShape;

/* Whether the format is known and the size within HWS_ENCODE_SIZE_MAX. Ignores the pitch. */
bool hws_shape_is_known(const HwsShape *shape);

/* The bytes of all planes; 0 if the shape is not known or a row does not fit into the pitch. */
size_t hws_shape_size(const HwsShape *shape);

/* Copy the samples of a shape that has a size, and leave the padding after each row alone. */
void hws_shape_copy(const HwsShape *shape, uint8_t *to, const uint8_t *from);

#endif
