/* The encoder answers the same through the server as without it, in every API version. */
#include <pthread.h>

#include "server/nvenc/marshal.h"
#include "tests/nvenc/devices.h"

/* The simulator's last version is made up. */
#define KNOWN_APIS (SIM_API_COUNT - 1)

static void set_pointer(Params *params, unsigned offset, const void *pointer)
{
    if (offset)
        memcpy(params->bytes + offset, &pointer, sizeof(pointer));
}

static void set_number(Params *params, unsigned offset, uint32_t number)
{
    memcpy(params->bytes + offset, &number, sizeof(number));
}

static void send_with_everything(Client *client)
{
    const SimApi *api = client->api;
    Params params = client_prepare(client);
    uint32_t state = 1, large = 100000;
    uint8_t *data = malloc(large);
    const NV_ENC_SEI_PAYLOAD payloads[] = { { 7, 4, data }, { 0, 5, NULL }, { large, 5, data } };

    CHECK(data);
    for (uint32_t i = 0; i < large; i++)
        data[i] = (uint8_t)test_random(&state);
    set_pointer(&params, api->payloads[client->codec], payloads);
    set_number(&params, api->payload_count[client->codec], HWS_COUNT(payloads));
    set_pointer(&params, api->qp_map, data + 1);
    set_number(&params, api->qp_map + 8, 12);
    set_pointer(&params, api->light_level[client->codec], data + 2);
    set_pointer(&params, api->mastering[client->codec], data + 3);
    set_pointer(&params, api->displays[client->codec], data + 4);
    client_send(client, &params);
    free(data);
}

static void send_with_flag(Client *client, uint32_t flag)
{
    Params params = client_prepare(client);

    params.picture.encodePicFlags = flag;
    client_send(client, &params);
}

/* A bitrate of 0 changes the aspect ratio alone, with no configuration. */
static void reconfigure(Client *client, uint32_t bitrate)
{
    Params params = client_params(client, SIM_RECONFIGURE_PARAMS);
    unsigned size = client->api->sizes[SIM_INITIALIZE_PARAMS];

    memcpy(&params.reconfigure.reInitEncodeParams, &client->initialize, size);
    params.reconfigure.reInitEncodeParams.darWidth = 4;
    if (bitrate) {
        client->config.config.rcParams.averageBitRate = bitrate;
        set_number(&params, 8 + size, 3); /* reset, and force an IDR picture */
    } else {
        params.reconfigure.reInitEncodeParams.encodeConfig = NULL;
    }
    OK(client->nvenc.nvEncReconfigureEncoder(client->session, &params.reconfigure));
}

static uint32_t encode_everything(Client client)
{
    client_start(&client);
    client_encode(&client, 2);
    send_with_everything(&client);
    send_with_flag(&client, NV_ENC_PIC_FLAG_FORCEIDR);
    send_with_flag(&client, NV_ENC_PIC_FLAG_FORCEINTRA);
    client_encode(&client, 6);
    reconfigure(&client, 123456);
    client_encode(&client, 2);
    client_flush(&client);
    reconfigure(&client, 0);
    client_encode(&client, 3);
    return client_finish(&client);
}

static void *compare_api(void *api)
{
    for (int codec = H264; codec <= AV1 && ((SimApi *)api)->payloads[codec]; codec++) {
        for (int on_gpu = 0; on_gpu < 2; on_gpu++) {
            Client client = client_default(own_device(), api);
            uint32_t expected;

            client.codec = codec;
            client.on_gpu = on_gpu;
            expected = encode_everything(client);
            client.device = served_device();
            EQUAL(encode_everything(client), expected);
        }
    }
    return NULL;
}

TEST(all_versions_codecs_and_attachments_at_once)
{
    /* With two kinds of frame, each with and without the server. */
    int runs = 4, pairs = 3 * KNOWN_APIS - 1;
    pthread_t threads[KNOWN_APIS];

    start_server();
    own_device();
    served_device();
    for (int i = 0; i < KNOWN_APIS; i++)
        OK(pthread_create(&threads[i], NULL, compare_api, (void *)&sim_apis[i]));
    for (int i = 0; i < KNOWN_APIS; i++)
        OK(pthread_join(threads[i], NULL));
    EQUAL(logged("encoder: 64x48 b_frames=2 bitrate=0 lookahead=3 api=120"), 3 * runs);
    EQUAL(logged("reconfigure: bitrate=123456"), pairs * runs);
    EQUAL(logged("attached: sei type=5 size=100000"), pairs * runs);
    EQUAL(logged("attached: qp_map"), pairs * runs);
    EQUAL(logged("attached: light_level"), 2 * runs);
    EQUAL(logged("attached: mastering"), 2 * runs);
    EQUAL(logged("attached: displays"), runs);
    stop_server();
}

static uint32_t encode_plain(Client client)
{
    client_start(&client);
    client_encode(&client, 2);
    return client_finish(&client);
}

/* A frame on the GPU fills its allocation exactly, so a size that is too large is refused. */
TEST(every_format_with_an_odd_height)
{
    static const struct {
        uint32_t format;
        int sample_size, rows;
    } formats[] = {
        { NV_ENC_BUFFER_FORMAT_NV12, 1, 74 },    { NV_ENC_BUFFER_FORMAT_YV12, 1, 74 },
        { NV_ENC_BUFFER_FORMAT_IYUV, 1, 74 },    { NV_ENC_BUFFER_FORMAT_YUV420_10BIT, 2, 74 },
        { 0x40000001 /* NV16 */, 1, 98 },        { 0x40000002 /* P210 */, 2, 98 },
        { NV_ENC_BUFFER_FORMAT_YUV444, 1, 147 }, { NV_ENC_BUFFER_FORMAT_YUV444_10BIT, 2, 147 },
        { NV_ENC_BUFFER_FORMAT_ARGB, 4, 49 },    { NV_ENC_BUFFER_FORMAT_ARGB10, 4, 49 },
        { NV_ENC_BUFFER_FORMAT_ABGR, 4, 49 },    { NV_ENC_BUFFER_FORMAT_ABGR10, 4, 49 },
        { NV_ENC_BUFFER_FORMAT_AYUV, 4, 49 },
    };

    start_server();
    for (int i = 0; i < 2 * HWS_COUNT(formats); i++) {
        /* The simulator's pitch for this width has no padding, so half-pitch planes are filled. */
        Client client = { own_device(), &sim_apis[KNOWN_APIS - 1], HEVC, 256, 49 };
        uint32_t expected;

        client.format = formats[i / 2].format;
        client.row_size = client.width * formats[i / 2].sample_size;
        client.rows = formats[i / 2].rows;
        client.on_gpu = i % 2;
        expected = encode_plain(client);
        client.device = served_device();
        EQUAL(encode_plain(client), expected);
    }
    stop_server();
}

/* Neither what the driver's new buffer held nor what the shared memory did may be encoded. */
TEST(the_padding_of_rows_is_cleared)
{
    Client client = client_default(NULL, &sim_apis[0]);

    setenv("HWSIM_STALE_INPUTS", "1", 1);
    start_server();
    client.device = served_device();
    client.row_size = 256;
    encode_plain(client);
    EQUAL(logged("padding: clear"), 2);
    stop_server();
}

/* NVENC may read a byte for each macroblock, whatever size the caller has given. */
TEST(a_short_qp_map_is_padded)
{
    static uint8_t packed[HWS_PACKED_MAX];
    HwsMarshal job = { HWS_API_11_1, HWS_CODEC_H264, packed }, server = job;
    Params params = client_params(&(Client){ .api = sim_apis }, SIM_PIC_PARAMS);
    const uint8_t *map;
    void *copy = NULL;

    set_pointer(&params, sim_apis->qp_map, "\7");
    set_number(&params, sim_apis->qp_map + 8, 1);
    OK(hws_marshal_pack(&job, HWS_PIC_PARAMS, &params));
    OK(hws_marshal_unpack(&server, HWS_PIC_PARAMS, &copy));
    memcpy(&map, (uint8_t *)copy + sim_apis->qp_map, sizeof(map));
    for (int i = 0; i < 8192 / 16 * (8192 / 16); i++)
        EQUAL(map[i], i ? 0 : 7);
    hws_marshal_free(&server);
}
