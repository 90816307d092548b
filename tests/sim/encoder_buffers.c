/* libnvidia-encode: input buffers, registered resources and bitstream buffers. */
#include "tests/sim/encoder.h"

/* New in API 13.0. */
#define FORMAT_NV16 0x40000001
#define FORMAT_P210 0x40000002

int sim_row_size(NV_ENC_BUFFER_FORMAT format, int width)
{
    switch ((int)format) {
    case NV_ENC_BUFFER_FORMAT_NV12:
    case NV_ENC_BUFFER_FORMAT_YV12:
    case NV_ENC_BUFFER_FORMAT_IYUV:
    case NV_ENC_BUFFER_FORMAT_YUV444:
    case FORMAT_NV16:
        return width;
    case NV_ENC_BUFFER_FORMAT_YUV420_10BIT:
    case NV_ENC_BUFFER_FORMAT_YUV444_10BIT:
    case FORMAT_P210:
        return 2 * width;
    case NV_ENC_BUFFER_FORMAT_ARGB:
    case NV_ENC_BUFFER_FORMAT_ARGB10:
    case NV_ENC_BUFFER_FORMAT_ABGR:
    case NV_ENC_BUFFER_FORMAT_ABGR10:
    case NV_ENC_BUFFER_FORMAT_AYUV:
        return 4 * width;
    default:
        return 0;
    }
}

size_t sim_picture_size(const Buffer *buffer)
{
    int format = buffer->format, chroma_rows = (buffer->rows + 1) / 2;

    if (format == NV_ENC_BUFFER_FORMAT_YUV444 || format == NV_ENC_BUFFER_FORMAT_YUV444_10BIT)
        chroma_rows = 2 * buffer->rows;
    else if (format == FORMAT_NV16 || format == FORMAT_P210)
        chroma_rows = buffer->rows;
    else if (sim_row_size(format, 1) == 4)
        chroma_rows = 0;
    return (size_t)buffer->pitch * (buffer->rows + chroma_rows);
}

static void finish_buffer(Object *object)
{
    Buffer *buffer = (Buffer *)object;

    if (buffer->partner)
        buffer->partner->partner = NULL;
    free(buffer->bytes);
}

static Buffer *new_buffer(Session *session, Buffer fields)
{
    Buffer *buffer = sim_new(ENCODER_BUFFER, sizeof(*buffer), session);

    fields.object = buffer->object;
    fields.object.finish = finish_buffer;
    *buffer = fields;
    return buffer;
}

static int nvEncCreateInputBuffer(void *handle, NV_ENC_CREATE_INPUT_BUFFER *params)
{
    Buffer fields = { .role = INPUT,
                      .format = params->bufferFmt,
                      .width = (int)params->width,
                      .rows = (int)params->height },
           *buffer;
    ENTER_NVENC();
    NEED_SESSION(handle);
    NEED_STRUCT(session->api, SIM_CREATE_INPUT_BUFFER, params);

    if (params->pSysMemBuffer)
        return VIOLATION(NV_ENC_ERR_INVALID_PARAM, "the caller's own memory");
    if (!(fields.pitch = ALIGN(sim_row_size(fields.format, fields.width), 256)))
        return NV_ENC_ERR_UNSUPPORTED_PARAM;
    buffer = new_buffer(session, fields);
    if (!sim_memory_new(buffer, sim_picture_size(buffer), &buffer->address)) {
        sim_delete(buffer);
        return NV_ENC_ERR_OUT_OF_MEMORY;
    }
    if (sim_setting("HWSIM_STALE_INPUTS", 0))
        memset(sim_memory_at(buffer->address, 1), 0xa5, sim_picture_size(buffer));
    params->inputBuffer = buffer;
    return 0;
}

static int nvEncCreateBitstreamBuffer(void *handle, NV_ENC_CREATE_BITSTREAM_BUFFER *params)
{
    ENTER_NVENC();
    NEED_SESSION(handle);
    NEED_STRUCT(session->api, SIM_CREATE_BITSTREAM_BUFFER, params);
    params->bitstreamBuffer = new_buffer(session, (Buffer){ .role = BITSTREAM });
    return 0;
}

static int nvEncRegisterResource(void *handle, NV_ENC_REGISTER_RESOURCE *params)
{
    Buffer fields = { .role = REGISTERED,
                      .written = true,
                      .address = (uintptr_t)params->resourceToRegister,
                      .format = params->bufferFormat,
                      .width = (int)params->width,
                      .pitch = (int)params->pitch,
                      .rows = (int)params->height };
    int row_size = sim_row_size(fields.format, fields.width);
    ENTER_NVENC();
    NEED_SESSION(handle);
    NEED_STRUCT(session->api, SIM_REGISTER_RESOURCE, params);

    if (!row_size || params->resourceType != NV_ENC_INPUT_RESOURCE_TYPE_CUDADEVICEPTR)
        return NV_ENC_ERR_UNSUPPORTED_PARAM;
    if (fields.pitch % 4 || fields.pitch < row_size ||
        !sim_memory_at(fields.address, sim_picture_size(&fields)) ||
        sim_memory_context(fields.address) != session->object.context)
        return VIOLATION(NV_ENC_ERR_RESOURCE_REGISTER_FAILED, "a bad pitch, size or context");
    params->registeredResource = new_buffer(session, fields);
    return 0;
}

static int nvEncMapInputResource(void *handle, NV_ENC_MAP_INPUT_RESOURCE *params)
{
    ENTER_NVENC();
    NEED_SESSION(handle);
    NEED_STRUCT(session->api, SIM_MAP_INPUT_RESOURCE, params);
    NEED_BUFFER(resource, params->registeredResource, REGISTERED);

    if (resource->partner)
        return VIOLATION(NV_ENC_ERR_INVALID_CALL, "mapped twice");
    resource->partner = new_buffer(session, *resource);
    resource->partner->role = MAPPING;
    resource->partner->partner = resource;
    params->mappedResource = resource->partner;
    params->mappedBufferFmt = resource->format;
    return 0;
}

static int destroy_buffer(void *handle, void *buffer_handle, int role, int injected)
{
    NEED_SESSION(handle);
    NEED_BUFFER(buffer, buffer_handle, role);
    for (int i = 0; i < session->pending_count; i++)
        if (session->pending[i] == buffer || session->pending[i]->source == buffer)
            return VIOLATION(NV_ENC_ERR_INVALID_CALL, "the encoder still holds the buffer");
    if (buffer->locked || (role == REGISTERED && buffer->partner))
        injected = VIOLATION(injected, "still locked or mapped");
    sim_delete(buffer);
    return injected;
}

int sim_set_locked(void *handle, void *buffer_handle, int role, bool locked)
{
    NEED_SESSION(handle);
    NEED_BUFFER(buffer, buffer_handle, role);
    if (buffer->locked == locked)
        return VIOLATION(NV_ENC_ERR_INVALID_CALL, "locks do not pair up");
    buffer->locked = locked;
    return 0;
}

#define DESTROYER(name, role)                                                                      \
    static int name(void *handle, void *buffer)                                                    \
    {                                                                                              \
        ENTER_RELEASING(NV_ENC_ERR_GENERIC);                                                       \
        return destroy_buffer(handle, buffer, role, injected);                                     \
    }

#define UNLOCKER(name, role)                                                                       \
    static int name(void *handle, void *buffer)                                                    \
    {                                                                                              \
        ENTER_RELEASING(NV_ENC_ERR_GENERIC);                                                       \
        int status = sim_set_locked(handle, buffer, role, false);                                  \
        return status ? status : injected;                                                         \
    }

DESTROYER(nvEncDestroyInputBuffer, INPUT)
DESTROYER(nvEncDestroyBitstreamBuffer, BITSTREAM)
DESTROYER(nvEncUnregisterResource, REGISTERED)
DESTROYER(nvEncUnmapInputResource, MAPPING)
UNLOCKER(nvEncUnlockInputBuffer, INPUT)
UNLOCKER(nvEncUnlockBitstream, BITSTREAM)

static int nvEncLockInputBuffer(void *handle, NV_ENC_LOCK_INPUT_BUFFER *params)
{
    Buffer *buffer = params->inputBuffer;
    int status;
    ENTER_NVENC();
    NEED_SESSION(handle);
    NEED_STRUCT(session->api, SIM_LOCK_INPUT_BUFFER, params);

    if (!(status = sim_set_locked(handle, buffer, INPUT, true))) {
        params->bufferDataPtr = sim_memory_at(buffer->address, 1);
        params->pitch = buffer->pitch;
        buffer->written = true;
    }
    return status;
}

void sim_provide_buffers(NV_ENCODE_API_FUNCTION_LIST *list)
{
    PROVIDE(nvEncCreateInputBuffer);
    PROVIDE(nvEncCreateBitstreamBuffer);
    PROVIDE(nvEncRegisterResource);
    PROVIDE(nvEncMapInputResource);
    PROVIDE(nvEncDestroyInputBuffer);
    PROVIDE(nvEncDestroyBitstreamBuffer);
    PROVIDE(nvEncUnregisterResource);
    PROVIDE(nvEncUnmapInputResource);
    PROVIDE(nvEncLockInputBuffer);
    PROVIDE(nvEncUnlockInputBuffer);
    PROVIDE(nvEncUnlockBitstream);
}
