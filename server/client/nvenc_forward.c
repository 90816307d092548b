/*
 * NVENC's functions, each as one call to the server. As in FFmpeg, calls on one session
 * must not overlap; different sessions may be used from any threads.
 */
#include "server/client/nvenc_forward.h"

#include <stdio.h>
#include <stdlib.h>

#include "server/client/call.h"
#include "server/nvenc/api.h"
#include "server/nvenc/protocol.h"

typedef struct Session {
    uint64_t id;
    HwsApi api;
    HwsCodec codec;
    /* While a buffer is locked, its data is in the shared memory of this channel. */
    HwsChannel *held;
    void *locked;
    HwsNvencReply reply; /* to the last call */
} Session;

static int refuse(int status, const char *what)
{
    char text[HWS_WHY_SIZE + 16];

    snprintf(text, sizeof(text), "NVENC with %s", what);
    hws_remote_refuse(text);
    return status;
}

static uint8_t *data_of(const HwsChannel *channel)
{
    return hws_channel_bulk(channel) + HWS_NVENC_DATA;
}

static int call_on(HwsChannel *channel, Session *session, HwsNvencRequest request, void *params)
{
    HwsStruct type = hws_nvenc_struct(request.call);
    HwsMarshal marshal = { session->api, session->codec, hws_channel_bulk(channel) };
    HwsNvencReply *reply = &session->reply;
    int status;

    if (request.call == HWS_CALL_GET_PRESET)
        marshal.codec = hws_codec_find(session->api, &request.codec);
    if (type && (status = hws_marshal_pack(&marshal, type, params))) {
        memcpy(reply->why, marshal.why, sizeof(reply->why));
        return refuse(status, marshal.why);
    }
    request.session = session->id;
    status =
        hws_channel_call(channel, HWS_OP_NVENC, &request, sizeof(request), reply, sizeof(*reply));
    if (status == HWS_ENDED)
        return status;
    if (type)
        hws_marshal_take_results(&marshal, type, params);
    if (request.call == HWS_CALL_INITIALIZE && !status)
        session->codec = marshal.codec;
    return reply->refused ? refuse(status, reply->why) : status;
}

static NVENCSTATUS to_status(Session *session, int result)
{
    if (result != HWS_ENDED)
        return result;
    session->reply = (HwsNvencReply){ .why = "hwslim's server has gone, or has ended this job" };
    return NV_ENC_ERR_DEVICE_NOT_EXIST;
}

/* Make a call. If it succeeds and kept is not NULL, the caller gets its channel to give back. */
static NVENCSTATUS call_keeping(Session *session, HwsNvencRequest request, void *params,
                                HwsChannel **kept)
{
    HwsChannel *channel;
    int result;

    if (!session)
        return NV_ENC_ERR_INVALID_ENCODERDEVICE;
    if (!(channel = hws_channel_take(HWS_CHANNEL_PLAIN)))
        return to_status(session, HWS_ENDED);
    if (!(result = call_on(channel, session, request, params)) && kept)
        *kept = channel;
    else
        hws_channel_give(channel);
    return to_status(session, result);
}

static NVENCSTATUS call(Session *session, HwsNvencCall which, void *params)
{
    return call_keeping(session, (HwsNvencRequest){ which }, params, NULL);
}

static NVENCSTATUS open_session(NV_ENC_OPEN_ENCODE_SESSION_EX_PARAMS *params, void **handle)
{
    HwsNvencRequest request = { HWS_CALL_OPEN };
    Session *session;
    NVENCSTATUS status;

    if (!params || !handle)
        return NV_ENC_ERR_INVALID_PTR;
    *handle = NULL;
    if (!hws_nvenc_api_is_known((int)(request.number = hws_api_number(params->version))))
        return NV_ENC_ERR_INVALID_VERSION;
    if (params->deviceType == NV_ENC_DEVICE_TYPE_CUDA && !hws_remote_is_context(params->device))
        return refuse(NV_ENC_ERR_INVALID_DEVICE, "a context of the job's own");
    if (!(session = calloc(1, sizeof(*session))))
        return NV_ENC_ERR_OUT_OF_MEMORY;
    session->api = hws_api_find((int)request.number);
    if ((status = call_keeping(session, request, params, NULL))) {
        free(session);
        return status;
    }
    session->id = session->reply.handle;
    *handle = session;
    return 0;
}

static NVENCSTATUS close_session(void *handle)
{
    Session *session = handle;
    NVENCSTATUS status;

    if (session && session->held)
        hws_channel_give(session->held);
    status = call(session, HWS_CALL_CLOSE, NULL);
    free(session);
    return status;
}

static const char *last_error(void *handle)
{
    return handle ? ((Session *)handle)->reply.why : "";
}

/* For the calls whose result is one number. */
static NVENCSTATUS ask(Session *session, HwsNvencRequest request, void *params, void *number)
{
    NVENCSTATUS status =
        number ? call_keeping(session, request, params, NULL) : NV_ENC_ERR_INVALID_PTR;

    if (!status)
        memcpy(number, &session->reply.number, sizeof(session->reply.number));
    return status;
}

/* For the calls that give a count and that many elements. The server keeps within the room. */
static NVENCSTATUS fetch(Session *session, HwsNvencRequest request, void *params, void *elements,
                         size_t element_size, uint32_t *count)
{
    HwsChannel *channel = NULL;
    NVENCSTATUS status = elements && count ? call_keeping(session, request, params, &channel)
                                           : NV_ENC_ERR_INVALID_PTR;

    if (channel) {
        *count = session->reply.number;
        memcpy(elements, data_of(channel), *count * element_size);
        hws_channel_give(channel);
    }
    return status;
}

static NVENCSTATUS count_codecs(void *handle, uint32_t *count)
{
    return ask(handle, (HwsNvencRequest){ HWS_CALL_COUNT_CODECS }, NULL, count);
}

static NVENCSTATUS list_codecs(void *handle, GUID *guids, uint32_t room, uint32_t *count)
{
    return fetch(handle, (HwsNvencRequest){ HWS_CALL_LIST_CODECS, room }, NULL, guids,
                 sizeof(*guids), count);
}

static NVENCSTATUS get_caps(void *handle, GUID codec, NV_ENC_CAPS_PARAM *params, int *value)
{
    return ask(handle, (HwsNvencRequest){ HWS_CALL_GET_CAPS, .codec = codec }, params, value);
}

static NVENCSTATUS get_preset(void *handle, GUID codec, GUID preset, NV_ENC_TUNING_INFO tuning,
                              NV_ENC_PRESET_CONFIG *params)
{
    HwsNvencRequest request = { HWS_CALL_GET_PRESET, tuning, .codec = codec, .preset = preset };
    return call_keeping(handle, request, params, NULL);
}

static NVENCSTATUS get_headers(void *handle, NV_ENC_SEQUENCE_PARAM_PAYLOAD *params)
{
    if (!params)
        return NV_ENC_ERR_INVALID_PTR;
    return fetch(handle, (HwsNvencRequest){ HWS_CALL_GET_HEADERS }, params, params->spsppsBuffer, 1,
                 params->outSPSPPSPayloadSize);
}

/* All of a job's streams are one in the server. */
static NVENCSTATUS set_streams(void *handle, void *input, void *output)
{
    return call(handle, HWS_CALL_SET_STREAMS, NULL);
}

static NVENCSTATUS lock(Session *session, HwsNvencCall which, void *params, void *buffer,
                        void **data)
{
    HwsChannel *channel = NULL;
    NVENCSTATUS status = call_keeping(session, (HwsNvencRequest){ which }, params, &channel);

    if (channel) {
        session->held = channel;
        session->locked = buffer;
        *data = data_of(channel);
    }
    return status;
}

static NVENCSTATUS lock_input(void *handle, NV_ENC_LOCK_INPUT_BUFFER *params)
{
    if (!params)
        return NV_ENC_ERR_INVALID_PTR;
    return lock(handle, HWS_CALL_LOCK_INPUT, params, params->inputBuffer, &params->bufferDataPtr);
}

static NVENCSTATUS lock_bitstream(void *handle, NV_ENC_LOCK_BITSTREAM *params)
{
    if (!params)
        return NV_ENC_ERR_INVALID_PTR;
    return lock(handle, HWS_CALL_LOCK_BITSTREAM, params, params->outputBitstream,
                &params->bitstreamBufferPtr);
}

/* Unlock, unmap, unregister or destroy. */
static NVENCSTATUS let_go(Session *session, HwsNvencCall which, void *buffer)
{
    HwsNvencRequest request = { which, .buffer = (uintptr_t)buffer };
    int result;

    if (!session || !session->held || session->locked != buffer ||
        (which != HWS_CALL_UNLOCK_INPUT && which != HWS_CALL_UNLOCK_BITSTREAM))
        return call_keeping(session, request, NULL, NULL);
    result = call_on(session->held, session, request, NULL);
    hws_channel_give(session->held);
    session->held = NULL;
    return to_status(session, result);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of declarations */

#define PASSES(name, which, Params)                                                                \
    static NVENCSTATUS name(void *handle, Params *params)                                          \
    {                                                                                              \
        return call(handle, which, params);                                                        \
    }

#define CREATES(name, which, Params, result)                                                       \
    static NVENCSTATUS name(void *handle, Params *params)                                          \
    {                                                                                              \
        NVENCSTATUS status = call(handle, which, params);                                          \
        if (!status)                                                                               \
            params->result = (void *)(uintptr_t)((Session *)handle)->reply.handle;                 \
        return status;                                                                             \
    }

#define LETS_GO(name, which)                                                                       \
    static NVENCSTATUS name(void *handle, void *buffer)                                            \
    {                                                                                              \
        return let_go(handle, which, buffer);                                                      \
    }

/* NOLINTEND(bugprone-macro-parentheses) */

PASSES(initialize, HWS_CALL_INITIALIZE, NV_ENC_INITIALIZE_PARAMS)
PASSES(reconfigure, HWS_CALL_RECONFIGURE, NV_ENC_RECONFIGURE_PARAMS)
PASSES(encode, HWS_CALL_ENCODE, NV_ENC_PIC_PARAMS)
CREATES(create_input, HWS_CALL_CREATE_INPUT, NV_ENC_CREATE_INPUT_BUFFER, inputBuffer)
CREATES(create_output, HWS_CALL_CREATE_BITSTREAM, NV_ENC_CREATE_BITSTREAM_BUFFER, bitstreamBuffer)
CREATES(register_frame, HWS_CALL_REGISTER, NV_ENC_REGISTER_RESOURCE, registeredResource)
CREATES(map_frame, HWS_CALL_MAP, NV_ENC_MAP_INPUT_RESOURCE, mappedResource)
LETS_GO(destroy_input, HWS_CALL_DESTROY_INPUT)
LETS_GO(destroy_output, HWS_CALL_DESTROY_BITSTREAM)
LETS_GO(unregister_frame, HWS_CALL_UNREGISTER)
LETS_GO(unmap_frame, HWS_CALL_UNMAP)
LETS_GO(unlock_input, HWS_CALL_UNLOCK_INPUT)
LETS_GO(unlock_bitstream, HWS_CALL_UNLOCK_BITSTREAM)

void hws_nvenc_forward(NV_ENCODE_API_FUNCTION_LIST *list)
{
    list->nvEncOpenEncodeSessionEx = open_session;
    list->nvEncDestroyEncoder = close_session;
    list->nvEncGetLastErrorString = last_error;
    list->nvEncGetEncodeGUIDCount = count_codecs;
    list->nvEncGetEncodeGUIDs = list_codecs;
    list->nvEncGetEncodeCaps = get_caps;
    list->nvEncGetEncodePresetConfigEx = get_preset;
    list->nvEncInitializeEncoder = initialize;
    list->nvEncReconfigureEncoder = reconfigure;
    list->nvEncSetIOCudaStreams = set_streams;
    list->nvEncGetSequenceParams = get_headers;
    list->nvEncCreateInputBuffer = create_input;
    list->nvEncDestroyInputBuffer = destroy_input;
    list->nvEncLockInputBuffer = lock_input;
    list->nvEncUnlockInputBuffer = unlock_input;
    list->nvEncRegisterResource = register_frame;
    list->nvEncUnregisterResource = unregister_frame;
    list->nvEncMapInputResource = map_frame;
    list->nvEncUnmapInputResource = unmap_frame;
    list->nvEncCreateBitstreamBuffer = create_output;
    list->nvEncDestroyBitstreamBuffer = destroy_output;
    list->nvEncLockBitstream = lock_bitstream;
    list->nvEncUnlockBitstream = unlock_bitstream;
    list->nvEncEncodePicture = encode;
}
