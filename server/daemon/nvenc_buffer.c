/* A session's input and bitstream buffers, and the job's frames that it encodes. */
#include "server/daemon/nvenc_session.h"

HwsBuffer *hws_buffer_find(HwsSession *session, uint64_t handle, int roles)
{
    if (!handle || handle > HWS_SESSION_BUFFERS || !(session->buffers[handle - 1].role & roles))
        return NULL;
    return &session->buffers[handle - 1];
}

void hws_buffer_set_source(HwsBuffer *buffer, HwsBuffer *source)
{
    if (buffer->source)
        buffer->source->users--;
    if ((buffer->source = source))
        source->users++;
}

/* Find a free place and tell the job its handle; it stays free until it is given a role. */
static HwsBuffer *find_place(HwsSessionCall *call)
{
    for (int i = 0; i < HWS_SESSION_BUFFERS; i++) {
        if (!call->session->buffers[i].role) {
            call->reply->handle = i + 1;
            return &call->session->buffers[i];
        }
    }
    return NULL;
}

static int refuse_more(HwsSessionCall *call)
{
    return hws_session_refuse(call, "more than 512 buffers in one session");
}

static int refuse_shape(HwsSessionCall *call)
{
    return hws_session_refuse(call, "a picture of unknown format, or with a bad size or pitch");
}

static bool may_fit_now(HwsSessionCall *call, int status)
{
    return status == NV_ENC_ERR_OUT_OF_MEMORY && hws_job_await_room(call->job);
}

int hws_buffer_create_input(HwsSessionCall *call)
{
    HwsSession *session = call->session;
    NV_ENC_CREATE_INPUT_BUFFER *params = call->params;
    HwsBuffer *buffer = find_place(call);
    int status;

    if (!buffer)
        return refuse_more(call);
    if (!hws_shape_is_known(&(HwsShape){ params->bufferFmt, params->width, params->height }))
        return refuse_shape(call);
    status = session->driver.nvEncCreateInputBuffer(session->handle, params);
    if (may_fit_now(call, status))
        status = session->driver.nvEncCreateInputBuffer(session->handle, params);
    if (!status)
        *buffer = (HwsBuffer){ .role = HWS_ROLE_INPUT,
                               .handle = params->inputBuffer,
                               .shape = { params->bufferFmt, params->width, params->height } };
    return status;
}

int hws_buffer_create_bitstream(HwsSessionCall *call)
{
    HwsSession *session = call->session;
    NV_ENC_CREATE_BITSTREAM_BUFFER *params = call->params;
    HwsBuffer *buffer = find_place(call);
    int status;

    if (!buffer)
        return refuse_more(call);
    status = session->driver.nvEncCreateBitstreamBuffer(session->handle, params);
    if (may_fit_now(call, status))
        status = session->driver.nvEncCreateBitstreamBuffer(session->handle, params);
    if (!status)
        *buffer = (HwsBuffer){ .role = HWS_ROLE_BITSTREAM, .handle = params->bitstreamBuffer };
    return status;
}

/* FFmpeg keeps frames registered after it has freed them, so their memory is not held here. */
int hws_buffer_register(HwsSessionCall *call)
{
    HwsSession *session = call->session;
    NV_ENC_REGISTER_RESOURCE *params = call->params;
    HwsShape shape = { params->bufferFormat, params->width, params->height, params->pitch };
    CUdeviceptr address = (uintptr_t)params->resourceToRegister;
    HwsBuffer *buffer = find_place(call);
    HwsObject *memory;
    int status;

    if (!buffer)
        return refuse_more(call);
    if (params->resourceType != NV_ENC_INPUT_RESOURCE_TYPE_CUDADEVICEPTR)
        return hws_session_refuse(call, "a frame in a CUDA array or a graphics texture");
    if (!hws_shape_size(&shape))
        return refuse_shape(call);
    /* FFmpeg can pass on an empty frame when it is out of surfaces. That is no bad message. */
    if (!address)
        return hws_session_fail(call, NV_ENC_ERR_RESOURCE_REGISTER_FAILED, "a frame without data");
    if (!(memory = hws_object_hold_range(call->job, address, hws_shape_size(&shape))))
        return HWS_ENDED;
    status = session->driver.nvEncRegisterResource(session->handle, params);
    hws_object_release(call->job, memory);
    if (!status)
        *buffer = (HwsBuffer){ .role = HWS_ROLE_RESOURCE,
                               .handle = params->registeredResource,
                               .shape = shape,
                               .address = address };
    return status;
}

int hws_buffer_map(HwsSessionCall *call)
{
    HwsSession *session = call->session;
    NV_ENC_MAP_INPUT_RESOURCE *params = call->params;
    HwsBuffer *resource =
        hws_buffer_find(session, (uintptr_t)params->registeredResource, HWS_ROLE_RESOURCE);
    HwsBuffer *mapping = find_place(call);
    HwsObject *memory;
    int status;

    if (!resource)
        return hws_buffer_unknown(call);
    if (resource->users)
        return hws_session_fail(call, NV_ENC_ERR_MAP_FAILED, "mapped twice");
    if (!mapping)
        return refuse_more(call);
    memory = hws_object_hold_range(call->job, resource->address, hws_shape_size(&resource->shape));
    if (!memory)
        return HWS_ENDED;
    params->registeredResource = resource->handle;
    if ((status = session->driver.nvEncMapInputResource(session->handle, params))) {
        hws_object_release(call->job, memory);
        return status;
    }
    *mapping = (HwsBuffer){ .role = HWS_ROLE_MAPPING,
                            .handle = params->mappedResource,
                            .shape = resource->shape,
                            .memory = memory };
    mapping->shape.format = params->mappedBufferFmt;
    hws_buffer_set_source(mapping, resource);
    return 0;
}

/* The four functions have one type. The buffer is forgotten even if the driver fails. */
static int destroy(HwsJob *job, HwsSession *session, HwsBuffer *buffer)
{
    const NV_ENCODE_API_FUNCTION_LIST *driver = &session->driver;
    PNVENCDESTROYINPUTBUFFER function =
        buffer->role == HWS_ROLE_MAPPING    ? driver->nvEncUnmapInputResource
        : buffer->role == HWS_ROLE_RESOURCE ? driver->nvEncUnregisterResource
        : buffer->role == HWS_ROLE_INPUT    ? driver->nvEncDestroyInputBuffer
                                            : driver->nvEncDestroyBitstreamBuffer;
    int status = function(session->handle, buffer->handle);

    hws_buffer_set_source(buffer, NULL);
    hws_object_release(job, buffer->memory);
    *buffer = (HwsBuffer){ HWS_ROLE_NONE };
    return status;
}

int hws_buffer_destroy(HwsSessionCall *call)
{
    static const HwsRole roles[HWS_CALL_LIMIT] = {
        [HWS_CALL_UNMAP] = HWS_ROLE_MAPPING,
        [HWS_CALL_UNREGISTER] = HWS_ROLE_RESOURCE,
        [HWS_CALL_DESTROY_INPUT] = HWS_ROLE_INPUT,
        [HWS_CALL_DESTROY_BITSTREAM] = HWS_ROLE_BITSTREAM,
    };
    HwsSession *session = call->session;
    HwsBuffer *buffer = hws_buffer_find(session, call->request->buffer, roles[call->request->call]);

    if (!buffer)
        return hws_buffer_unknown(call);
    if (buffer->users || buffer == session->locked ||
        (buffer->role == HWS_ROLE_BITSTREAM && buffer->source))
        return hws_session_fail(call, NV_ENC_ERR_INVALID_CALL, "the buffer is still in use");
    return destroy(call->job, session, buffer);
}

void hws_buffer_destroy_all(HwsJob *job, HwsSession *session)
{
    for (unsigned role = HWS_ROLE_MAPPING; role <= HWS_ROLE_BITSTREAM; role *= 2)
        for (int i = 0; i < HWS_SESSION_BUFFERS; i++)
            if (session->buffers[i].role == role)
                destroy(job, session, &session->buffers[i]);
}
