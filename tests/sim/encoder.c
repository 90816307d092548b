/* libnvidia-encode: sessions and their configuration. */
#include "tests/sim/encoder.h"

#define BARE_SESSION (8 * HWS_MIB)
#define MIN_SIZE 48
#define MAX_SIZE 4096
#define MAX_DELAY 8
#define MAX_LOOKAHEAD 32

/* The header that this is built with may be too old to name it. */
#define CAPS_SUPPORT_YUV422_ENCODE 59

static const GUID *codec_guid(int codec)
{
    static const GUID av1 = {
        0x0a352289, 0x0aa7, 0x4759, { 0x86, 0x2d, 0x5d, 0x15, 0xcd, 0x16, 0xd2, 0x54 }
    };
    return codec == H264 ? &NV_ENC_CODEC_H264_GUID : codec == HEVC ? &NV_ENC_CODEC_HEVC_GUID : &av1;
}

static uint32_t codec_count(void)
{
    return (uint32_t)HWS_MIN(sim_setting("HWSIM_CODECS", CODEC_COUNT), CODEC_COUNT);
}

static int find_codec(const GUID *guid)
{
    for (int codec = 0; codec < (int)codec_count(); codec++)
        if (!memcmp(guid, codec_guid(codec), sizeof(*guid)))
            return codec;
    return -1;
}

static void finish_session(Object *object)
{
    sim_ledger_add(object->context->gpu, (Usage){ .sessions = -1 });
}

static int nvEncOpenEncodeSessionEx(NV_ENC_OPEN_ENCODE_SESSION_EX_PARAMS *params, void **handle)
{
    const SimApi *api = sim_api(params->apiVersion);
    Context *context;
    Session *session;
    ENTER_NVENC();

    if (!api)
        return NV_ENC_ERR_INVALID_VERSION;
    NEED_STRUCT(api, SIM_OPEN_ENCODE_SESSION_EX_PARAMS, params);
    if (params->deviceType != NV_ENC_DEVICE_TYPE_CUDA ||
        !(context = sim_get(CONTEXT, params->device)))
        return VIOLATION(NV_ENC_ERR_INVALID_DEVICE, "a context that is not alive");
    if (sim_setting("HWSIM_NO_NVENC", 0))
        return NV_ENC_ERR_UNSUPPORTED_DEVICE;
    if (!sim_ledger_add(context->gpu, (Usage){ .sessions = 1 }))
        return (int)sim_setting("HWSIM_CAP_STATUS", NV_ENC_ERR_OUT_OF_MEMORY);
    session = sim_new(SESSION, sizeof(*session), context);
    session->object.finish = finish_session;
    session->api = api;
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
    if (session->pending_count || session->object.first_child)
        injected = VIOLATION(injected, "not flushed, or buffers are left");
    sim_delete(session);
    return injected;
}

static int nvEncGetEncodeGUIDCount(void *handle, uint32_t *count)
{
    ENTER_NVENC();
    NEED_SESSION(handle);
    *count = codec_count();
    return 0;
}

static int nvEncGetEncodeGUIDs(void *handle, GUID *guids, uint32_t room, uint32_t *count)
{
    ENTER_NVENC();
    NEED_SESSION(handle);
    for (*count = 0; *count < HWS_MIN(room, codec_count()); ++*count)
        guids[*count] = *codec_guid((int)*count);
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
        [NV_ENC_CAPS_SUPPORT_10BIT_ENCODE] = find_codec(&codec) != H264,
        [NV_ENC_CAPS_SUPPORT_YUV444_ENCODE] = find_codec(&codec) == HEVC,
        [CAPS_SUPPORT_YUV422_ENCODE] = find_codec(&codec) == HEVC,
        [NV_ENC_CAPS_WIDTH_MIN] = MIN_SIZE,
        [NV_ENC_CAPS_HEIGHT_MIN] = MIN_SIZE,
    };
    ENTER_NVENC();
    NEED_SESSION(handle);
    NEED_STRUCT(session->api, SIM_CAPS_PARAM, query);
    *value = (unsigned)query->capsToQuery < HWS_COUNT(values) ? values[query->capsToQuery] : 0;
    return 0;
}

static int nvEncGetEncodePresetConfigEx(void *handle, GUID codec, GUID preset,
                                        NV_ENC_TUNING_INFO tuning, NV_ENC_PRESET_CONFIG *params)
{
    NV_ENC_CONFIG *config = &params->presetCfg;
    ENTER_NVENC();
    NEED_SESSION(handle);
    NEED_STRUCT(session->api, SIM_PRESET_CONFIG, params);
    NEED_STRUCT(session->api, SIM_CONFIG, config);

    config->gopLength = 250;
    config->frameIntervalP = tuning == NV_ENC_TUNING_INFO_HIGH_QUALITY ? 4 : 1;
    /* Unused without a flag, but part of the checksum: the arguments and the answer must arrive. */
    config->rcParams.temporallayerIdxMask = (codec.Data1 ^ preset.Data1) + tuning;
    return 0;
}

/* Take what nvEncInitializeEncoder() and nvEncReconfigureEncoder() have in common. */
static int configure(Session *session, const NV_ENC_INITIALIZE_PARAMS *params)
{
    const unsigned *sizes = session->api->sizes;
    size_t after = offsetof(NV_ENC_INITIALIZE_PARAMS, maxEncodeWidth);
    NV_ENC_CONFIG *config = params->encodeConfig;

    NEED_STRUCT(session->api, SIM_INITIALIZE_PARAMS, params);
    if (params->privData || params->enableEncodeAsync)
        return VIOLATION(NV_ENC_ERR_INVALID_PARAM, "private data, or events");
    if (config) {
        NEED_STRUCT(session->api, SIM_CONFIG, config);
        if (config->frameIntervalP > MAX_DELAY)
            return NV_ENC_ERR_INVALID_PARAM;
        /* The caller's structure is not const, so a driver may complete it. */
        if (config->mvPrecision == NV_ENC_MV_PRECISION_DEFAULT)
            config->mvPrecision = NV_ENC_MV_PRECISION_QUARTER_PEL;
        session->checksum = sim_hash(session->checksum, config, sizes[SIM_CONFIG]);
    }
    session->checksum =
        sim_hash(session->checksum, params, offsetof(NV_ENC_INITIALIZE_PARAMS, encodeConfig));
    session->checksum = sim_hash(session->checksum, (const uint8_t *)params + after,
                                 sizes[SIM_INITIALIZE_PARAMS] - after);
    return 0;
}

static int nvEncInitializeEncoder(void *handle, NV_ENC_INITIALIZE_PARAMS *params)
{
    const NV_ENC_CONFIG *config = params->encodeConfig;
    int codec = find_codec(&params->encodeGUID), status;
    ENTER_NVENC();
    NEED_SESSION(handle);

    if (session->width)
        return VIOLATION(NV_ENC_ERR_INVALID_CALL, "initialized twice");
    if (codec < 0 || !session->api->payloads[codec])
        return NV_ENC_ERR_UNSUPPORTED_PARAM;
    if (!config || HWS_MIN(params->encodeWidth, params->encodeHeight) < MIN_SIZE ||
        HWS_MAX(params->encodeWidth, params->encodeHeight) > MAX_SIZE)
        return NV_ENC_ERR_INVALID_PARAM;
    if ((status = configure(session, params)))
        return status;
    if (sim_charge(session, BARE_SESSION + 6 * (int64_t)params->encodeWidth * params->encodeHeight))
        return NV_ENC_ERR_OUT_OF_MEMORY;
    session->codec = codec;
    session->width = (int)params->encodeWidth;
    session->height = (int)params->encodeHeight;
    session->gop = config->gopLength;
    session->delay = config->frameIntervalP;
    if (config->rcParams.enableLookahead)
        session->lookahead = HWS_MIN(config->rcParams.lookaheadDepth, MAX_LOOKAHEAD);
    sim_log("encoder: %dx%d b_frames=%d bitrate=%u lookahead=%d api=%d", session->width,
            session->height, session->delay - 1, config->rcParams.averageBitRate,
            session->lookahead, session->api->number);
    return 0;
}

static int nvEncReconfigureEncoder(void *handle, NV_ENC_RECONFIGURE_PARAMS *params)
{
    const NV_ENC_INITIALIZE_PARAMS *init = &params->reInitEncodeParams;
    uint32_t flags;
    int status;
    ENTER_NVENC();
    NEED_SESSION(handle);
    NEED_STRUCT(session->api, SIM_RECONFIGURE_PARAMS, params);

    if (!session->width)
        return VIOLATION(NV_ENC_ERR_ENCODER_NOT_INITIALIZED, "not initialized");
    if ((status = configure(session, init)))
        return status;
    if (init->encodeConfig)
        sim_log("reconfigure: bitrate=%u", init->encodeConfig->rcParams.averageBitRate);
    /* resetEncoder and forceIDR follow a structure whose size varies. */
    memcpy(&flags, (const uint8_t *)init + session->api->sizes[SIM_INITIALIZE_PARAMS], 4);
    if (flags & 3)
        session->number = 0;
    return 0;
}

static int nvEncSetIOCudaStreams(void *handle, CUstream *input, CUstream *output)
{
    ENTER_NVENC();
    NEED_SESSION(handle);
    if (!sim_readable(input, sizeof(void *)) || !sim_readable(output, sizeof(void *)))
        return VIOLATION(NV_ENC_ERR_INVALID_PTR, "not pointers to streams");
    session->stream = input;
    return 0;
}

static int nvEncGetSequenceParams(void *handle, NV_ENC_SEQUENCE_PARAM_PAYLOAD *payload)
{
    uint8_t headers[256];
    size_t size;
    ENTER_NVENC();
    NEED_SESSION(handle);
    NEED_STRUCT(session->api, SIM_SEQUENCE_PARAM_PAYLOAD, payload);

    if (!session->width)
        return VIOLATION(NV_ENC_ERR_ENCODER_NOT_INITIALIZED, "not initialized");
    if (!sim_readable(payload->spsppsBuffer, payload->inBufferSize) ||
        !sim_readable(payload->outSPSPPSPayloadSize, sizeof(uint32_t)))
        return VIOLATION(NV_ENC_ERR_INVALID_PTR, "a pointer that leads nowhere");
    if ((size = sim_h264_headers(headers, session->width, session->height)) > payload->inBufferSize)
        return NV_ENC_ERR_NOT_ENOUGH_BUFFER;
    memcpy(payload->spsppsBuffer, headers, size);
    *payload->outSPSPPSPayloadSize = (uint32_t)size;
    return 0;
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
    if (!sim_api(list->version) || (list->version & 0xf0ffff00) != 0x70020000)
        return NV_ENC_ERR_INVALID_VERSION;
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
    PROVIDE(nvEncGetLastErrorString);
    sim_provide_buffers(list);
    sim_provide_pictures(list);
    return 0;
}
