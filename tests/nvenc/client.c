#include "tests/nvenc/client.h"

static void note(Client *client, const void *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        client->digest = client->digest * 31 + ((const uint8_t *)data)[i];
}

Client client_default(const Device *device, const SimApi *api)
{
    return (Client){ device, api,           H264,          64, 48, NV_ENC_BUFFER_FORMAT_NV12, 64,
                     72,     .b_frames = 2, .lookahead = 3 };
}

Params client_params(const Client *client, SimStruct type)
{
    Params params;

    memset(&params, 0xee, sizeof(params));
    memset(&params, 0, client->api->sizes[type]);
    params.version = client->api->words[type];
    return params;
}

int client_open(Client *client)
{
    Params params = client_params(client, SIM_OPEN_ENCODE_SESSION_EX_PARAMS);
    int status;

    params.open.apiVersion = params.version & 0x0f0000ff;
    params.open.deviceType = NV_ENC_DEVICE_TYPE_CUDA;
    params.open.device = client->device->context;
    client->nvenc.version = params.open.apiVersion | 0x70020000;
    status = client->device->driver.NvEncodeAPICreateInstance(&client->nvenc);
    if (status)
        return status;
    return client->nvenc.nvEncOpenEncodeSessionEx(&params.open, &client->session);
}

static GUID choose_codec(Client *client)
{
    Params params = client_params(client, SIM_CAPS_PARAM);
    uint32_t count = 0;
    GUID guids[3];
    int value = 0;

    OK(client->nvenc.nvEncGetEncodeGUIDCount(client->session, &count));
    EQUAL(count, 3);
    OK(client->nvenc.nvEncGetEncodeGUIDs(client->session, guids, client->codec + 1, &count));
    EQUAL(count, client->codec + 1);
    params.caps.capsToQuery = NV_ENC_CAPS_SUPPORT_10BIT_ENCODE;
    OK(client->nvenc.nvEncGetEncodeCaps(client->session, guids[client->codec], &params.caps,
                                        &value));
    EQUAL(value, client->codec != H264);
    return guids[client->codec];
}

static void initialize(Client *client)
{
    NV_ENC_INITIALIZE_PARAMS *params = &client->initialize.initialize;
    NV_ENC_CONFIG *config = &client->config.config;
    Params preset = client_params(client, SIM_PRESET_CONFIG);

    client->initialize = client_params(client, SIM_INITIALIZE_PARAMS);
    params->encodeGUID = choose_codec(client);
    params->encodeWidth = client->width;
    params->encodeHeight = client->height;
    params->encodeConfig = config;
    preset.preset.presetCfg.version = client->api->words[SIM_CONFIG];
    OK(client->nvenc.nvEncGetEncodePresetConfigEx(client->session, params->encodeGUID,
                                                  NV_ENC_PRESET_P3_GUID,
                                                  NV_ENC_TUNING_INFO_LOW_LATENCY, &preset.preset));
    *config = preset.preset.presetCfg;
    config->frameIntervalP = client->b_frames + 1;
    config->rcParams.enableLookahead = client->lookahead > 0;
    config->rcParams.lookaheadDepth = client->lookahead;
    OK(client->nvenc.nvEncInitializeEncoder(client->session, params));
    CHECK(params->encodeConfig == config);
    note(client, config, sizeof(*config));
}

static void read_headers(Client *client)
{
    Params params = client_params(client, SIM_SEQUENCE_PARAM_PAYLOAD);
    uint8_t headers[64];
    uint32_t size = 0;

    params.sequence.spsppsBuffer = headers;
    params.sequence.inBufferSize = sizeof(headers);
    params.sequence.outSPSPPSPayloadSize = &size;
    OK(client->nvenc.nvEncGetSequenceParams(client->session, &params.sequence));
    CHECK(size > 10 && params.sequence.spsppsBuffer == headers);
    note(client, headers, size);
}

static void make_surface(Client *client, Surface *surface)
{
    Params params = client_params(client, SIM_CREATE_BITSTREAM_BUFFER);

    OK(client->nvenc.nvEncCreateBitstreamBuffer(client->session, &params.create_bitstream));
    surface->output = params.create_bitstream.bitstreamBuffer;
    if (!client->on_gpu) {
        params = client_params(client, SIM_CREATE_INPUT_BUFFER);
        params.create_input.width = client->width;
        params.create_input.height = client->height;
        params.create_input.bufferFmt = client->format;
        OK(client->nvenc.nvEncCreateInputBuffer(client->session, &params.create_input));
        surface->input = params.create_input.inputBuffer;
        return;
    }
    OK(client->device->driver.cuMemAlloc(&surface->address, (size_t)CLIENT_PITCH * client->rows));
    params = client_params(client, SIM_REGISTER_RESOURCE);
    params.resource.resourceType = NV_ENC_INPUT_RESOURCE_TYPE_CUDADEVICEPTR;
    params.resource.resourceToRegister = (void *)(uintptr_t)surface->address;
    params.resource.width = client->width;
    params.resource.height = client->height;
    params.resource.pitch = CLIENT_PITCH;
    params.resource.bufferFormat = client->format;
    OK(client->nvenc.nvEncRegisterResource(client->session, &params.resource));
    surface->resource = params.resource.registeredResource;
}

/* It names no stream, so that a server must see to that itself. */
void client_start(Client *client)
{
    OK(client->device->driver.cuCtxPushCurrent(client->device->context));
    OK(client_open(client));
    initialize(client);
    read_headers(client);
    for (int i = 0; i < CLIENT_SURFACES; i++)
        make_surface(client, &client->surfaces[i]);
}

static uint32_t fill_on_host(Client *client, const Surface *surface)
{
    Params params = client_params(client, SIM_LOCK_INPUT_BUFFER);
    uint32_t state = client->sent;
    uint8_t *data;

    params.lock_input.inputBuffer = surface->input;
    OK(client->nvenc.nvEncLockInputBuffer(client->session, &params.lock_input));
    data = params.lock_input.bufferDataPtr;
    for (int row = 0; row < client->rows; row++)
        for (int i = 0; i < client->row_size; i++)
            data[(size_t)row * params.lock_input.pitch + i] = (uint8_t)test_random(&state);
    OK(client->nvenc.nvEncUnlockInputBuffer(client->session, surface->input));
    return params.lock_input.pitch;
}

/* The work is still queued when the encoder gets the frame. */
static uint32_t fill_on_gpu(Client *client, Surface *surface)
{
    Params params = client_params(client, SIM_MAP_INPUT_RESOURCE);

    OK(client->device->driver.cuMemsetD8Async(surface->address, (uint8_t)(client->sent + 1),
                                              (size_t)CLIENT_PITCH * client->rows, NULL));
    params.map.registeredResource = surface->resource;
    OK(client->nvenc.nvEncMapInputResource(client->session, &params.map));
    EQUAL(params.map.mappedBufferFmt, client->format);
    surface->input = params.map.mappedResource;
    return CLIENT_PITCH;
}

Params client_prepare(Client *client)
{
    Surface *surface = &client->surfaces[client->sent % CLIENT_SURFACES];
    Params params = client_params(client, SIM_PIC_PARAMS);

    params.picture.inputPitch =
        client->on_gpu ? fill_on_gpu(client, surface) : fill_on_host(client, surface);
    params.picture.inputBuffer = surface->input;
    params.picture.outputBitstream = surface->output;
    params.picture.bufferFmt = client->format;
    params.picture.inputTimeStamp = (UINT64_C(1) << 40) + client->sent;
    params.picture.inputDuration = client->sent % 3;
    return params;
}

static void receive(Client *client)
{
    const Surface *surface = &client->surfaces[client->received % CLIENT_SURFACES];
    Params params = client_params(client, SIM_LOCK_BITSTREAM);
    NV_ENC_LOCK_BITSTREAM *lock = &params.lock_bitstream;

    lock->outputBitstream = surface->output;
    lock->sliceOffsets = &(uint32_t){ 0 };
    OK(client->nvenc.nvEncLockBitstream(client->session, lock));
    EQUAL(lock->outputTimeStamp, (UINT64_C(1) << 40) + client->received);
    EQUAL(lock->outputDuration, client->received++ % 3);
    EQUAL(params.bytes[client->api->sizes[SIM_LOCK_BITSTREAM]], 0xee);
    note(client, &lock->pictureType, sizeof(lock->pictureType));
    note(client, lock->bitstreamBufferPtr, lock->bitstreamSizeInBytes);
    OK(client->nvenc.nvEncUnlockBitstream(client->session, surface->output));
    if (client->on_gpu)
        OK(client->nvenc.nvEncUnmapInputResource(client->session, surface->input));
}

void client_send(Client *client, Params *picture)
{
    int status = client->nvenc.nvEncEncodePicture(client->session, &picture->picture);

    if (status != NV_ENC_ERR_NEED_MORE_INPUT)
        OK(status);
    note(client, &status, sizeof(status));
    if (++client->sent - client->received == CLIENT_SURFACES)
        receive(client);
}

void client_encode(Client *client, int count)
{
    while (count--) {
        Params params = client_prepare(client);
        client_send(client, &params);
    }
}

void client_flush(Client *client)
{
    Params params = client_params(client, SIM_PIC_PARAMS);

    params.picture.encodePicFlags = NV_ENC_PIC_FLAG_EOS;
    OK(client->nvenc.nvEncEncodePicture(client->session, &params.picture));
    while (client->received < client->sent)
        receive(client);
}

uint32_t client_finish(Client *client)
{
    const HwsDriver *driver = &client->device->driver;
    CUcontext popped;

    client_flush(client);
    for (const Surface *surface = client->surfaces; surface < client->surfaces + CLIENT_SURFACES;
         surface++) {
        OK(client->nvenc.nvEncDestroyBitstreamBuffer(client->session, surface->output));
        if (client->on_gpu) {
            OK(client->nvenc.nvEncUnregisterResource(client->session, surface->resource));
            OK(driver->cuMemFree(surface->address));
        } else {
            OK(client->nvenc.nvEncDestroyInputBuffer(client->session, surface->input));
        }
    }
    OK(client->nvenc.nvEncDestroyEncoder(client->session));
    OK(driver->cuCtxPopCurrent(&popped));
    return client->digest;
}
