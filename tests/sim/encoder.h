/*
 * libnvidia-encode. H.264 is real and lossless for 8-bit 4:2:0; HEVC and AV1 get the same bytes,
 * which nothing can decode. B-frames and lookahead hold inputs and delay the output, but do not
 * reorder it. Each packet has a checksum of all the parameters that led to it, so a byte that is
 * lost on the way to the driver changes the output. The memory figures are made up.
 */
#ifndef TESTS_SIM_ENCODER_H
#define TESTS_SIM_ENCODER_H

#include <ffnvcodec/nvEncodeAPI.h>

#include "tests/sim/encoder_versions.h"
#include "tests/sim/sim.h"

#define MAX_PENDING 64

#define ENTER_NVENC() ENTER_OR(NV_ENC_ERR_GENERIC)

#define NEED_SESSION(handle)                                                                       \
    Session *session = sim_get(SESSION, handle);                                                   \
    if (!session)                                                                                  \
    return VIOLATION(NV_ENC_ERR_INVALID_ENCODERDEVICE, "a session that is not open")

#define NEED_BUFFER(variable, handle, wanted)                                                      \
    Buffer *variable = sim_get(ENCODER_BUFFER, handle); /* NOLINT(bugprone-macro-parentheses) */   \
    if (!(variable) || (variable)->object.parent != &session->object ||                            \
        !((variable)->role & (wanted)))                                                            \
    return VIOLATION(NV_ENC_ERR_INVALID_PARAM, "a buffer that is not this session's")

#define NEED_STRUCT(api, type, params)                                                             \
    if (!sim_struct_is(api, type, params))                                                         \
    return VIOLATION(NV_ENC_ERR_INVALID_VERSION, "a wrong version, size or reserved field")

enum { H264, HEVC, AV1, CODEC_COUNT };
enum { INPUT = 1, REGISTERED = 2, MAPPING = 4, BITSTREAM = 8 };

typedef struct Buffer {
    Object object;
    int role;
    bool locked, written;
    struct Buffer *partner; /* a registered resource's mapping, and the other way round */

    CUdeviceptr address;
    NV_ENC_BUFFER_FORMAT format;
    int width, pitch, rows;

    struct Buffer *source; /* of a bitstream that is yet to be written */
    uint8_t *bytes;
    size_t size;
    uint32_t checksum;
    uint64_t time, duration;
    NV_ENC_PIC_TYPE type;
    int number; /* since the last IDR */
} Buffer;

typedef struct Session {
    Object object;
    const SimApi *api;
    int codec, width, height, delay, lookahead;
    uint32_t gop, checksum;
    int number, idr_count;
    CUstream *stream;
    Buffer *pending[MAX_PENDING];
    int pending_count;
} Session;

/* encoder_versions.c */

/* The API of a version word or of NVENCAPI_VERSION; NULL if it is newer than the driver. */
const SimApi *sim_api(uint32_t version);

/* Whether this process has the memory, as it has not for a pointer from another process. */
bool sim_readable(const void *data, size_t size);

/* Whether a structure has the API's version word, and ends in zeros where the API says it does. */
bool sim_struct_is(const SimApi *api, SimStruct type, const void *params);

/* encoder_buffers.c */

/* A picture's bytes, and the bytes in a row of its first plane; 0 for an unknown format. */
size_t sim_picture_size(const Buffer *buffer);
int sim_row_size(NV_ENC_BUFFER_FORMAT format, int width);

int sim_set_locked(void *handle, void *buffer_handle, int role, bool locked);
void sim_provide_buffers(NV_ENCODE_API_FUNCTION_LIST *list);

/* encoder_pictures.c */

void sim_provide_pictures(NV_ENCODE_API_FUNCTION_LIST *list);

#define PROVIDE(name) list->name = (void *)(name)

#endif
