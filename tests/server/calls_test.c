/* The forwarding back end, against a real server. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/server/harness.h"

#define CU(function, ...) OK(hws_driver.function(__VA_ARGS__))
#define TRY(function, ...)                                                                         \
    if (hws_driver.function(__VA_ARGS__))                                                          \
    _exit(NOTICED)

enum { NOTICED = 10, TOLERATED };

static CUcontext context;
static char last_cause[HWS_CAUSE_SIZE];
static atomic_int losses;

static void note_loss(const char *cause)
{
    snprintf(last_cause, sizeof(last_cause), "%s", cause);
    losses++;
}

static CUdeviceptr join_and_allocate(size_t size)
{
    CUdeviceptr address;

    OK(test_join(&context, note_loss));
    CU(cuMemAlloc, &address, size);
    return address;
}

static bool holds_only(CUdeviceptr address, size_t size, uint8_t value)
{
    uint8_t *bytes = malloc(size);
    size_t i = 0;

    CHECK(bytes);
    CU(cuMemcpyDtoH, bytes, address, size);
    while (i < size && bytes[i] == value)
        i++;
    free(bytes);
    return i == size;
}

static int invert(CUfunction function, CUdeviceptr address, int width)
{
    int height = 1;
    void *parameters[] = { &address, &width, &width, &height };

    return hws_driver.cuLaunchKernel(function, width, 1, 1, 1, 1, 1, 0, NULL, parameters, NULL);
}

TEST(memory_that_was_freed_is_cleared)
{
    const size_t size = 3 * HWS_MIB;
    CUdeviceptr first = join_and_allocate(size), keeps_slab, second;

    CU(cuMemAlloc, &keeps_slab, size);
    CU(cuMemsetD8Async, first, 0x5a, size, NULL);
    CHECK(holds_only(first, size, 0x5a));
    CU(cuMemFree, first);
    CU(cuMemAlloc, &second, size);
    CHECK(second == first);
    CHECK(holds_only(second, size, 0));
}

TEST(rectangles_survive_bands_and_pitches)
{
    const size_t size = 10 * HWS_MIB;
    CUdeviceptr address = join_and_allocate(size);
    uint8_t *from = malloc(size), *to = malloc(size);
    uint32_t seed = 1;

    CHECK(from && to);
    for (size_t i = 0; i < size; i++)
        from[i] = (uint8_t)test_random(&seed);
    for (int round = 0; round < 12; round++) {
        /* The first is one row that is longer than a band. */
        size_t width = round ? 1 + test_random(&seed) % 5000 : size - 64;
        size_t pitch = width + 8 + test_random(&seed) % 50, height = size / pitch - (round > 0);
        CUDA_MEMCPY2D up = { .srcXInBytes = 3,
                             .srcMemoryType = CU_MEMORYTYPE_HOST,
                             .srcHost = from,
                             .srcPitch = pitch,
                             .dstXInBytes = 5,
                             .dstY = round > 0,
                             .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                             .dstDevice = address,
                             .dstPitch = pitch,
                             .WidthInBytes = width,
                             .Height = height };
        CUDA_MEMCPY2D down = { .srcXInBytes = 5,
                               .srcY = round > 0,
                               .srcMemoryType = CU_MEMORYTYPE_DEVICE,
                               .srcDevice = address,
                               .srcPitch = pitch,
                               .dstMemoryType = CU_MEMORYTYPE_HOST,
                               .dstHost = to,
                               .dstPitch = width + 1,
                               .WidthInBytes = width,
                               .Height = height };

        memset(to, 7, size);
        CU(cuMemcpy2DAsync, &up, NULL);
        CU(cuMemcpy2DAsync, &down, NULL);
        for (size_t y = 0; y < height; y++)
            CHECK(!memcmp(to + y * (width + 1), from + y * pitch + 3, width) &&
                  to[y * (width + 1) + width] == 7);
    }
    free(from);
    free(to);
}

static void *fill_and_read(void *opaque)
{
    CUdeviceptr address = *(CUdeviceptr *)opaque;

    /* Another thread's call may carry these fills, and this thread's read must still come after. */
    for (int round = 1; round <= 200; round++) {
        for (int i = 40; i >= 0; i--)
            CU(cuMemsetD8Async, address, (uint8_t)(round + i), 64, NULL);
        CHECK(holds_only(address, 64, (uint8_t)round));
    }
    return NULL;
}

TEST(deferred_calls_keep_their_order_across_threads)
{
    CUdeviceptr address = join_and_allocate(4096), parts[6];
    pthread_t threads[HWS_COUNT(parts)];

    for (int i = 0; i < HWS_COUNT(parts); i++) {
        parts[i] = address + (CUdeviceptr)64 * i;
        OK(pthread_create(&threads[i], NULL, fill_and_read, &parts[i]));
    }
    for (int i = 0; i < HWS_COUNT(parts); i++)
        OK(pthread_join(threads[i], NULL));
}

TEST(more_deferred_calls_than_one_request_holds_all_run)
{
    CUdeviceptr address = join_and_allocate(5000);

    for (int i = 0; i < 5000; i++)
        CU(cuMemsetD8Async, address + i, 9, 1, NULL);
    CHECK(holds_only(address, 5000, 9));
}

TEST(linked_kernels_run)
{
    static char constants[] = ".version 6.0\n.target sm_50\n.address_size 64\n";
    CUdeviceptr address = join_and_allocate(256);
    CUjit_option options[] = { CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES };
    char log[64];
    void *values[] = { log, (void *)sizeof(log) }, *image;
    CUlinkState linker;
    CUfunction function;
    CUmodule module;
    size_t size;

    CU(cuLinkCreate, 2, options, values, &linker);
    CU(cuLinkAddData, linker, CU_JIT_INPUT_PTX, constants, strlen(constants), "a", 0, NULL, NULL);
    CU(cuLinkAddData, linker, CU_JIT_INPUT_PTX, (void *)test_invert_ptx, strlen(test_invert_ptx),
       "b", 0, NULL, NULL);
    CU(cuLinkComplete, linker, &image, &size);
    CU(cuModuleLoadData, &module, image);
    CU(cuLinkDestroy, linker);
    CHECK(!values[1]);
    CU(cuModuleGetFunction, &function, module, "invert");
    OK(invert(function, address, 100));
    CHECK(holds_only(address, 100, 255) && holds_only(address + 100, 100, 0));
    CHECK(hws_driver.cuModuleGetFunction(&function, module, "missing"));
    CU(cuModuleUnload, module);
    EQUAL(losses, 0);
}

static bool file_has(const char *path, const char *text)
{
    FILE *file = fopen(path, "r");
    bool found = false;
    char line[512];

    while (file && !found && fgets(line, sizeof(line), file))
        found = strstr(line, text);
    if (file)
        fclose(file);
    return found;
}

TEST(what_is_not_forwarded_fails_by_name)
{
    int saved = dup(STDERR_FILENO), file = open("messages", O_WRONLY | O_CREAT, 0600);
    CUmodule module;
    CUcontext primary;
    int results[2];

    join_and_allocate(1);
    dup2(file, STDERR_FILENO);
    results[0] = hws_driver.cuDevicePrimaryCtxRetain(&primary, 0);
    results[1] = hws_driver.cuModuleLoadData(&module, "\177ELF");
    dup2(saved, STDERR_FILENO);
    CHECK(results[0] == HWS_NOT_FORWARDED && results[1] == HWS_NOT_FORWARDED);
    CHECK(file_has("messages", "cuDevicePrimaryCtxRetain cannot go through the server"));
    CHECK(file_has("messages", "cuModuleLoadData for anything but PTX"));
}

TEST(a_job_is_told_once_that_its_server_died_and_fails_from_then_on)
{
    CUdeviceptr address = join_and_allocate(1);

    kill(test_server_status().pid, SIGKILL);
    EVENTUALLY(losses);
    CHECK(strstr(last_cause, "the server has died"));
    CHECK(hws_driver.cuCtxPushCurrent(context));
    CHECK(hws_driver.cuMemsetD8Async(address, 0, 1, NULL));
    CHECK(hws_driver.cuMemAlloc(&address, 1));
    CHECK(hws_driver.cuCtxDestroy(context));
    CHECK(test_join(&context, note_loss) < 0);
    EQUAL(losses, 1);
}

TEST(a_forked_child_neither_uses_nor_keeps_its_parents_job)
{
    int pipes[2], status;
    CUdeviceptr address;
    pid_t parent;
    char byte;

    OK(pipe(pipes));
    if (!(parent = fork())) {
        address = join_and_allocate(1);
        if (!fork()) {
            close(pipes[1]);
            CHECK(hws_driver.cuMemFree(address) && !losses);
            close(creat("refused", 0600));
            _exit((int)read(pipes[0], &byte, 1));
        }
        EVENTUALLY(!access("refused", F_OK));
        _exit(!holds_only(address, 1, 0));
    }
    CHECK(waitpid(parent, &status, 0) == parent && !status);
    /* The child lives until this process ends. */
    EVENTUALLY(!test_server_status().places_taken);
}

TEST(leaving_gives_everything_back_and_a_job_can_join_again)
{
    CUVIDDECODECREATEINFO info = test_decoder_info();
    CUvideodecoder decoder;

    for (int round = 0; round < 3; round++) {
        join_and_allocate(20 * HWS_MIB);
        CU(cuvidCreateDecoder, &decoder, &info);
        EQUAL(test_server_status().decoders, 1);
        CU(cuvidDestroyDecoder, decoder);
        CU(cuCtxDestroy, context);
    }
    EVENTUALLY(!test_server_status().frame_bytes && !test_server_status().places_taken);
    EQUAL(losses, 0);
}

static void exit_on_loss(const char *cause)
{
    _exit(*cause ? NOTICED : EXIT_FAILURE);
}

static void use_a_kernel(CUdeviceptr address)
{
    CUDA_RESOURCE_DESC resource = { CU_RESOURCE_TYPE_PITCH2D,
                                    .res.pitch2D = { address, CU_AD_FORMAT_UNSIGNED_INT8, 1, 64, 1,
                                                     512 } };
    CUtexObject texture;
    CUfunction function;
    CUmodule module;

    TRY(cuModuleLoadData, &module, test_invert_ptx);
    TRY(cuModuleGetFunction, &function, module, "invert");
    TRY(cuTexObjectCreate, &texture, &resource, &(CUDA_TEXTURE_DESC){ 0 }, NULL);
    if (invert(function, address, 64))
        _exit(NOTICED);
    TRY(cuTexObjectDestroy, texture);
}

/* Decodes, copies, inverts and downloads. It leaves without tidying up, as a killed job does. */
static _Noreturn void run_pipeline(void)
{
    CUVIDDECODECREATEINFO info = test_decoder_info();
    uint8_t decoded[64], inverted[64];
    CUdeviceptr address, frame;
    CUvideodecoder decoder;
    unsigned pitch;

    if (test_join(&context, exit_on_loss) < 0)
        _exit(NOTICED);
    TRY(cuMemAlloc, &address, 4096);
    TRY(cuvidGetDecoderCaps, &(CUVIDDECODECAPS){ cudaVideoCodec_H264 });
    TRY(cuvidCreateDecoder, &decoder, &info);
    TRY(cuvidDecodePicture, decoder, &(CUVIDPICPARAMS){ .intra_pic_flag = 1 });
    TRY(cuvidMapVideoFrame64, decoder, 0, &frame, &pitch, &(CUVIDPROCPARAMS){ 1 });
    TRY(cuMemcpyDtoH, decoded, frame, 64);
    TRY(cuMemcpyAsync, address, frame, 64, NULL);
    TRY(cuvidUnmapVideoFrame64, decoder, frame);
    use_a_kernel(address);
    TRY(cuMemcpyHtoD, address + 64, decoded, 64);
    TRY(cuMemcpyDtoH, inverted, address, 64);
    for (int i = 0; i < 64; i++)
        CHECK((inverted[i] ^ decoded[i]) == 255);
    CHECK(memcmp(decoded, decoded + 32, 32) != 0);
    _exit(TOLERATED);
}

/*
 * Returns the job's exit status. The server must clean up after it, and leave when it is told to.
 */
static int run_with_failure(int number)
{
    char failure[32];
    int status;
    pid_t job;

    remove("failure.log");
    snprintf(failure, sizeof(failure), "*:%d", number);
    setenv("HWSIM_FAIL", failure, 1);
    if (!(job = fork()))
        run_pipeline();
    CHECK(waitpid(job, &status, 0) == job);
    /* Not with SIGTERM, after which a job's clean-up gets only a second. */
    test_stop_servers();
    for (int64_t until = hws_now() + 60 * HWS_SECOND; !file_has("failure.log", "exit: contexts=0");
         hws_sleep(HWS_MILLISECOND))
        if (hws_now() >= until)
            test_fail(__FILE__, __LINE__, "no clean exit with call %d failing", number);
    if (!WIFEXITED(status) || WEXITSTATUS(status) < NOTICED ||
        file_has("failure.log", "violation") || file_has("failure.log", "left over"))
        test_fail(__FILE__, __LINE__, "status %#x with call %d failing", status, number);
    return WEXITSTATUS(status);
}

TEST(each_driver_call_failing_gives_an_error_or_the_right_picture)
{
    char folder[PATH_MAX], log[PATH_MAX + 16];
    int noticed = 0, number = 0, status;

    need_simulator();
    CHECK(getcwd(folder, sizeof(folder)));
    snprintf(log, sizeof(log), "%s/failure.log", folder);
    setenv("HWSIM_LOG", log, 1);
    setenv("HWSIM_TRACE", "1", 1);
    do {
        status = run_with_failure(++number);
        noticed += status == NOTICED;
        /* The server asks for a long list of attributes, all alike. */
        if (file_has("failure.log", "injected: cuDeviceGetAttribute") && number == 20)
            number += HWS_ATTRIBUTE_COUNT - 20;
    } while (file_has("failure.log", "injected"));
    EQUAL(status, TOLERATED);
    CHECK(noticed > 40);
}
