/*
 * The server's reader of NVENC messages, above the simulated driver. An input is a series of calls.
 * Each starts as a valid message, so that sessions get far, and then has any bytes overwritten.
 */
#include <dlfcn.h>
#include <sys/mman.h>

#include "server/daemon/job.h"
#include "server/daemon/serve.h"
#include "server/nvenc/protocol.h"
#include "tests/fuzz/fuzz.h"

#define MAX_CALLS 48
#define SIDE 48
#define FRAME_SIZE (SIDE * SIDE * 3 / 2)

/* The part of the shared memory that an input can write to. */
#define REACH 8192

int64_t hwsim_count(const char *what);

typedef struct Input {
    const uint8_t *data, *end;
} Input;

typedef union Message {
    uint8_t bytes[REACH];
    uint32_t version;
    NV_ENC_OPEN_ENCODE_SESSION_EX_PARAMS open;
    NV_ENC_PRESET_CONFIG preset;
    NV_ENC_INITIALIZE_PARAMS initialize;
    NV_ENC_RECONFIGURE_PARAMS reconfigure;
    NV_ENC_SEQUENCE_PARAM_PAYLOAD sequence;
    NV_ENC_CREATE_INPUT_BUFFER create_input;
    NV_ENC_REGISTER_RESOURCE resource;
    NV_ENC_MAP_INPUT_RESOURCE map;
    NV_ENC_LOCK_INPUT_BUFFER lock_input;
    NV_ENC_LOCK_BITSTREAM lock_bitstream;
    NV_ENC_PIC_PARAMS picture;
} Message;

static HwsShared *shared;
static Message *message;
static CUdeviceptr frame;

static unsigned take(Input *input)
{
    return input->data < input->end ? *input->data++ : 0;
}

static const char *load_simulator(HwsDriver *table, HwsLibrary library)
{
    for (const HwsCall *call = hws_calls; call < hws_calls + HWS_CALL_COUNT; call++)
        if (call->library == library)
            hws_call_set(table, call, dlsym(RTLD_DEFAULT, call->symbol));
    return NULL;
}

static void set_up(void)
{
    static const HwsBackEnd simulator = { load_simulator };
    const HwsJoining joining = { .limits = { -1, -1, -1 } };

    /* Little beyond the context, so that large buffers fail instead of taking time. */
    setenv("HWSIM_MEMORY_MIB", "560", 1);
    hws_back_end_use(&simulator);
    REQUIRE(!hws_driver_init(NULL) && !hws_shared_open(&shared, 0, &joining, NULL));
    REQUIRE(!hws_cuda_enter(shared->handle, NULL) && !hws_driver.cuMemAlloc(&frame, FRAME_SIZE));
    message = mmap(NULL, HWS_BULK_SIZE, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(message != MAP_FAILED);
}

static uint32_t version_of(HwsApi api, HwsStruct type)
{
    return hws_version_word(api, hws_layouts[type].revisions[api]);
}

static void write_initialization(NV_ENC_INITIALIZE_PARAMS *params, HwsApi api, HwsStruct outer,
                                 const HwsNvencRequest *request)
{
    NV_ENC_CONFIG *config = (NV_ENC_CONFIG *)(message->bytes + hws_layouts[outer].sizes[api]);

    params->version = version_of(api, HWS_INITIALIZE_PARAMS);
    params->encodeGUID = request->codec;
    params->encodeWidth = params->encodeHeight = SIDE;
    params->encodeConfig = config;
    config->version = version_of(api, HWS_CONFIG);
    config->gopLength = 9;
    config->frameIntervalP = (int32_t)request->buffer;
}

static void write_message(HwsApi api, const HwsNvencRequest *request)
{
    HwsStruct type = hws_nvenc_struct(request->call);
    void *buffer = (void *)(uintptr_t)request->buffer;

    memset(message, 0, sizeof(*message));
    message->version = version_of(api, type);
    if (type == HWS_OPEN_PARAMS) {
        message->open.apiVersion = hws_version_word(api, 0);
        message->open.deviceType = NV_ENC_DEVICE_TYPE_CUDA;
    } else if (type == HWS_PRESET_CONFIG) {
        message->preset.presetCfg.version = version_of(api, HWS_CONFIG);
    } else if (type == HWS_INITIALIZE_PARAMS) {
        write_initialization(&message->initialize, api, type, request);
    } else if (type == HWS_RECONFIGURE_PARAMS) {
        write_initialization(&message->reconfigure.reInitEncodeParams, api, type, request);
    } else if (type == HWS_SEQUENCE_PAYLOAD) {
        message->sequence.inBufferSize = 16 * request->number;
    } else if (type == HWS_CREATE_INPUT) {
        message->create_input.width = message->create_input.height = SIDE;
        message->create_input.bufferFmt = NV_ENC_BUFFER_FORMAT_NV12;
    } else if (type == HWS_REGISTER_RESOURCE) {
        message->resource.width = message->resource.height = message->resource.pitch = SIDE;
        message->resource.bufferFormat = NV_ENC_BUFFER_FORMAT_NV12;
        message->resource.resourceType = NV_ENC_INPUT_RESOURCE_TYPE_CUDADEVICEPTR;
        message->resource.resourceToRegister = (void *)(uintptr_t)frame;
    } else if (type == HWS_MAP_RESOURCE) {
        message->map.registeredResource = buffer;
    } else if (type == HWS_LOCK_INPUT) {
        message->lock_input.inputBuffer = buffer;
    } else if (type == HWS_LOCK_BITSTREAM) {
        message->lock_bitstream.outputBitstream = buffer;
    } else if (type == HWS_PIC_PARAMS) {
        message->picture.inputBuffer = buffer;
        message->picture.outputBitstream = (void *)(uintptr_t)request->number;
        message->picture.bufferFmt = NV_ENC_BUFFER_FORMAT_NV12;
    }
}

/* Most changes land on a field that the layouts name, its count, or just past the structure. */
static void damage(Input *input, HwsApi api, HwsStruct type)
{
    const HwsField *field = hws_layouts[type].fields;
    unsigned how = take(input), place = take(input), offset;

    for (unsigned i = 0; i < place && field->name && field[1].name; i++)
        field++;
    offset = how % 4 == 0   ? field->offset
             : how % 4 == 1 ? field->count_offset
             : how % 4 == 2 ? hws_layouts[type].sizes[api] + place
                            : (how / 4 << 8 | place) % REACH;
    message->bytes[offset] = (uint8_t)take(input);
}

static void make_call(HwsJob *job, Input *input, HwsApi api, const GUID *codec, unsigned call,
                      unsigned operands, unsigned changes)
{
    HwsNvencRequest request = { call, operands >> 4, HWS_MAX(job->last_id, 2), operands & 15,
                                *codec };
    HwsNvencReply reply = { 0 };
    HwsServing serving = { job, &request, sizeof(request), &reply, sizeof(reply), message->bytes };

    if (call == HWS_CALL_OPEN)
        request.number = hws_api_numbers[api] + (operands == 255);
    if (call < HWS_CALL_LIMIT) {
        write_message(api, &request);
        while (changes--)
            damage(input, api, hws_nvenc_struct(call));
    }
    /* The simulator's answer to a pointer that leads nowhere. The server itself never gives it. */
    REQUIRE(hws_nvenc_handler(HWS_OP_NVENC)->serve(&serving) != NV_ENC_ERR_INVALID_PTR);
    REQUIRE(memchr(reply.why, 0, sizeof(reply.why)));
}

static void keep_frame(HwsJob *job, HwsObject *object)
{
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* A session with an input (1), its packet (2), a resource (3) and its mapping (4). */
    static const uint8_t opening[][2] = {
        { HWS_CALL_OPEN },          { HWS_CALL_INITIALIZE, 2 },   { HWS_CALL_CREATE_INPUT },
        { HWS_CALL_LOCK_INPUT, 1 }, { HWS_CALL_UNLOCK_INPUT, 1 }, { HWS_CALL_CREATE_BITSTREAM },
        { HWS_CALL_REGISTER },      { HWS_CALL_MAP, 3 },          { HWS_CALL_ENCODE, 0x21 },
    };
    static const HwsObjectType frame_type = { "frame", keep_frame };
    const GUID codecs[] = {
        NV_ENC_CODEC_H264_GUID,
        NV_ENC_CODEC_HEVC_GUID,
        { 0x0a352289, 0x0aa7, 0x4759, { 0x86, 0x2d, 0x5d, 0x15, 0xcd, 0x16, 0xd2, 0x54 } },
    };
    Input input = { data, data + size };
    HwsApi api = take(&input) % HWS_API_COUNT;
    const GUID *codec = &codecs[take(&input) % HWS_COUNT(codecs)];
    unsigned steps = take(&input);
    int64_t objects;
    HwsObject memory;
    HwsJob job;

    if (!shared)
        set_up();
    objects = hwsim_count("objects");
    memory = (HwsObject){ &frame_type, NULL, frame, FRAME_SIZE };
    REQUIRE(!hws_job_open(&job, shared, -1) && hws_object_add(&job, &memory));
    for (unsigned i = 0; i < HWS_MIN(steps, HWS_COUNT(opening)); i++)
        make_call(&job, &input, api, codec, opening[i][0], opening[i][1], 0);
    for (int i = 0; i < MAX_CALLS && input.data < input.end && !job.ended; i++) {
        unsigned head = take(&input), operands = take(&input);

        make_call(&job, &input, api, codec, (head & 31) % (HWS_CALL_LIMIT + 1), operands,
                  head >> 5);
    }
    hws_job_stop(&job, NULL);
    hws_job_close(&job);
    REQUIRE(!memory.references && hwsim_count("objects") == objects);
    return 0;
}
