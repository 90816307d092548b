#include <dirent.h>
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>

#include "core/driver/nvml.h"
#include "tests/media.h"

static int64_t stack_of(CUcontext context)
{
    size_t size;

    OK(hws_cuda_enter(context, &test_log));
    OK(hws_cuda_leave(hws_driver.cuCtxGetLimit(&size, CU_LIMIT_STACK_SIZE), &test_log));
    return (int64_t)size;
}

TEST(avoptions_set_show_and_serialize)
{
    HwslimDevice *device = hwslim_device_alloc(), *copy = hwslim_device_alloc();
    AVDictionary *options =
        dictionary("stack_size=1KiB,share=false,wait=2s,malloc_heap_size=16MiB,other=1");
    char *text;

    OK(av_opt_set_dict(device, &options));
    EQUAL(av_dict_count(options), 1);
    CHECK(av_opt_set(device, "stack_size", "1G", 0) < 0);
    CHECK(av_opt_set(device, "context", "mine", 0) < 0);
    OK(av_opt_show2(device, NULL, AV_OPT_FLAG_VIDEO_PARAM, 0));
    OK(av_opt_serialize(device, 0, 0, &text, '=', ','));
    CHECK(strstr(text, "stack_size=1024,"));
    CHECK(av_set_options_string(copy, text, "=", ",") > 0);
    OK(hwslim_device_open(copy));
    EQUAL(footprint_of(hwslim_device_get(copy)).stack_size, 1024);
    EQUAL(footprint_of(hwslim_device_get(copy)).malloc_heap_size, 16 * HWS_MIB);
    EQUAL(hwslim_device_open(copy), AVERROR(EINVAL));

    OK(av_opt_set(device, "min_free", "lots", 0));
    EQUAL(hwslim_device_open(device), AVERROR(EINVAL));
    SAID("min_free cannot be 'lots'");
    av_free(text);
    av_dict_free(&options);
    hwslim_device_free(&device);
    hwslim_device_free(&copy);
}

TEST(create_leaves_unknown_options_and_refuses_bad_ones)
{
    AVDictionary *options = dictionary("stack_size=256,colour=red");
    AVBufferRef *device;

    EQUAL(hwslim_device_create(&device, "typo", &options), AVERROR(EINVAL));
    EQUAL(hwslim_device_create(&device, "99", &options), AVERROR(ENODEV));
    SAID("there is no GPU 99");
    CHECK(!device && av_dict_count(options) == 2);
    OK(hwslim_device_create(&device, "0", &options));
    CHECK(av_dict_count(options) == 1 && av_dict_get(options, "colour", NULL, 0));
    EQUAL(footprint_of(device).stack_size, 256);
    av_dict_free(&options);
    OK(hwslim_device_unref(&device));
}

TEST(equal_limits_share_a_context_but_not_a_stream)
{
    AVBufferRef *devices[] = { open_device(NULL), open_device("0,stack_size=128"),
                               open_device("0,stack_size=0"), open_device("0,share=0") };

    CHECK(context_of(devices[0]) == context_of(devices[1]));
    CHECK(context_of(devices[0]) != context_of(devices[2]) &&
          context_of(devices[0]) != context_of(devices[3]));
    CHECK(hwslim_device_stream(devices[0]) &&
          hwslim_device_stream(devices[0]) != hwslim_device_stream(devices[1]));
    EQUAL(footprint_of(devices[0]).devices, 2);
    for (int i = 0; i < HWS_COUNT(devices); i++)
        OK(hwslim_device_unref(&devices[i]));
}

TEST(a_stalled_device_does_not_hold_up_its_neighbour)
{
    AVBufferRef *slow = open_device(NULL), *quick = open_device(NULL), *pool;
    AVFrame *in = random_frame(AV_PIX_FMT_NV12, 64, 64, 1), *gpu = av_frame_alloc(),
            *out = av_frame_alloc();
    sem_t gate;

    CHECK(hwslim_pool_create(&pool, quick, AV_PIX_FMT_NV12, 64, 64, HWS_MIB, 0) > 0);
    OK(av_hwframe_get_buffer(pool, gpu, 0));
    stall(slow, hwslim_device_stream(slow), &gate);
    OK(av_hwframe_transfer_data(gpu, in, 0));
    OK(av_hwframe_transfer_data(out, gpu, 0));
    EQUAL(hws_driver.cuStreamQuery(hwslim_device_stream(slow)), CUDA_ERROR_NOT_READY);
    sem_post(&gate);
    CHECK(same_pixels(in, out));
    av_frame_free(&in);
    av_frame_free(&gpu);
    av_frame_free(&out);
    av_buffer_unref(&pool);
    OK(hwslim_device_unref(&slow));
    OK(hwslim_device_unref(&quick));
}

TEST(the_device_is_on_the_gpu_that_was_named)
{
    AVBufferRef *by_index, *by_uuid;
    CUdevice gpu;

    need_simulator();
    setenv("HWSIM_GPUS", "3", 1);
    by_index = open_device("2");
    by_uuid = open_device("GPU-a2");
    CHECK(context_of(by_index) == context_of(by_uuid));
    OK(hwslim_device_push(by_index));
    OK(hws_driver.cuCtxGetDevice(&gpu));
    OK(hwslim_device_pop(by_index));
    EQUAL(gpu, 2);
    av_buffer_unref(&by_index);
    av_buffer_unref(&by_uuid);
}

TEST(the_primary_context_changes_only_on_request)
{
    AVBufferRef *device;
    CUcontext primary;

    setenv("HWSLIM", "stack_size=16", 1);
    OK(hws_driver_init(&test_log));
    OK(hws_driver.cuDevicePrimaryCtxRetain(&primary, 0)); /* with flags that FFmpeg would refuse */
    device = open_device("0,context=primary");
    CHECK(context_of(device) == primary && footprint_of(device).borrowed);
    EQUAL(footprint_of(device).context_size, HWSLIM_UNKNOWN);
    OK(hwslim_device_unref(&device));
    EQUAL(stack_of(primary), 1024);

    device = open_device("0,context=primary,stack_size=256");
    OK(hwslim_device_unref(&device));
    EQUAL(stack_of(primary), 256);
    OK(hws_driver.cuDevicePrimaryCtxRelease(0));
}

TEST(the_current_context_is_borrowed_and_survives)
{
    AVBufferRef *device;
    CUcontext own, current;

    EQUAL(hwslim_device_create(&device, "context=current", NULL), AVERROR(EINVAL));
    SAID("no current context");
    OK(hws_driver_init(&test_log));
    OK(hws_driver.cuCtxCreate(&own, 0, 0));
    device = open_device("context=current");
    CHECK(context_of(device) == own);
    OK(hwslim_device_unref(&device));
    OK(hws_driver.cuCtxGetCurrent(&current));
    CHECK(current == own);
    EQUAL(stack_of(own), 1024);
    OK(hws_driver.cuCtxDestroy(own));
}

/* plugin_test.sh runs this one under the launcher too. */
TEST(explicit_options_win_over_the_environment)
{
    HwslimDevice *device = (setenv("HWSLIM", "stack_size=64,share=0", 0), hwslim_device_alloc());
    AVBufferRef *inherited = open_device(NULL), *own = open_device("0,stack_size=512,share=1");

    EQUAL(footprint_of(inherited).stack_size, 64);
    EQUAL(footprint_of(own).stack_size, 512);
    OK(av_opt_set(device, "stack_size", "512", 0));
    OK(av_opt_set(device, "share", "1", 0));
    OK(hwslim_device_open(device));
    CHECK(context_of(hwslim_device_get(device)) == context_of(own));
    hwslim_device_free(&device);
    av_buffer_unref(&inherited);
    av_buffer_unref(&own);
}

TEST(closing_tells_of_a_forgotten_frame)
{
    HwslimDevice *device = hwslim_device_alloc();
    AVFrame *frame = av_frame_alloc();
    AVBufferRef *pool;

    OK(hwslim_device_open(device));
    CHECK(hwslim_pool_create(&pool, hwslim_device_get(device), AV_PIX_FMT_NV12, 64, 64, HWS_MIB,
                             0) > 0);
    OK(av_hwframe_get_buffer(pool, frame, 0));
    av_buffer_unref(&pool);
    CHECK(hwslim_device_close(device) > 0);
    av_frame_free(&frame);
    CHECK(!on_simulator() || sim_count("objects") == 0);
    OK(hwslim_device_open(device));
    OK(hwslim_device_close(device));
    hwslim_device_free(&device);
}

TEST(a_faulted_context_is_not_handed_out_again)
{
    AVBufferRef *first, *second;

    need_simulator();
    first = open_device(NULL);
    ((void (*)(CUcontext))test_driver_function("hwsim_fault"))(context_of(first));
    second = open_device(NULL);
    CHECK(context_of(first) != context_of(second));
    EQUAL(footprint_of(first).stack_size, HWSLIM_UNKNOWN);
    av_buffer_unref(&first);
    av_buffer_unref(&second);
    EQUAL(sim_count("objects"), 0);
}

TEST(a_refused_limit_is_named_and_leaves_nothing)
{
    AVBufferRef *device;

    CHECK(hwslim_device_create(&device, "0,stack_size=512KiB", NULL) < 0);
    SAID("the driver refuses stack_size=524288");
    CHECK(!on_simulator() || sim_count("objects") == 0);
}

TEST(without_nvml_the_size_is_unknown)
{
    AVBufferRef *device;

    need_simulator();
    sim_fail("nvmlInit_v2");
    device = open_device(NULL);
    EQUAL(footprint_of(device).context_size, HWSLIM_UNKNOWN);
    EQUAL(footprint_of(device).saved, 231 * HWS_MIB);
    EQUAL(footprint_of(device).gpu_total - footprint_of(device).gpu_free, 296 * HWS_MIB);
    av_buffer_unref(&device);
    EQUAL(hwslim_device_create(&device, "0,min_free=1MiB", NULL), AVERROR(ENOSYS));
}

/* Inverts a row of bytes by way of a 4000-byte table on the stack, in which entry i is ~i. */
static const char deep_ptx[] =
    ".version 6.0\n.target sm_50\n.address_size 64\n"
    ".visible .entry invert_deeply(.param .u64 pixels, .param .u32 pitch, .param .u32 width, "
    ".param .u32 height)\n"
    "{ .local .align 4 .b8 table[4000]; .reg .pred more; .reg .u32 i, a, n; .reg .u64 base, entry, "
    "address;\n"
    "  mov.u64 base, table; mov.u32 i, 0; ld.param.u32 n, [pitch];\n"
    "fill: mad.wide.u32 entry, i, 4, base; not.b32 a, i; st.local.u32 [entry], a;\n"
    "  add.u32 i, i, 1; setp.lt.u32 more, i, n; @more bra fill;\n"
    "  mov.u32 i, %tid.x; ld.param.u64 address, [pixels]; mad.wide.u32 address, i, 1, address;\n"
    "  ld.global.u8 a, [address]; mad.wide.u32 entry, a, 4, base; ld.local.u32 a, [entry+2048];\n"
    "  st.global.u8 [address], a; ret; }\n";

TEST(a_deep_kernel_regrows_the_stack)
{
    AVBufferRef *device = open_device("0,stack_size=0");
    HwslimFootprint before = footprint_of(device), after;
    int pitch = 1000, width = 256, height = 1;
    CUdeviceptr pixels;
    void *parameters[] = { &pixels, &pitch, &width, &height };
    CUfunction kernel;
    CUmodule module;
    uint8_t row[256];

    for (int i = 0; i < width; i++)
        row[i] = (uint8_t)i;
    OK(hwslim_device_push(device));
    OK(hws_driver.cuModuleLoadData(&module, deep_ptx));
    OK(hws_driver.cuModuleGetFunction(&kernel, module, "invert_deeply"));
    OK(hws_driver.cuMemAlloc(&pixels, pitch));
    write_gpu(device, (void *)(uintptr_t)pixels, pitch, row, width, 1);
    OK(hws_driver.cuLaunchKernel(kernel, 1, 1, 1, width, 1, 1, 0, hwslim_device_stream(device),
                                 parameters, NULL));
    read_gpu(device, row, (void *)(uintptr_t)pixels, pitch, width, 1);
    OK(hwslim_device_pop(device));
    for (int i = 0; i < width; i++)
        EQUAL(row[i], 255 - i);

    after = footprint_of(device);
    printf("stack %d to %d bytes, saving %d to %d MiB\n", (int)before.stack_size,
           (int)after.stack_size, hws_mib(before.saved), hws_mib(after.saved));
    CHECK(before.stack_size == 0 && before.saved > 0);
    CHECK(after.stack_size >= 4000 && after.saved < 0);
    OK(hwslim_device_unref(&device));
}

static void *open_and_close(void *opaque)
{
    for (int i = 0; i < 10; i++) {
        AVBufferRef *device = open_device(i % 2 ? "0,stack_size=0" : NULL);
        EQUAL(footprint_of(device).stack_size, i % 2 ? 0 : 128);
        OK(hwslim_device_unref(&device));
    }
    return NULL;
}

TEST(threads_open_and_close_at_once)
{
    pthread_t threads[8];

    for (int i = 0; i < HWS_COUNT(threads); i++)
        OK(pthread_create(&threads[i], NULL, open_and_close, NULL));
    for (int i = 0; i < HWS_COUNT(threads); i++)
        OK(pthread_join(threads[i], NULL));
    CHECK(!on_simulator() || sim_count("objects") == 0);
}

typedef struct Holdings {
    int64_t gpu, heap, mappings, descriptors;
} Holdings;

static Holdings take_stock(void)
{
    Holdings holdings = { .heap = (int64_t)mallinfo2().uordblks };
    FILE *maps = fopen("/proc/self/maps", "r");
    DIR *descriptors = opendir("/proc/self/fd");
    HwsGpu gpu;

    CHECK(maps && descriptors);
    for (int c; (c = fgetc(maps)) != EOF;)
        holdings.mappings += c == '\n';
    while (readdir(descriptors))
        holdings.descriptors++;
    fclose(maps);
    closedir(descriptors);
    OK(hws_gpu_get(&gpu, 0, &test_log));
    CHECK(hws_nvml_memory(&gpu).free != HWS_UNKNOWN);
    holdings.gpu = -hws_nvml_memory(&gpu).free;
    return holdings;
}

static void run_rounds(int rounds)
{
    for (int i = 0; i < rounds; i++) {
        AVBufferRef *device = open_device(NULL), *pool;

        CHECK(hwslim_pool_create(&pool, device, AV_PIX_FMT_NV12, 640, 360, 2 * HWS_MIB,
                                 HWSLIM_POOL_PREALLOCATE) > 0);
        av_buffer_unref(&pool);
        OK(hwslim_device_unref(&device));
    }
}

static void check_rounds(int rounds)
{
    Holdings before, after;

    run_rounds(5);
    take_stock();
    before = take_stock();
    run_rounds(rounds);
    after = take_stock();
    printf("after %d rounds: GPU %+lld bytes, heap %+lld bytes, mappings %+d, descriptors %+d\n",
           rounds, (long long)(after.gpu - before.gpu), (long long)(after.heap - before.heap),
           (int)(after.mappings - before.mappings), (int)(after.descriptors - before.descriptors));
    CHECK(llabs(after.gpu - before.gpu) <= 2 * HWS_MIB);
    CHECK(after.descriptors <= before.descriptors);
    /* Sanitizers map as they go. */
    CHECK(after.mappings <= before.mappings || dlsym(RTLD_DEFAULT, "__sanitizer_set_report_path"));
    /* The real driver's heap is its own affair. */
    CHECK(!on_simulator() || after.heap - before.heap < 16 * HWS_KIB);
}

/* A real context takes a fifth of a second to make, so there the long run is a slow test. */
TEST(rounds_of_opening_leave_nothing_alone)
{
    check_rounds(on_simulator() ? 500 : 40);
}

TEST(five_hundred_rounds_leave_nothing_alone_slow)
{
    check_rounds(500);
}

TEST(seventy_thousand_rounds_leave_nothing_slow)
{
    need_simulator();
    check_rounds(70000);
}
