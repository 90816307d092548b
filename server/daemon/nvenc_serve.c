/* From an NVENC message to the function that serves it. */
#include "server/daemon/nvenc_session.h"
#include "server/daemon/serve.h"

/* The job runs the same checks before it sends, so what fails them here is a bad message. */
static int run(HwsSessionCall *call, HwsMarshal *marshal)
{
#define FUNCTION(name, type, function) function,
    static int (*const functions[])(HwsSessionCall *) = { HWS_NVENC_FORWARDED(FUNCTION) };
    HwsStruct type = hws_nvenc_struct(call->request->call);
    int status = type ? hws_marshal_unpack(marshal, type, &call->params) : 0;

    if (!status) {
        status = functions[call->request->call](call);
        if (type)
            hws_marshal_put_results(marshal, type, call->params);
    } else if (status != NV_ENC_ERR_OUT_OF_MEMORY) {
        status = hws_job_end(call->job, "it sent NVENC %s", marshal->why);
    }
    hws_marshal_free(marshal);
    return status;
}

/* The driver's words must be fetched before the session's next call replaces them. */
static void note_error(HwsSessionCall *call, int status)
{
    HwsSession *session = call->session;
    const char *why;

    if (hws_nvenc_failed(status) && status != HWS_ENDED && !*call->reply->why && session->handle &&
        (why = session->driver.nvEncGetLastErrorString(session->handle)))
        hws_session_fail(call, status, why);
}

static int run_in_session(HwsSessionCall *call, HwsMarshal *marshal)
{
    HwsSession *session = call->session;
    int status = NV_ENC_ERR_INVALID_ENCODERDEVICE;

    pthread_mutex_lock(&session->lock);
    marshal->api = session->api;
    marshal->codec = call->request->call == HWS_CALL_GET_PRESET
                         ? hws_codec_find(session->api, &call->request->codec)
                         : session->codec;
    if (session->handle)
        status = run(call, marshal);
    note_error(call, status);
    pthread_mutex_unlock(&session->lock);
    return status;
}

static int serve(HwsServing *serving)
{
    const HwsNvencRequest *request = serving->arguments;
    HwsSessionCall call = { .job = serving->job,
                            .request = request,
                            .reply = serving->reply,
                            .data = serving->bulk + HWS_NVENC_DATA };
    HwsMarshal marshal = { .packed = serving->bulk };
    int status;

    if (request->call >= HWS_CALL_LIMIT)
        return hws_job_end(call.job, "it made an unknown NVENC call");
    if (request->call == HWS_CALL_OPEN) {
        if ((marshal.api = hws_api_find((int)request->number)) == HWS_API_UNKNOWN)
            return hws_job_end(call.job, "it named an unknown NVENC API version");
        return run(&call, &marshal);
    }
    if (!(call.session = hws_object_hold(call.job, &hws_session_type, request->session)))
        return HWS_ENDED;
    status = run_in_session(&call, &marshal);
    if (request->call == HWS_CALL_CLOSE)
        hws_object_remove(call.job, call.session);
    else
        hws_object_release(call.job, call.session);
    return status;
}

const HwsHandler *hws_nvenc_handler(unsigned op)
{
    static const HwsHandler handler = { "NVENC", serve, sizeof(HwsNvencRequest),
                                        sizeof(HwsNvencReply) };
    return op == HWS_OP_NVENC ? &handler : NULL;
}
