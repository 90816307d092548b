/*
 * NVENC's calls on the wire. Each is one HWS_OP_NVENC with an HwsNvencRequest, and the driver's
 * status as its result. The channel's shared memory starts with the call's packed structure
 * (marshal.h); from HWS_NVENC_DATA on it holds a picture, a packet, headers or a list of codecs.
 */
#ifndef SERVER_NVENC_PROTOCOL_H
#define SERVER_NVENC_PROTOCOL_H

#include <ffnvcodec/nvEncodeAPI.h>

#include "server/nvenc/marshal.h"
#include "server/wire.h"

#define HWS_NVENC_DATA HWS_PACKED_MAX
#define HWS_NVENC_DATA_MAX (HWS_BULK_SIZE - HWS_NVENC_DATA)

/* X(call, the structure that it takes, the server's function) */
#define HWS_NVENC_FORWARDED(X)                                                                     \
    X(OPEN, HWS_OPEN_PARAMS, hws_session_open)                                                     \
    X(CLOSE, HWS_NO_STRUCT, hws_session_close)                                                     \
    X(COUNT_CODECS, HWS_NO_STRUCT, hws_session_count_codecs)                                       \
    X(LIST_CODECS, HWS_NO_STRUCT, hws_session_list_codecs)                                         \
    X(GET_CAPS, HWS_CAPS_PARAM, hws_session_get_caps)                                              \
    X(GET_PRESET, HWS_PRESET_CONFIG, hws_session_get_preset)                                       \
    X(INITIALIZE, HWS_INITIALIZE_PARAMS, hws_session_initialize)                                   \
    X(RECONFIGURE, HWS_RECONFIGURE_PARAMS, hws_session_reconfigure)                                \
    X(SET_STREAMS, HWS_NO_STRUCT, hws_session_set_streams)                                         \
    X(GET_HEADERS, HWS_SEQUENCE_PAYLOAD, hws_session_get_headers)                                  \
    X(CREATE_INPUT, HWS_CREATE_INPUT, hws_buffer_create_input)                                     \
    X(CREATE_BITSTREAM, HWS_CREATE_BITSTREAM, hws_buffer_create_bitstream)                         \
    X(REGISTER, HWS_REGISTER_RESOURCE, hws_buffer_register)                                        \
    X(MAP, HWS_MAP_RESOURCE, hws_buffer_map)                                                       \
    X(DESTROY_INPUT, HWS_NO_STRUCT, hws_buffer_destroy)                                            \
    X(DESTROY_BITSTREAM, HWS_NO_STRUCT, hws_buffer_destroy)                                        \
    X(UNREGISTER, HWS_NO_STRUCT, hws_buffer_destroy)                                               \
    X(UNMAP, HWS_NO_STRUCT, hws_buffer_destroy)                                                    \
    X(LOCK_INPUT, HWS_LOCK_INPUT, hws_encode_lock_input)                                           \
    X(UNLOCK_INPUT, HWS_NO_STRUCT, hws_encode_unlock_input)                                        \
    X(ENCODE, HWS_PIC_PARAMS, hws_encode_picture)                                                  \
    X(LOCK_BITSTREAM, HWS_LOCK_BITSTREAM, hws_encode_lock_bitstream)                               \
    X(UNLOCK_BITSTREAM, HWS_NO_STRUCT, hws_encode_unlock_bitstream)

#define HWS_NVENC_NAME(name, type, function) HWS_CALL_##name,
typedef enum HwsNvencCall { HWS_NVENC_FORWARDED(HWS_NVENC_NAME) HWS_CALL_LIMIT } HwsNvencCall;

static inline HwsStruct hws_nvenc_struct(HwsNvencCall call)
{
#define HWS_NVENC_TYPE(name, type, function) type,
    static const HwsStruct types[] = { HWS_NVENC_FORWARDED(HWS_NVENC_TYPE) };
    return types[call];
}

typedef struct HwsNvencRequest {
    uint32_t call;
    uint32_t number; /* the API version, the tuning, or the room for codecs */
    uint64_t session;
    uint64_t buffer; /* for the calls that take one without a structure */
    GUID codec, preset;
} HwsNvencRequest;

typedef struct HwsNvencReply {
    uint64_t handle;        /* of a new session or buffer */
    uint32_t number;        /* a count, a size or a capability */
    uint32_t refused;       /* whether the server itself will not do this */
    char why[HWS_WHY_SIZE]; /* after a failure: its words, or the driver's */
} HwsNvencReply;

static inline bool hws_nvenc_failed(int status)
{
    return status && status != NV_ENC_ERR_NEED_MORE_INPUT;
}

#endif
