/* From a picture to its packet. */
#include "server/daemon/nvenc_session.h"

static int unlock(HwsSession *session)
{
    HwsBuffer *buffer = session->locked;

    session->locked = NULL;
    return buffer->role == HWS_ROLE_INPUT
               ? session->driver.nvEncUnlockInputBuffer(session->handle, buffer->handle)
               : session->driver.nvEncUnlockBitstream(session->handle, buffer->handle);
}

static int refuse_second_lock(HwsSessionCall *call)
{
    return hws_session_refuse(call, "locking two buffers of one session at once");
}

static int refuse_locked_size(HwsSessionCall *call)
{
    unlock(call->session);
    return hws_session_refuse(call, "a host frame or a packet of more than 252 MiB");
}

/* The job writes its picture into the shared memory, and it is copied when the job unlocks. */
int hws_encode_lock_input(HwsSessionCall *call)
{
    HwsSession *session = call->session;
    NV_ENC_LOCK_INPUT_BUFFER *params = call->params;
    HwsBuffer *input = hws_buffer_find(session, (uintptr_t)params->inputBuffer, HWS_ROLE_INPUT);
    HwsShape shape;
    size_t size;
    int status;

    if (!input)
        return hws_buffer_unknown(call);
    if (session->locked)
        return refuse_second_lock(call);
    if (input->users)
        return hws_session_fail(call, NV_ENC_ERR_LOCK_BUSY, "its packet has not been read yet");
    params->inputBuffer = input->handle;
    if ((status = session->driver.nvEncLockInputBuffer(session->handle, params)))
        return status;
    session->locked = input;
    session->locked_data = params->bufferDataPtr;

    shape = input->shape;
    shape.pitch = params->pitch;
    if (!(size = hws_shape_size(&shape)) || size > HWS_NVENC_DATA_MAX)
        return refuse_locked_size(call);
    /* The encoder may read the padding of rows, where a new buffer can hold another job's bytes. */
    if (shape.pitch != input->shape.pitch)
        memset(session->locked_data, 0, size);
    input->shape = shape;
    return 0;
}

static int unlock_buffer(HwsSessionCall *call, HwsRole role)
{
    HwsSession *session = call->session;
    HwsBuffer *buffer = hws_buffer_find(session, call->request->buffer, role);

    if (!buffer)
        return hws_buffer_unknown(call);
    if (buffer != session->locked)
        return hws_session_fail(call, NV_ENC_ERR_INVALID_CALL, "the buffer is not locked");
    if (role == HWS_ROLE_INPUT)
        hws_shape_copy(&buffer->shape, session->locked_data, call->data);
    return unlock(session);
}

int hws_encode_unlock_input(HwsSessionCall *call)
{
    return unlock_buffer(call, HWS_ROLE_INPUT);
}

int hws_encode_unlock_bitstream(HwsSessionCall *call)
{
    return unlock_buffer(call, HWS_ROLE_BITSTREAM);
}

/* End the stream with a structure of the server's own, so that no other field can matter. */
static int flush(HwsSession *session)
{
    const HwsLayout *layout = &hws_layouts[HWS_PIC_PARAMS];
    union {
        NV_ENC_PIC_PARAMS params;
        uint8_t any_version[HWS_STRUCT_MAX];
    } end = { .any_version = { 0 } };
    int status;

    end.params.version = hws_version_word(session->api, layout->revisions[session->api]);
    end.params.encodePicFlags = NV_ENC_PIC_FLAG_EOS;
    if (!(status = session->driver.nvEncEncodePicture(session->handle, &end.params)))
        session->accepted = session->submitted;
    session->needs_flush = false;
    for (int i = 0; i < HWS_SESSION_BUFFERS; i++)
        if (session->buffers[i].role == HWS_ROLE_BITSTREAM)
            hws_buffer_set_source(&session->buffers[i], NULL);
    return status;
}

void hws_encode_stop(HwsSession *session)
{
    if (session->locked)
        unlock(session);
    if (session->needs_flush)
        flush(session);
}

/* Whichever of these figures the driver goes by, it must stay within the input. */
static bool fits(const HwsSession *session, const NV_ENC_PIC_PARAMS *params, const HwsShape *shape)
{
    return params->bufferFmt == shape->format && params->inputPitch <= shape->pitch &&
           HWS_MAX(session->width, params->inputWidth) <= shape->width &&
           HWS_MAX(session->height, params->inputHeight) <= shape->height;
}

static int check_picture(HwsSessionCall *call, const HwsBuffer *input, const HwsBuffer *output)
{
    const HwsSession *session = call->session;

    if (!input || !output)
        return hws_buffer_unknown(call);
    if (output->source || output == session->locked || input == session->locked)
        return hws_session_fail(call, NV_ENC_ERR_INVALID_CALL, "a buffer is still in use");
    if (!input->shape.pitch)
        return hws_session_refuse(call, "encoding a buffer that was never written");
    if (fits(session, call->params, &input->shape))
        return 0;
    /* FFmpeg sends one when a stream shrinks. It is an invalid call, but a driver may take it. */
    hws_session_refuse(call, "a picture that is larger than its buffer, or has another format");
    return NV_ENC_ERR_INVALID_PARAM;
}

int hws_encode_picture(HwsSessionCall *call)
{
    HwsSession *session = call->session;
    NV_ENC_PIC_PARAMS *params = call->params;
    HwsBuffer *input =
        hws_buffer_find(session, (uintptr_t)params->inputBuffer, HWS_ROLE_INPUT | HWS_ROLE_MAPPING);
    HwsBuffer *output =
        hws_buffer_find(session, (uintptr_t)params->outputBitstream, HWS_ROLE_BITSTREAM);
    int status;

    if (!session->codec)
        return hws_session_fail(call, NV_ENC_ERR_ENCODER_NOT_INITIALIZED, "not initialized");
    if (params->encodePicFlags & NV_ENC_PIC_FLAG_EOS)
        return flush(session);
    if ((status = check_picture(call, input, output)))
        return status;
    /* By default the encoder follows the NULL stream, which here has none of the job's work. */
    if (!session->has_streams && (status = hws_session_set_streams(call)))
        return status;

    params->inputBuffer = input->handle;
    params->outputBitstream = output->handle;
    session->needs_flush = true;
    output->picture = 0;
    if (hws_nvenc_failed(status = session->driver.nvEncEncodePicture(session->handle, params)))
        return status;
    hws_buffer_set_source(output, input);
    output->picture = ++session->submitted;
    if (!status)
        session->accepted = session->submitted;
    return status;
}

/* This waits for the engine, holding nothing but its own session and channel. */
int hws_encode_lock_bitstream(HwsSessionCall *call)
{
    HwsSession *session = call->session;
    NV_ENC_LOCK_BITSTREAM *params = call->params;
    HwsBuffer *output =
        hws_buffer_find(session, (uintptr_t)params->outputBitstream, HWS_ROLE_BITSTREAM);
    int status;

    if (!output)
        return hws_buffer_unknown(call);
    if (session->locked)
        return refuse_second_lock(call);
    /* The driver might wait for ever, or hand out what the buffer held for another job. */
    if (!output->picture || output->picture > session->accepted)
        return hws_session_fail(call, NV_ENC_ERR_INVALID_CALL, "it has no packet yet");
    params->outputBitstream = output->handle;
    if ((status = session->driver.nvEncLockBitstream(session->handle, params)))
        return status;
    session->locked = output;
    hws_buffer_set_source(output, NULL);
    if (params->bitstreamSizeInBytes > HWS_NVENC_DATA_MAX)
        return refuse_locked_size(call);
    memcpy(call->data, params->bitstreamBufferPtr, params->bitstreamSizeInBytes);
    return 0;
}
