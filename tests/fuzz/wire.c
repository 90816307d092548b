/*
 * What a job sends on a channel, served by the server's own code on the simulated driver.
 *
 * Random bytes would rarely get past a size check or name an object. So each input starts with a
 * job that owns one of everything, and is read as steps: raw requests, writes to the shared memory,
 * and well-formed calls with some of their bytes changed.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "server/daemon/ptx.h"
#include "server/daemon/serve.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int64_t hwsim_count(const char *what);

#define PTX ".version 6.0\n.entry kernel(.param .u64 a, .param .align 4 .b8 b[12])\n{}"

enum { MEMORY = 1, MODULE, FUNCTION, TEXTURE, DECODER }; /* the ids, in the order of making */

typedef struct Request {
    HwsRequestHead head;
    HwsRecord record;
    _Alignas(8) uint8_t arguments[sizeof(HwsDecoding)];
} Request;

static HwsShared *shared;
static uint8_t *bulk;
static size_t locked;
static _Alignas(8) uint8_t reply[HWS_MAX_REPLY];
static Request examples[HWS_OP_COUNT];

/* The simulator is linked in, with its functions exported. */
static const char *load(HwsDriver *table, HwsLibrary library)
{
    for (const HwsCall *call = hws_calls; call < hws_calls + HWS_CALL_COUNT; call++)
        if (call->library == library)
            hws_call_set(table, call, dlsym(RTLD_DEFAULT, call->symbol));
    return NULL;
}

static void start(void)
{
    static const HwsBackEnd back_end = { load };
    HwsJoining joining = { { 0, -1, -1 } };

    setenv("HWSIM_MEMORY_MIB", "700", 1);
    setenv("HWSLIM_RUNTIME_DIR", "/dev/null", 1);
    hws_back_end_use(&back_end);
    bulk = mmap(NULL, HWS_BULK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bulk == MAP_FAILED || hws_driver_init(&hws_stderr) < 0 ||
        hws_shared_open(&shared, 0, &joining, &hws_stderr) < 0 ||
        hws_cuda_enter(shared->handle, &hws_stderr) < 0)
        abort();
}

/* From a copy of the exact size, so that AddressSanitizer sees any read past the request's end. */
static int serve(HwsJob *job, const void *request, size_t size)
{
    HwsServing call = { job, .reply = reply, .bulk = bulk, .locked = &locked };
    uint8_t *copy = malloc(size + !size);
    int result;

    memcpy(copy, request, size);
    /* Waiting for a batch that never comes is allowed, and would hang this one thread. */
    memset(copy, 0, HWS_MIN(size, sizeof(HwsRequestHead)));
    result = hws_job_serve(&call, copy, size);
    free(copy);
    if ((result < 0 && !job->ended) || call.reply_size > HWS_MAX_REPLY)
        abort();
    return result;
}

static int serve_example(HwsJob *job, const Request *request)
{
    return serve(job, request, offsetof(Request, arguments) + hws_align(request->record.size, 8));
}

static void set_example(unsigned op, const void *arguments, size_t size)
{
    examples[op].record = (HwsRecord){ op, (uint32_t)size };
    memcpy(examples[op].arguments, arguments, size);
}

#define EXAMPLE(op, ...) set_example(op, &(__VA_ARGS__), sizeof(__VA_ARGS__))

/* Runs an example, which must work. Returns the first word of its reply. */
static uint64_t make(HwsJob *job, unsigned op)
{
    if (serve_example(job, &examples[op]))
        abort();
    return *(uint64_t *)reply;
}

static void furnish_with_memory(HwsJob *job)
{
    HwsRectangle area = { 0, 512, 64, 4 };

    EXAMPLE(HWS_OP_GET_LIMIT, (uint64_t){ 0 });
    EXAMPLE(HWS_OP_ALLOCATE, (uint64_t){ 8192 });
    area.address = make(job, HWS_OP_ALLOCATE);
    EXAMPLE(HWS_OP_FREE, area.address);
    EXAMPLE(HWS_OP_FILL, (HwsFill){ area.address, 64 });
    EXAMPLE(HWS_OP_COPY, (HwsCopy){ area, area.address + 4096, 512 });
    EXAMPLE(HWS_OP_UPLOAD, area);
    EXAMPLE(HWS_OP_DOWNLOAD, area);
    EXAMPLE(HWS_OP_CREATE_TEXTURE, (HwsTextureFormat){ area.address, 512, 64, 4, 1, 1 });
}

static void furnish_with_kernels(HwsJob *job)
{
    memcpy(bulk, PTX, sizeof(PTX));
    EXAMPLE(HWS_OP_LOAD_MODULE, (HwsModuleText){ sizeof(PTX) });
    EXAMPLE(HWS_OP_UNLOAD_MODULE, (uint64_t){ MODULE });
    EXAMPLE(HWS_OP_GET_FUNCTION, (HwsFunctionName){ MODULE, "kernel" });
    EXAMPLE(HWS_OP_DESTROY_TEXTURE, (uint64_t){ TEXTURE });
    EXAMPLE(HWS_OP_LAUNCH, (HwsLaunch){ FUNCTION, { 1, 1, 1 }, { 1, 1, 1 } });
    examples[HWS_OP_LAUNCH].record.size += 24;
    make(job, HWS_OP_LOAD_MODULE);
    make(job, HWS_OP_GET_FUNCTION);
    make(job, HWS_OP_CREATE_TEXTURE);
}

static void furnish_with_a_decoder(HwsJob *job)
{
    EXAMPLE(HWS_OP_DECODER_CAPS, (CUVIDDECODECAPS){ cudaVideoCodec_H264 });
    EXAMPLE(HWS_OP_CREATE_DECODER,
            (CUVIDDECODECREATEINFO){ 64, 16, 2, cudaVideoCodec_H264, .ulTargetWidth = 64,
                                     .ulTargetHeight = 16, .ulNumOutputSurfaces = 2 });
    EXAMPLE(HWS_OP_DESTROY_DECODER, (uint64_t){ DECODER });
    EXAMPLE(HWS_OP_RECONFIGURE_DECODER, (HwsReconfiguring){ DECODER, { 64, 16, 64, 16, 3 } });
    EXAMPLE(HWS_OP_DECODE, (HwsDecoding){ DECODER, { .nBitstreamDataLen = 8 } });
    EXAMPLE(HWS_OP_MAP, (HwsMapping){ DECODER });
    make(job, HWS_OP_CREATE_DECODER);
    EXAMPLE(HWS_OP_UNMAP, (uint64_t[]){ DECODER, make(job, HWS_OP_MAP) });
}

/* Each pair of bytes is a place among the first arguments, and what is added to it. */
static void serve_changed(HwsJob *job, unsigned op, const uint8_t *changes, size_t size)
{
    Request request = examples[op];

    request.record.op = op;
    for (size_t i = 0; i + 1 < size; i += 2)
        request.arguments[changes[i]] += changes[i + 1];
    serve_example(job, &request);
}

static void read_as_ptx(const uint8_t *data, size_t size)
{
    char *text = calloc(1, size + 1);
    HwsSignature signature;

    memcpy(text, data, size);
    if (!hws_ptx_signature(&signature, text, size + 1, "k") &&
        signature.packed_size > HWS_MAX_PARAMETER_BYTES)
        abort();
    free(text);
}

/* A step is a kind, a length, and that many bytes. */
static void run_steps(HwsJob *job, const uint8_t *data, size_t size)
{
    while (size >= 2 && !job->ended) {
        size_t kind = data[0] % (HWS_OP_COUNT + 2), length = HWS_MIN(data[1], size - 2);

        if (kind == HWS_OP_COUNT)
            serve(job, data + 2, length);
        else if (kind > HWS_OP_COUNT)
            memcpy(bulk, data + 2, length);
        else
            serve_changed(job, kind, data + 2, length);
        data += 2 + length;
        size -= 2 + length;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int64_t objects;
    HwsJob job;

    if (!shared)
        start();
    read_as_ptx(data, size);
    objects = hwsim_count("objects");
    if (hws_job_open(&job, shared, -1))
        abort();
    furnish_with_memory(&job);
    furnish_with_kernels(&job);
    furnish_with_a_decoder(&job);
    run_steps(&job, data, HWS_MIN(size, 2048));

    hws_job_stop(&job, NULL);
    hws_job_close(&job);
    if (locked)
        hws_driver.cuMemHostUnregister(bulk);
    locked = 0;
    hws_heap_trim(&shared->heap, 0, INT_MAX);
    hws_modules_trim(&shared->modules, 0);
    if (hwsim_count("objects") != objects)
        abort();
    return 0;
}
