/*
 * libnvidia-encode. H.264 is real and lossless; HEVC and AV1 get the same bytes, which nothing can
 * decode. B-frames delay the output but do not reorder it. The memory figures are made up.
 * Only fields whose offsets are the same from API 11.1 to 13.0 are touched.
 */
#include <ffnvcodec/nvEncodeAPI.h>

#include "tests/sim/sim.h"

#define BARE_SESSION (8 * HWS_MIB)
#define MIN_SIZE 48
#define MAX_SIZE 4096
#define MAX_PENDING 8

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

enum { INPUT = 1, REGISTERED = 2, BITSTREAM = 4 };

typedef struct Buffer {
    Object object;
    int role;
    bool held; /* locked, or mapped */

    CUdeviceptr address;
    NV_ENC_BUFFER_FORMAT format;
    int pitch, rows;

    struct Buffer *source; /* of a bitstream that is yet to be written */
    uint8_t *bytes;
    size_t size;
    uint64_t time, duration;
    int number; /* since the last IDR */
} Buffer;

typedef struct Session {
    Object object;
    int width, height, delay;
    uint32_t gop;
    int number, idr_count;
    CUstream *stream;
    Buffer *pending[MAX_PENDING];
    int pending_count;
} Session;

static void finish_session(Object *object)
{
    sim_ledger_add(object->context->gpu, (Usage){ .sessions = -1 });
}

static int nvEncOpenEncodeSessionEx(NV_ENC_OPEN_ENCODE_SESSION_EX_PARAMS *params, void **handle)
{
    Context *context;
    Session *session;
    ENTER_NVENC();

    if (!(context = sim_get(CONTEXT, params->device)))
        return VIOLATION(NV_ENC_ERR_INVALID_DEVICE, "a context that is not alive");
    if (sim_setting("HWSIM_NO_NVENC", 0))
        return NV_ENC_ERR_UNSUPPORTED_DEVICE;
    if (!sim_ledger_add(context->gpu, (Usage){ .sessions = 1 }))
        return (int)sim_setting("HWSIM_CAP_STATUS", NV_ENC_ERR_OUT_OF_MEMORY);
    session = sim_new(SESSION, sizeof(*session), context);
    session->object.finish = finish_session;
    if (sim_charge(session, BARE_SESSION)) {
        sim_delete(session);
        return NV_ENC_ERR_OUT_OF_MEMORY;
    }
    *handle = session;
    return 0;
}

static int nvEncDestroyEncoder(void *handle)
{
    ENTER_RELEASING(NV_ENC_ERR_GENERIC);
    NEED_SESSION(handle);
    sim_delete(session);
    return injected;
}

static int nvEncGetEncodeGUIDCount(void *handle, uint32_t *count)
{
    ENTER_NVENC();
    NEED_SESSION(handle);
    *count = (uint32_t)sim_setting("HWSIM_CODECS", 3);
    return 0;
}

static int nvEncGetEncodeGUIDs(void *handle, GUID *guids, uint32_t room, uint32_t *count)
{
    const GUID all[] = {
        NV_ENC_CODEC_H264_GUID,
        NV_ENC_CODEC_HEVC_GUID,
        { 0x0a352289, 0x0aa7, 0x4759, { 0x86, 0x2d, 0x5d, 0x15, 0xcd, 0x16, 0xd2, 0x54 } },
    };
    ENTER_NVENC();
    NEED_SESSION(handle);
    for (*count = 0; *count < HWS_MIN(room, HWS_MIN(sim_setting("HWSIM_CODECS", 3), 3)); ++*count)
        guids[*count] = all[*count];
    return 0;
}

static int nvEncGetEncodeCaps(void *handle, GUID codec, NV_ENC_CAPS_PARAM *query, int *value)
{
    const int values[] = {
        [NV_ENC_CAPS_NUM_MAX_BFRAMES] = 4,
        [NV_ENC_CAPS_SUPPORT_CABAC] = 1,
        [NV_ENC_CAPS_WIDTH_MAX] = MAX_SIZE,
        [NV_ENC_CAPS_HEIGHT_MAX] = MAX_SIZE,
        [NV_ENC_CAPS_SUPPORT_DYN_BITRATE_CHANGE] = 1,
        [NV_ENC_CAPS_SUPPORT_LOSSLESS_ENCODE] = 1,
        [NV_ENC_CAPS_SUPPORT_LOOKAHEAD] = 1,
        [NV_ENC_CAPS_SUPPORT_10BIT_ENCODE] = codec.Data1 != NV_ENC_CODEC_H264_GUID.Data1,
        [NV_ENC_CAPS_WIDTH_MIN] = MIN_SIZE,
        [NV_ENC_CAPS_HEIGHT_MIN] = MIN_SIZE,
    };
    ENTER_NVENC();
    NEED_SESSION(handle);
    *value = (int)query->capsToQuery < HWS_COUNT(values) ? values[query->capsToQuery] : 0;
    return 0;
}

static int nvEncGetEncodePresetConfigEx(void *handle, GUID codec, GUID preset,
                                        NV_ENC_TUNING_INFO tuning, NV_ENC_PRESET_CONFIG *config)
{
    ENTER_NVENC();
    NEED_SESSION(handle);
    config->presetCfg.gopLength = 250;
    config->presetCfg.frameIntervalP = tuning == NV_ENC_TUNING_INFO_HIGH_QUALITY ? 4 : 1;
    return 0;
}

static int nvEncInitializeEncoder(void *handle, NV_ENC_INITIALIZE_PARAMS *params)
{
    ENTER_NVENC();
    NEED_SESSION(handle);

    if (HWS_MIN(params->encodeWidth, params->encodeHeight) < MIN_SIZE ||
        HWS_MAX(params->encodeWidth, params->encodeHeight) > MAX_SIZE ||
        params->encodeConfig->frameIntervalP > MAX_PENDING)
        return NV_ENC_ERR_INVALID_PARAM;
    if (sim_charge(session, BARE_SESSION + 6 * (int64_t)params->encodeWidth * params->encodeHeight))
        return NV_ENC_ERR_OUT_OF_MEMORY;
    session->width = (int)params->encodeWidth;
    session->height = (int)params->encodeHeight;
    session->gop = params->encodeConfig->gopLength;
    session->delay = params->encodeConfig->frameIntervalP;
    sim_log("encoder: %dx%d b_frames=%d bitrate=%u", session->width, session->height,
            session->delay - 1, params->encodeConfig->rcParams.averageBitRate);
    return 0;
}

static int nvEncReconfigureEncoder(void *handle, NV_ENC_RECONFIGURE_PARAMS *params)
{
    const NV_ENC_CONFIG *config = params->reInitEncodeParams.encodeConfig;
    ENTER_NVENC();
    NEED_SESSION(handle);

    if (config) {
        sim_log("reconfigure: bitrate=%u", config->rcParams.averageBitRate);
        session->number = 0;
    }
    return 0;
}

static int nvEncSetIOCudaStreams(void *handle, CUstream *input, CUstream *output)
{
    ENTER_NVENC();
    NEED_SESSION(handle);
    session->stream = input;
    return 0;
}

static int nvEncGetSequenceParams(void *handle, NV_ENC_SEQUENCE_PARAM_PAYLOAD *payload)
{
    ENTER_NVENC();
    NEED_SESSION(handle);
    *payload->outSPSPPSPayloadSize =
        (uint32_t)sim_h264_headers(payload->spsppsBuffer, session->width, session->height);
    return 0;
}

static int sample_size(NV_ENC_BUFFER_FORMAT format)
{
    if (format == NV_ENC_BUFFER_FORMAT_NV12 || format == NV_ENC_BUFFER_FORMAT_YV12 ||
        format == NV_ENC_BUFFER_FORMAT_IYUV)
        return 1;
    return format == NV_ENC_BUFFER_FORMAT_YUV420_10BIT ? 2 : 0;
}

static size_t picture_size(const Buffer *buffer)
{
    return (size_t)buffer->pitch * (buffer->rows + (buffer->rows + 1) / 2);
}

static void finish_buffer(Object *object)
{
    free(((Buffer *)object)->bytes);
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
    Buffer fields = { .role = INPUT, .format = params->bufferFmt, .rows = (int)params->height },
           *buffer;
    ENTER_NVENC();
    NEED_SESSION(handle);

    if (!(fields.pitch = (int)ALIGN(params->width * sample_size(fields.format), 256)))
        return NV_ENC_ERR_UNSUPPORTED_PARAM;
    buffer = new_buffer(session, fields);
    if (!sim_memory_new(buffer, picture_size(buffer), &buffer->address)) {
        sim_delete(buffer);
        return NV_ENC_ERR_OUT_OF_MEMORY;
    }
    params->inputBuffer = buffer;
    return 0;
}

static int nvEncCreateBitstreamBuffer(void *handle, NV_ENC_CREATE_BITSTREAM_BUFFER *params)
{
    ENTER_NVENC();
    NEED_SESSION(handle);
    params->bitstreamBuffer = new_buffer(session, (Buffer){ .role = BITSTREAM });
    return 0;
}

static int nvEncRegisterResource(void *handle, NV_ENC_REGISTER_RESOURCE *params)
{
    Buffer fields = { .role = REGISTERED,
                      .address = (uintptr_t)params->resourceToRegister,
                      .format = params->bufferFormat,
                      .pitch = (int)params->pitch,
                      .rows = (int)params->height };
    ENTER_NVENC();
    NEED_SESSION(handle);

    if (!sample_size(fields.format))
        return NV_ENC_ERR_UNSUPPORTED_PARAM;
    if (params->pitch % 4 || params->pitch < params->width * sample_size(fields.format) ||
        !sim_memory_at(fields.address, picture_size(&fields)) ||
        sim_memory_context(fields.address) != session->object.context)
        return VIOLATION(NV_ENC_ERR_RESOURCE_REGISTER_FAILED, "a bad pitch, size or context");
    params->registeredResource = new_buffer(session, fields);
    return 0;
}

static int destroy_buffer(void *handle, void *buffer_handle, int role, int injected)
{
    NEED_SESSION(handle);
    NEED_BUFFER(buffer, buffer_handle, role);
    sim_delete(buffer);
    return injected;
}

static int set_held(void *handle, void *buffer_handle, int role, bool held)
{
    NEED_SESSION(handle);
    NEED_BUFFER(buffer, buffer_handle, role);
    if (buffer->held == held)
        return VIOLATION(NV_ENC_ERR_INVALID_CALL, "locks or maps do not pair up");
    buffer->held = held;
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
        int status = set_held(handle, buffer, role, false);                                        \
        return status ? status : injected;                                                         \
    }

DESTROYER(nvEncDestroyInputBuffer, INPUT)
DESTROYER(nvEncDestroyBitstreamBuffer, BITSTREAM)
DESTROYER(nvEncUnregisterResource, REGISTERED)
UNLOCKER(nvEncUnlockInputBuffer, INPUT)
UNLOCKER(nvEncUnlockBitstream, BITSTREAM)
UNLOCKER(nvEncUnmapInputResource, REGISTERED)

static int nvEncLockInputBuffer(void *handle, NV_ENC_LOCK_INPUT_BUFFER *params)
{
    const Buffer *buffer = params->inputBuffer;
    int status;
    ENTER_NVENC();

    if (!(status = set_held(handle, params->inputBuffer, INPUT, true))) {
        params->bufferDataPtr = sim_memory_at(buffer->address, 1);
        params->pitch = buffer->pitch;
    }
    return status;
}

static int nvEncMapInputResource(void *handle, NV_ENC_MAP_INPUT_RESOURCE *params)
{
    int status;
    ENTER_NVENC();

    if (!(status = set_held(handle, params->registeredResource, REGISTERED, true))) {
        params->mappedResource = params->registeredResource;
        params->mappedBufferFmt = ((const Buffer *)params->registeredResource)->format;
    }
    return status;
}

static int write_bitstream(Session *session, Buffer *output)
{
    NEED_BUFFER(input, output->source, INPUT | REGISTERED);
    int size = sample_size(input->format), pitch = input->pitch;
    const uint8_t *luma = sim_memory_at(input->address, picture_size(input)), *chroma;
    Picture picture;

    if (!luma || input->held != (input->role == REGISTERED))
        return VIOLATION(NV_ENC_ERR_RESOURCE_NOT_MAPPED, "the input is gone, locked or not mapped");
    luma += size - 1;
    chroma = luma + (size_t)pitch * input->rows;
    picture = (Picture){ session->width,
                         session->height,
                         { luma, chroma, chroma + size },
                         { pitch, pitch, pitch },
                         { size, 2 * size, 2 * size } };
    if (input->format == NV_ENC_BUFFER_FORMAT_YV12 || input->format == NV_ENC_BUFFER_FORMAT_IYUV) {
        int first = input->format == NV_ENC_BUFFER_FORMAT_YV12 ? 2 : 1;
        picture.planes[first] = chroma;
        picture.planes[3 - first] = chroma + (size_t)pitch / 2 * ((input->rows + 1) / 2);
        picture.pitches[1] = picture.pitches[2] = pitch / 2;
        picture.steps[1] = picture.steps[2] = 1;
    }
    free(output->bytes);
    output->bytes = malloc(sim_h264_bound(session->width, session->height));
    output->size =
        output->number ? 0 : sim_h264_headers(output->bytes, session->width, session->height);
    session->idr_count += !output->number;
    output->size += sim_h264_picture(output->bytes + output->size, &picture, output->number,
                                     session->idr_count);
    output->source = NULL;
    return 0;
}

/* Reads the inputs as late as it may, and after the work on the session's stream alone. */
static int encode_pending(Session *session)
{
    int status = 0;

    if (session->pending_count && sim_stream_finish(session->stream ? *session->stream : NULL))
        status = NV_ENC_ERR_GENERIC;
    for (int i = 0; i < session->pending_count && !status; i++)
        status = write_bitstream(session, session->pending[i]);
    session->pending_count = 0;
    return status;
}

static int nvEncEncodePicture(void *handle, NV_ENC_PIC_PARAMS *params)
{
    ENTER_NVENC();
    NEED_SESSION(handle);
    if (params->encodePicFlags & NV_ENC_PIC_FLAG_EOS)
        return encode_pending(session);

    NEED_BUFFER(output, params->outputBitstream, BITSTREAM);
    if (!session->width || output->source || output->held)
        return VIOLATION(NV_ENC_ERR_INVALID_CALL, "not initialized, or the output is in use");
    if (params->encodePicFlags & NV_ENC_PIC_FLAG_FORCEIDR ||
        (uint32_t)session->number >= session->gop)
        session->number = 0;
    output->source = params->inputBuffer;
    output->time = params->inputTimeStamp;
    output->duration = params->inputDuration;
    output->number = session->number++;
    session->pending[session->pending_count++] = output;
    if (output->number && session->pending_count < session->delay)
        return NV_ENC_ERR_NEED_MORE_INPUT;
    return encode_pending(session);
}

static int nvEncLockBitstream(void *handle, NV_ENC_LOCK_BITSTREAM *params)
{
    ENTER_NVENC();
    NEED_SESSION(handle);
    NEED_BUFFER(output, params->outputBitstream, BITSTREAM);

    if (output->source || !output->bytes)
        return VIOLATION(NV_ENC_ERR_INVALID_CALL, "nothing has been encoded into it");
    params->bitstreamBufferPtr = output->bytes;
    params->bitstreamSizeInBytes = (uint32_t)output->size;
    params->outputTimeStamp = output->time;
    params->outputDuration = output->duration;
    params->pictureType = output->number ? NV_ENC_PIC_TYPE_P : NV_ENC_PIC_TYPE_IDR;
    params->frameAvgQP = 1;
    return set_held(handle, output, BITSTREAM, true);
}

static const char *nvEncGetLastErrorString(void *handle)
{
    return "simulated";
}

EXPORT NVENCSTATUS NvEncodeAPIGetMaxSupportedVersion(uint32_t *version)
{
    int64_t setting = sim_setting("HWSIM_NVENC_API", 130);
    ENTER_NVENC();
    *version = (uint32_t)(setting / 10 << 4 | setting % 10);
    return 0;
}

EXPORT NVENCSTATUS NvEncodeAPICreateInstance(NV_ENCODE_API_FUNCTION_LIST *list)
{
    ENTER_NVENC();
#define PROVIDE(name) list->name = (void *)(name)
    PROVIDE(nvEncOpenEncodeSessionEx);
    PROVIDE(nvEncDestroyEncoder);
    PROVIDE(nvEncGetEncodeGUIDCount);
    PROVIDE(nvEncGetEncodeGUIDs);
    PROVIDE(nvEncGetEncodeCaps);
    PROVIDE(nvEncGetEncodePresetConfigEx);
    PROVIDE(nvEncInitializeEncoder);
    PROVIDE(nvEncReconfigureEncoder);
    PROVIDE(nvEncSetIOCudaStreams);
    PROVIDE(nvEncGetSequenceParams);
    PROVIDE(nvEncCreateInputBuffer);
    PROVIDE(nvEncCreateBitstreamBuffer);
    PROVIDE(nvEncRegisterResource);
    PROVIDE(nvEncDestroyInputBuffer);
    PROVIDE(nvEncDestroyBitstreamBuffer);
    PROVIDE(nvEncUnregisterResource);
    PROVIDE(nvEncLockInputBuffer);
    PROVIDE(nvEncMapInputResource);
    PROVIDE(nvEncLockBitstream);
    PROVIDE(nvEncUnlockInputBuffer);
    PROVIDE(nvEncUnmapInputResource);
    PROVIDE(nvEncUnlockBitstream);
    PROVIDE(nvEncEncodePicture);
    PROVIDE(nvEncGetLastErrorString);
    return 0;
}
