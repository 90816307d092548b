/* What a job cannot do with NVENC through the server, and what becomes of a job that dies. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "server/client/call.h"
#include "server/nvenc/protocol.h"
#include "tests/nvenc/devices.h"

#define NEWEST (&sim_apis[HWS_API_13_0])

static uint8_t packed[HWS_PACKED_MAX];

/* The bytes of a field, or the byte of a flag. */
static unsigned extent(const HwsField *field)
{
    return field->treatment == HWS_FIELD_FLAG_OFF ? 1 : field->size;
}

static void check_refusal(HwsApi api, HwsStruct type, const HwsField *field)
{
    HwsMarshal job = { api, field->codec ? field->codec : HWS_CODEC_H264, packed }, server = job;
    Params params = { .bytes = { 0 } };
    void *copy;

    params.version = hws_version_word(api, hws_layouts[type].revisions[api]);
    if (type == HWS_PRESET_CONFIG)
        params.preset.presetCfg.version = sim_apis[api].words[SIM_CONFIG];
    params.bytes[field->offset + extent(field) - 1] =
        field->treatment == HWS_FIELD_FLAG_OFF ? 1 << field->size : 1;
    EQUAL(hws_marshal_pack(&job, type, &params), NV_ENC_ERR_UNSUPPORTED_PARAM);
    /* The two members for motion estimation lie over each other. */
    CHECK(strstr(job.why, field->name) || field->codec == HWS_CODEC_MOTION);
    EQUAL(hws_marshal_unpack(&server, type, &copy), NV_ENC_ERR_UNSUPPORTED_PARAM);
    hws_marshal_free(&server);
}

static bool is_in(const HwsField *field, HwsApi api)
{
    return api >= field->first && api <= field->last;
}

/* No package has the header of API 12.0, so this is what its rows are held to. */
static void check_place(HwsApi api, const HwsLayout *layout, const HwsField *field)
{
    CHECK(field->offset + extent(field) <= layout->sizes[api]);
    CHECK(!hws_field_is_pointer(field) || field->offset % 8 == 0);
    for (const HwsField *other = layout->fields; other < field; other++)
        if (is_in(other, api) && field->codec != HWS_CODEC_MOTION &&
            (!field->codec || !other->codec || field->codec == other->codec) &&
            (hws_field_is_pointer(field) || hws_field_is_pointer(other)))
            CHECK(other->offset + extent(other) <= field->offset);
}

TEST(both_ends_refuse_each_field_by_name)
{
    int refused = 0;

    for (HwsApi api = 0; api < HWS_API_COUNT; api++) {
        for (HwsStruct type = 0; type < HWS_STRUCT_COUNT; type++) {
            for (const HwsField *field = hws_layouts[type].fields; field->name; field++) {
                if (!is_in(field, api))
                    continue;
                check_place(api, &hws_layouts[type], field);
                if (field->treatment == HWS_FIELD_REFUSED || field->treatment >= HWS_FIELD_ZERO) {
                    check_refusal(api, type, field);
                    refused++;
                }
            }
        }
    }
    CHECK(refused > 40 * HWS_API_COUNT);
}

static void expect_refusal(Client *client, Params params, int status, const char *why)
{
    EQUAL(client->nvenc.nvEncEncodePicture(client->session, &params.picture), status);
    CHECK(strstr(client->nvenc.nvEncGetLastErrorString(client->session), why));
}

static Params with_payloads(Params params, const NV_ENC_SEI_PAYLOAD *payloads, uint32_t count)
{
    params.picture.codecPicParams.h264PicParams.seiPayloadArray = (void *)payloads;
    params.picture.codecPicParams.h264PicParams.seiPayloadArrayCnt = count;
    return params;
}

#define REFUSED_WITH(change, status, why)                                                          \
    (bad = good, bad.picture.change, expect_refusal(&client, bad, status, why))

TEST(a_bad_picture_fails_with_its_cause_and_the_session_goes_on)
{
    static const NV_ENC_SEI_PAYLOAD many[HWS_PAYLOADS_MAX + 1];
    const int unsupported = NV_ENC_ERR_UNSUPPORTED_PARAM, invalid = NV_ENC_ERR_INVALID_PARAM;
    Client client = client_default(NULL, NEWEST);
    Params good, bad;

    start_server();
    client.device = served_device();
    client_start(&client);
    good = client_prepare(&client);
    REFUSED_WITH(completionEvent = &bad, unsupported, "NV_ENC_PIC_PARAMS.completionEvent");
    REFUSED_WITH(version = sim_apis->words[SIM_PIC_PARAMS], NV_ENC_ERR_INVALID_VERSION, "version");
    REFUSED_WITH(inputBuffer = &bad, invalid, "not a buffer of this session");
    REFUSED_WITH(inputBuffer = good.picture.outputBitstream, invalid, "not a buffer");
    REFUSED_WITH(inputBuffer = client.surfaces[1].input, unsupported, "never written");
    REFUSED_WITH(inputPitch++, invalid, "larger than its buffer");
    REFUSED_WITH(inputHeight = 49, invalid, "larger than its buffer");
    REFUSED_WITH(bufferFmt = NV_ENC_BUFFER_FORMAT_ARGB, invalid, "another format");
    expect_refusal(&client, with_payloads(good, NULL, 1), NV_ENC_ERR_INVALID_PTR, "without data");
    expect_refusal(&client, with_payloads(good, many, HWS_COUNT(many)), invalid, "above 1024");
    expect_refusal(&client, with_payloads(good, &(NV_ENC_SEI_PAYLOAD){ UINT32_MAX, 5, packed }, 1),
                   invalid, "more than 4 MiB");
    good = with_payloads(good, many, HWS_PAYLOADS_MAX);
    client_send(&client, &good);
    client_finish(&client);
    stop_server();
}

TEST(what_the_encoder_holds_cannot_be_taken_from_it)
{
    Client client = client_default(NULL, NEWEST);
    const Surface *first = client.surfaces;
    Params lock = client_params(&client, SIM_LOCK_BITSTREAM);
    const int busy = NV_ENC_ERR_INVALID_CALL;

    start_server();
    client.device = served_device();
    client.on_gpu = true;
    client_start(&client);
    lock.lock_bitstream.outputBitstream = first->output;
    EQUAL(client.nvenc.nvEncLockBitstream(client.session, &lock.lock_bitstream), busy);
    client_encode(&client, 1);
    EQUAL(client.nvenc.nvEncLockBitstream(client.session, &lock.lock_bitstream), busy);
    EQUAL(client.nvenc.nvEncUnmapInputResource(client.session, first->input), busy);
    EQUAL(client.nvenc.nvEncUnregisterResource(client.session, first->resource), busy);
    EQUAL(client.nvenc.nvEncDestroyBitstreamBuffer(client.session, first->output), busy);
    EQUAL(client.nvenc.nvEncUnlockBitstream(client.session, first->output), busy);
    /* The server keeps the frame until the session lets go of it, which closing must see to. */
    OK(client.device->driver.cuMemFree(first->address));
    OK(client.nvenc.nvEncDestroyEncoder(client.session));
    stop_server();
}

TEST(unknown_versions_and_functions_and_too_many_buffers_fail)
{
    Client client = client_default(NULL, &sim_apis[SIM_API_COUNT - 1]);
    void **entries = (void **)&client.nvenc.nvEncOpenEncodeSession;
    int count = 0;

    setenv("HWSIM_NVENC_API", "131", 1);
    start_server();
    client.device = served_device();
    EQUAL(client_open(&client), NV_ENC_ERR_INVALID_VERSION);
    client.api = NEWEST;
    OK(client_open(&client));
    /* All 43 but one that is reserved. */
    for (int i = 0; i < 64; i++)
        count += entries[i] != NULL;
    EQUAL(count, 42);
    EQUAL(client.nvenc.nvEncInvalidateRefFrames(client.session, 0), NV_ENC_ERR_UNIMPLEMENTED);
    for (int i = 0; i <= 512; i++) {
        Params params = client_params(&client, SIM_CREATE_BITSTREAM_BUFFER);

        EQUAL(client.nvenc.nvEncCreateBitstreamBuffer(client.session, &params.create_bitstream),
              i < 512 ? 0 : NV_ENC_ERR_UNSUPPORTED_PARAM);
    }
    OK(client.nvenc.nvEncDestroyEncoder(client.session));
    stop_server();
}

/* Run a job in a child, which ends by SIGKILL if all goes as it expects. */
static void run_job(void (*job)(Client *client, int variant), int variant)
{
    pid_t child = fork();
    int status;

    if (!child) {
        Client client = client_default(served_device(), &sim_apis[variant % HWS_API_COUNT]);

        job(&client, variant);
        raise(SIGKILL);
    }
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

/* Past the job's own checks. */
static void send_raw(HwsNvencRequest request, const Params *params, const char *cause)
{
    HwsChannel *channel = hws_channel_take(HWS_CHANNEL_PLAIN);
    HwsNvencReply reply;

    memcpy(hws_channel_bulk(channel), params, sizeof(*params));
    EQUAL(hws_channel_call(channel, HWS_OP_NVENC, &request, sizeof(request), &reply, sizeof(reply)),
          HWS_ENDED);
    CHECK(strstr(cause_of_end(), cause));
}

static CUdeviceptr bystanders_frame;

static int try_to_register(Client *client, CUdeviceptr address, int height)
{
    Params params = client_params(client, SIM_REGISTER_RESOURCE);

    params.resource.resourceType = NV_ENC_INPUT_RESOURCE_TYPE_CUDADEVICEPTR;
    params.resource.resourceToRegister = (void *)(uintptr_t)address;
    params.resource.width = params.resource.pitch = CLIENT_PITCH;
    params.resource.height = height;
    params.resource.bufferFormat = client->format;
    return client->nvenc.nvEncRegisterResource(client->session, &params.resource);
}

static void register_frame(Client *client, CUdeviceptr address, int height)
{
    EQUAL(try_to_register(client, 0, height), NV_ENC_ERR_RESOURCE_REGISTER_FAILED);
    EQUAL(try_to_register(client, address, height), NV_ENC_ERR_DEVICE_NOT_EXIST);
    CHECK(strstr(cause_of_end(), "GPU memory that it does not own"));
}

enum { MISBEHAVIOURS = 7 };

static void misbehave(Client *client, int variant)
{
    Params params;
    /* The session is the first object of its job. */
    HwsNvencRequest request = { HWS_CALL_ENCODE, .session = 1 };

    client->on_gpu = true;
    client_start(client);
    client_encode(client, 2);
    params = client_prepare(client);
    params.picture.completionEvent = &params;
    if (variant == 0) {
        send_raw(request, &params, "NV_ENC_PIC_PARAMS.completionEvent");
    } else if (variant == 1) {
        send_raw((HwsNvencRequest){ HWS_CALL_CLOSE, .session = 2 }, &params, "does not have");
    } else if (variant == 2) {
        send_raw((HwsNvencRequest){ HWS_CALL_LIMIT, .session = 1 }, &params, "unknown NVENC call");
    } else if (variant == 3) {
        send_raw((HwsNvencRequest){ HWS_CALL_OPEN, 0xd1 }, &params, "unknown NVENC API version");
    } else if (variant == 4) {
        register_frame(client, bystanders_frame, 48);
    } else if (variant == 5) {
        register_frame(client, client->surfaces[0].address, 96);
    } else {
        OK(client->device->driver.cuMemFree(client->surfaces[7].address));
        params = client_params(client, SIM_MAP_INPUT_RESOURCE);
        params.map.registeredResource = client->surfaces[7].resource;
        EQUAL(client->nvenc.nvEncMapInputResource(client->session, &params.map),
              NV_ENC_ERR_DEVICE_NOT_EXIST);
        CHECK(strstr(cause_of_end(), "GPU memory that it does not own"));
    }
}

static uint32_t stand_by(const Device *device, int to_offenders, int from_offenders)
{
    Client client = client_default(device, NEWEST);
    char done;

    client.on_gpu = true;
    client_start(&client);
    client_encode(&client, 4);
    if (to_offenders >= 0) {
        EQUAL(write(to_offenders, &client.surfaces[0].address, 8), 8);
        EQUAL(read(from_offenders, &done, 1), 1);
    }
    client_encode(&client, 10);
    return client_finish(&client);
}

TEST(a_bad_message_ends_that_job_alone)
{
    int down[2], up[2], status;
    pid_t offenders;

    start_server();
    OK(pipe(down));
    OK(pipe(up));
    /* Before this process is a job, as a job's child cannot become one. */
    if (!(offenders = fork())) {
        close(down[1]);
        EQUAL(read(down[0], &bystanders_frame, 8), 8);
        for (int variant = 0; variant < MISBEHAVIOURS; variant++)
            run_job(misbehave, variant);
        _exit(write(up[1], "", 1) != 1);
    }
    close(up[1]);
    EQUAL(stand_by(served_device(), down[1], up[0]), stand_by(own_device(), -1, -1));
    CHECK(waitpid(offenders, &status, 0) == offenders && !status);
    stop_server();
}

/* Stop with the session bare, with pictures held back, or with either kind of buffer locked. */
static void stop_halfway(Client *client, int variant)
{
    Params input = client_params(client, SIM_LOCK_INPUT_BUFFER);
    Params output = client_params(client, SIM_LOCK_BITSTREAM);

    client->on_gpu = variant % 2;
    if (variant == 0) {
        OK(client_open(client));
        return;
    }
    client_start(client);
    client_encode(client, 6);
    input.lock_input.inputBuffer = client->surfaces[7].input;
    output.lock_bitstream.outputBitstream = client->surfaces[0].output;
    if (variant == 4)
        OK(client->nvenc.nvEncLockInputBuffer(client->session, &input.lock_input));
    else if (variant >= 5)
        OK(client->nvenc.nvEncLockBitstream(client->session, &output.lock_bitstream));
}

TEST(a_killed_job_leaves_its_session_to_the_next_at_once)
{
    Client first = client_default(NULL, NEWEST), second = first;

    setenv("HWSIM_SESSION_CAP", "1", 1);
    setenv("HWSIM_CAP_STATUS", "21", 1);
    start_server();
    for (int variant = 0; variant < 7; variant++)
        run_job(stop_halfway, variant);
    first.device = second.device = served_device();
    OK(client_open(&first));
    EQUAL(client_open(&second), NV_ENC_ERR_INCOMPATIBLE_CLIENT_KEY);
    OK(first.nvenc.nvEncDestroyEncoder(first.session));
    stop_server();
}
