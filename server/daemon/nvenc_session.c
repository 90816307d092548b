/* Opening, configuring and closing NVENC sessions. */
#include "server/daemon/nvenc_session.h"

#include <stdlib.h>

#define MAX_CODECS 64
#define MAX_HEADERS HWS_MIB

/* In the order that NVIDIA's header asks for, whatever state the job has left the session in. */
static int close_session(HwsJob *job, HwsSession *session)
{
    int status;

    hws_encode_stop(session);
    hws_buffer_destroy_all(job, session);
    hws_job_begin_slow_call(job);
    status = session->driver.nvEncDestroyEncoder(session->handle);
    hws_job_end_slow_call(job);
    session->handle = NULL;
    return status;
}

static void destroy_session(HwsJob *job, HwsObject *object)
{
    HwsSession *session = (HwsSession *)object;

    if (session->handle)
        close_session(job, session);
    pthread_mutex_destroy(&session->lock);
    free(session);
}

const HwsObjectType hws_session_type = { "session of NVENC", destroy_session, HWS_TALLY_SESSION,
                                         .urgent = true };

int hws_session_close(HwsSessionCall *call)
{
    return close_session(call->job, call->session);
}

static int try_open(HwsJob *job, HwsSession *session, NV_ENC_OPEN_ENCODE_SESSION_EX_PARAMS *params)
{
    int status;

    hws_job_begin_slow_call(job);
    status = session->driver.nvEncOpenEncodeSessionEx(params, &session->handle);
    /* NVIDIA's header asks for this even after a failure. */
    if (status && session->handle)
        session->driver.nvEncDestroyEncoder(session->handle);
    hws_job_end_slow_call(job);
    if (status)
        session->handle = NULL;
    return status;
}

static int open_session(HwsJob *job, HwsSession *session,
                        NV_ENC_OPEN_ENCODE_SESSION_EX_PARAMS *params)
{
    int status;

    if (hws_driver_load(HWS_NVENC, NULL) < 0)
        return hws_job_end(job, "the server cannot load libnvidia-encode.so.1. Start it where the "
                                "driver's video libraries are installed");
    /* Each session asks for the functions of its own version, as the job itself would. */
    session->driver.version = hws_version_word(session->api, HWS_FUNCTION_LIST_REVISION);
    if ((status = hws_driver.NvEncodeAPICreateInstance(&session->driver)))
        return status;
    params->device = hws_job_context(job);
    status = try_open(job, session, params);
    /* Either status can mean the session cap, and a job that was just killed may still count. */
    if ((status == NV_ENC_ERR_OUT_OF_MEMORY || status == NV_ENC_ERR_INCOMPATIBLE_CLIENT_KEY) &&
        hws_job_await_room(job))
        status = try_open(job, session, params);
    return status;
}

int hws_session_open(HwsSessionCall *call)
{
    NV_ENC_OPEN_ENCODE_SESSION_EX_PARAMS *params = call->params;
    HwsApi api = hws_api_find((int)call->request->number);
    HwsSession *session;
    int status;

    if (params->deviceType != NV_ENC_DEVICE_TYPE_CUDA)
        return hws_session_refuse(call, "a device other than a CUDA context");
    if (params->apiVersion != hws_version_word(api, 0))
        return hws_session_fail(call, NV_ENC_ERR_INVALID_VERSION, "two API versions at once");
    if (!(session = calloc(1, sizeof(*session))))
        return NV_ENC_ERR_OUT_OF_MEMORY;
    session->object.type = &hws_session_type;
    session->api = api;
    pthread_mutex_init(&session->lock, NULL);
    if ((status = open_session(call->job, session, params))) {
        destroy_session(call->job, &session->object);
        return status;
    }
    return (call->reply->handle = hws_object_add(call->job, &session->object)) ? 0 : HWS_ENDED;
}

int hws_session_count_codecs(HwsSessionCall *call)
{
    HwsSession *session = call->session;
    return session->driver.nvEncGetEncodeGUIDCount(session->handle, &call->reply->number);
}

int hws_session_list_codecs(HwsSessionCall *call)
{
    HwsSession *session = call->session;
    uint32_t room = HWS_MIN(call->request->number, MAX_CODECS), count = 0;
    GUID guids[MAX_CODECS] = { 0 };
    int status = session->driver.nvEncGetEncodeGUIDs(session->handle, guids, room, &count);

    call->reply->number = HWS_MIN(count, room);
    memcpy(call->data, guids, call->reply->number * sizeof(*guids));
    return status;
}

int hws_session_get_caps(HwsSessionCall *call)
{
    HwsSession *session = call->session;
    return session->driver.nvEncGetEncodeCaps(session->handle, call->request->codec, call->params,
                                              (int *)&call->reply->number);
}

int hws_session_get_preset(HwsSessionCall *call)
{
    HwsSession *session = call->session;
    const HwsNvencRequest *request = call->request;

    return session->driver.nvEncGetEncodePresetConfigEx(
        session->handle, request->codec, request->preset, request->number, call->params);
}

/* The pointers of a picture's parameters can be found only for a codec that stays the same. */
static int check_configuration(HwsSessionCall *call, const NV_ENC_INITIALIZE_PARAMS *params)
{
    HwsSession *session = call->session;
    HwsCodec codec = hws_codec_find(session->api, &params->encodeGUID);

    if (codec == HWS_CODEC_NONE || (session->codec && codec != session->codec))
        return hws_session_refuse(call, "an unknown codec, or a change of codec");
    if (HWS_MAX(params->encodeWidth, params->encodeHeight) > HWS_ENCODE_SIZE_MAX)
        return hws_session_refuse(call, "a picture of more than 16384 pixels a side");
    return 0;
}

static void note_configuration(HwsSession *session, const NV_ENC_INITIALIZE_PARAMS *params)
{
    session->codec = hws_codec_find(session->api, &params->encodeGUID);
    session->width = params->encodeWidth;
    session->height = params->encodeHeight;
}

int hws_session_initialize(HwsSessionCall *call)
{
    HwsSession *session = call->session;
    int status = check_configuration(call, call->params);

    if (status)
        return status;
    if (session->codec)
        return hws_session_fail(call, NV_ENC_ERR_INVALID_CALL, "initialized twice");
    hws_job_begin_slow_call(call->job);
    status = session->driver.nvEncInitializeEncoder(session->handle, call->params);
    hws_job_end_slow_call(call->job);
    if (!status)
        note_configuration(session, call->params);
    return status;
}

int hws_session_reconfigure(HwsSessionCall *call)
{
    HwsSession *session = call->session;
    NV_ENC_RECONFIGURE_PARAMS *params = call->params;
    int status = check_configuration(call, &params->reInitEncodeParams);

    if (status)
        return status;
    if (!session->codec)
        return hws_session_fail(call, NV_ENC_ERR_ENCODER_NOT_INITIALIZED, "not initialized");
    if (!(status = session->driver.nvEncReconfigureEncoder(session->handle, params)))
        note_configuration(session, &params->reInitEncodeParams);
    return status;
}

int hws_session_set_streams(HwsSessionCall *call)
{
    HwsSession *session = call->session;
    CUstream *stream = hws_job_stream(call->job);
    int status = session->driver.nvEncSetIOCudaStreams(session->handle, stream, stream);

    session->has_streams |= !status;
    return status;
}

int hws_session_get_headers(HwsSessionCall *call)
{
    HwsSession *session = call->session;
    NV_ENC_SEQUENCE_PARAM_PAYLOAD *params = call->params;
    uint32_t room = params->inBufferSize, size = 0;
    int status;

    if (!session->codec)
        return hws_session_fail(call, NV_ENC_ERR_ENCODER_NOT_INITIALIZED, "not initialized");
    if (room > MAX_HEADERS)
        return hws_session_refuse(call, "a buffer of more than 1 MiB for the headers");
    params->spsppsBuffer = call->data;
    params->outSPSPPSPayloadSize = &size;
    status = session->driver.nvEncGetSequenceParams(session->handle, params);
    params->outSPSPPSPayloadSize = NULL;
    call->reply->number = HWS_MIN(size, room);
    return status;
}
