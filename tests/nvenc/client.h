/*
 * A small user of NVENC that speaks any API version, by the simulator's figures, to either the
 * simulated driver or a server. Any unexpected failure fails the test.
 */
#ifndef TESTS_NVENC_CLIENT_H
#define TESTS_NVENC_CLIENT_H

#include <ffnvcodec/nvEncodeAPI.h>

#include "tests/sim/encoder_versions.h"
#include "tests/test.h"

#define CLIENT_SURFACES 8
#define CLIENT_PITCH 1024

enum { H264, HEVC, AV1 };

typedef struct Device {
    HwsDriver driver;
    CUcontext context;
} Device;

/* Room for a structure of any version. */
typedef union Params {
    uint8_t bytes[SIM_STRUCT_MAX];
    uint32_t version;
    NV_ENC_OPEN_ENCODE_SESSION_EX_PARAMS open;
    NV_ENC_CAPS_PARAM caps;
    NV_ENC_PRESET_CONFIG preset;
    NV_ENC_CONFIG config;
    NV_ENC_INITIALIZE_PARAMS initialize;
    NV_ENC_RECONFIGURE_PARAMS reconfigure;
    NV_ENC_SEQUENCE_PARAM_PAYLOAD sequence;
    NV_ENC_CREATE_INPUT_BUFFER create_input;
    NV_ENC_CREATE_BITSTREAM_BUFFER create_bitstream;
    NV_ENC_REGISTER_RESOURCE resource;
    NV_ENC_MAP_INPUT_RESOURCE map;
    NV_ENC_LOCK_INPUT_BUFFER lock_input;
    NV_ENC_LOCK_BITSTREAM lock_bitstream;
    NV_ENC_PIC_PARAMS picture;
} Params;

typedef struct Surface {
    CUdeviceptr address;
    void *resource, *input, *output;
} Surface;

typedef struct Client {
    /* Set these, and zero the rest. */
    const Device *device;
    const SimApi *api;
    int codec, width, height;
    uint32_t format;
    int row_size, rows; /* of all planes together, for a format whose planes share one pitch */
    bool on_gpu;
    int b_frames, lookahead;

    NV_ENCODE_API_FUNCTION_LIST nvenc;
    void *session;
    Params initialize, config;
    Surface surfaces[CLIENT_SURFACES];
    int sent, received;
    uint32_t digest; /* of everything that the encoder has answered */
} Client;

/* A client for a small NV12 picture, with B-frames and lookahead. */
Client client_default(const Device *device, const SimApi *api);

/* A zeroed structure with its version word. The bytes past its end are not zero. */
Params client_params(const Client *client, SimStruct type);

/* Only open the session. Returns an NVENCSTATUS. */
int client_open(Client *client);

/* Open, initialize, read the headers and make the surfaces. */
void client_start(Client *client);

/* Fill the next surface, and return the parameters that encode it. */
Params client_prepare(Client *client);

/* Encode that, and read the oldest packet if no surface is left. */
void client_send(Client *client, Params *picture);

/* Send this many plain pictures. */
void client_encode(Client *client, int count);

/* End the stream, and read all packets. More pictures may follow. */
void client_flush(Client *client);

/* Flush, and destroy everything. Returns the digest. */
uint32_t client_finish(Client *client);

#endif
