/*
 * The layers from several threads. They stand on a driver of the test's own, which takes no lock:
 * the simulator's would order all the threads, and so hide races from the thread sanitizer.
 */
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>

#include "core/instance/memory.h"
#include "core/instance/staging.h"
#include "core/nvdec/decoder.h"
#include "tests/test.h"

#define RELAXED memory_order_relaxed

enum { THREADS = 4, PITCH = 512, ROWS = 64, PICTURES = 2000 };

static HwsDriver table;
static HwsProcess process;
static HwsInstance *instance;
static HwsDecoder *decoder;

/* The driver's side. A surface holds the serial of its picture, and mapping puts that in output. */
static atomic_int surfaces[HWS_MAX_SURFACES], surface_count, mapping, mapped, last_serial,
    live_allocations;
static _Alignas(8) char output[PITCH * ROWS * 3 / 2];
static sem_t *inside_map;

static int create(CUvideodecoder *handle, CUVIDDECODECREATEINFO *info)
{
    surface_count = (int)info->ulNumDecodeSurfaces;
    *handle = &table;
    return 0;
}

static int reconfigure(CUvideodecoder handle, CUVIDRECONFIGUREDECODERINFO *format)
{
    CHECK(!atomic_load_explicit(&mapping, RELAXED));
    atomic_store_explicit(&surface_count, (int)format->ulNumDecodeSurfaces, RELAXED);
    return 0;
}

static int decode_picture(CUvideodecoder handle, CUVIDPICPARAMS *picture)
{
    int serial;

    memcpy(&serial, picture->pBitstreamData, sizeof(serial));
    CHECK(picture->CurrPicIdx < atomic_load_explicit(&surface_count, RELAXED));
    sched_yield();
    EQUAL(atomic_exchange_explicit(&last_serial, serial, RELAXED), serial - 1);
    atomic_store_explicit(&surfaces[picture->CurrPicIdx], serial, RELAXED);
    return 0;
}

static int map_frame(CUvideodecoder handle, int surface, CUdeviceptr *pixels, unsigned *pitch,
                     CUVIDPROCPARAMS *params)
{
    int serial = atomic_load_explicit(&surfaces[surface], RELAXED);

    CHECK(!atomic_exchange_explicit(&mapped, 1, RELAXED)); /* there is one output surface */
    atomic_fetch_add_explicit(&mapping, 1, RELAXED);
    if (inside_map) {
        sem_post(inside_map);
        hws_sleep(100 * HWS_MILLISECOND);
    }
    sched_yield();
    memcpy(output, &serial, sizeof(serial));
    atomic_fetch_sub_explicit(&mapping, 1, RELAXED);
    *pixels = (uintptr_t)output;
    *pitch = PITCH;
    return 0;
}

static int unmap_frame(CUvideodecoder handle, CUdeviceptr pixels)
{
    atomic_store_explicit(&mapped, 0, RELAXED);
    return 0;
}

static int destroy(CUvideodecoder handle)
{
    return 0;
}

static int allocate(CUdeviceptr *address, size_t size)
{
    atomic_fetch_add_explicit(&live_allocations, 1, RELAXED);
    sched_yield();
    *address = (uintptr_t)malloc(size);
    return 0;
}

static int release(CUdeviceptr address)
{
    atomic_fetch_sub_explicit(&live_allocations, 1, RELAXED);
    free((void *)(uintptr_t)address);
    return 0;
}

static int copy_flat(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    memcpy((void *)(uintptr_t)to, (void *)(uintptr_t)from, sizeof(int));
    return 0;
}

static int current_device(CUdevice *device)
{
    *device = 0;
    return 0;
}

static void start(const char *options)
{
    HwsSetup setup = { &process, &table, hws_stderr, .default_name = "test" };

    OK(hws_driver_init(&test_log));
    OK(hws_driver_load(HWS_NVDEC, &test_log));
    table = hws_driver;
    table.cuCtxGetDevice = current_device;
    table.cuMemAlloc = allocate;
    table.cuMemFree = release;
    table.cuMemcpyAsync = copy_flat;
    table.cuvidCreateDecoder = create;
    table.cuvidDestroyDecoder = destroy;
    table.cuvidReconfigureDecoder = reconfigure;
    table.cuvidDecodePicture = decode_picture;
    table.cuvidMapVideoFrame64 = map_frame;
    table.cuvidUnmapVideoFrame64 = unmap_frame;
    hws_options_init(&setup.options);
    OK(hws_options_parse(&setup.options, options, HWS_IN_ANY, &test_log));
    hws_process_init(&process, &setup.options);
    CHECK(instance = hws_instance_new(&setup));
}

static void start_decoder(cudaVideoCodec codec, int outputs)
{
    const CUVIDDECODECREATEINFO info = { PITCH,
                                         ROWS,
                                         HWS_MAX_SURFACES,
                                         codec,
                                         .ulTargetWidth = PITCH,
                                         .ulTargetHeight = ROWS,
                                         .ulNumOutputSurfaces = outputs };
    CUvideodecoder handle;

    start("");
    OK(hws_decoder_create(&decoder, instance, &handle, &info));
    if (surface_count > 1)
        test_skip("this driver cannot grow decoders");
}

static void finish(void)
{
    if (decoder)
        OK(hws_decoder_destroy(decoder));
    EQUAL(hws_instance_summary(instance).usage.current, 0);
    EQUAL(live_allocations, 0);
    hws_instance_close(&instance);
}

static void run_threads(void *(*function)(void *), void (*meanwhile)(void))
{
    pthread_t threads[THREADS];

    for (intptr_t i = 0; i < THREADS; i++)
        OK(pthread_create(&threads[i], NULL, function, (void *)i));
    if (meanwhile)
        meanwhile();
    for (int i = 0; i < THREADS; i++)
        OK(pthread_join(threads[i], NULL));
}

/* FFmpeg's side. Pictures refer to no other, so each frees its surface once it is read. */
static void decode(int number, int serial)
{
    const unsigned offset = 0;
    CUVIDPICPARAMS picture = { .CurrPicIdx = number,
                               .nBitstreamDataLen = sizeof(serial),
                               .pBitstreamData = (const unsigned char *)&serial,
                               .nNumSlices = 1,
                               .pSliceDataOffsets = &offset };

    memset(&picture.CodecSpecific, 0xff, sizeof(picture.CodecSpecific));
    OK(hws_decoder_decode(decoder, &picture));
}

static void show(int number, int serial)
{
    CUVIDPROCPARAMS params = { 0 };
    CUdeviceptr pixels;
    unsigned pitch;

    OK(hws_decoder_map(decoder, number, &pixels, &pitch, &params));
    sched_yield();
    EQUAL(*(const int *)(uintptr_t)pixels, serial);
    OK(hws_decoder_unmap(decoder, pixels));
}

static void *show_first(void *unused)
{
    show(0, 1);
    return NULL;
}

TEST(growth_waits_for_a_frame_that_is_being_mapped)
{
    static sem_t entered;
    pthread_t thread;

    start_decoder(cudaVideoCodec_VP9, 1);
    decode(0, 1);
    OK(sem_init(inside_map = &entered, 0, 0));
    OK(pthread_create(&thread, NULL, show_first, NULL));
    OK(sem_wait(&entered));
    decode(1, 2);
    EQUAL(surface_count, 2);
    OK(pthread_join(thread, NULL));
    finish();
}

static void *show_own_picture(void *number)
{
    for (int round = 0; round < PICTURES / THREADS; round++)
        show((int)(intptr_t)number, (int)(intptr_t)number + 1);
    return NULL;
}

TEST(threads_map_at_once_through_one_output_surface)
{
    start_decoder(cudaVideoCodec_VP9, 8);
    for (int number = 0; number < THREADS; number++)
        decode(number, number + 1);
    run_threads(show_own_picture, NULL);
    finish();
}

/* Each reader has a number of its own, which passes between it and the decoding thread. */
static sem_t decoded[THREADS], shown[THREADS];

static void *read_pictures(void *opaque)
{
    int number = (int)(intptr_t)opaque;

    for (int serial = number + 1; serial <= PICTURES; serial += THREADS) {
        OK(sem_wait(&decoded[number]));
        show(number, serial);
        OK(sem_post(&shown[number]));
    }
    return NULL;
}

static void decode_pictures(void)
{
    for (int serial = 1; serial <= PICTURES; serial++) {
        int number = (serial - 1) % THREADS;

        OK(sem_wait(&shown[number]));
        decode(number, serial);
        OK(sem_post(&decoded[number]));
    }
}

TEST(surfaces_are_reused_while_other_threads_read)
{
    start_decoder(cudaVideoCodec_HEVC, 8);
    for (int i = 0; i < THREADS; i++)
        OK(sem_init(&decoded[i], 0, 0) | sem_init(&shown[i], 0, 1));
    run_threads(read_pictures, decode_pictures);
    CHECK(surface_count <= THREADS);
    finish();
}

static void *allocate_against_the_cap(void *unused)
{
    for (int round = 0; round < 500; round++) {
        CUdeviceptr address;

        if (hws_memory_allocate(instance, &address, 2 * HWS_MIB))
            continue;
        CHECK(atomic_load_explicit(&live_allocations, RELAXED) <= 2);
        OK(hws_memory_free(instance, address));
    }
    return NULL;
}

TEST(threads_never_pass_a_cap_together)
{
    start("max_memory=5MiB");
    run_threads(allocate_against_the_cap, NULL);
    CHECK(hws_instance_summary(instance).usage.peak >= 2 * HWS_MIB);
    CHECK(hws_instance_summary(instance).usage.peak <= 4 * HWS_MIB);
    finish();
}

static HwsStaging staging = { &table, PTHREAD_MUTEX_INITIALIZER };
static CUcontext context;
static atomic_int pinned_count;

static int current_context(CUcontext *handle)
{
    *handle = context;
    return 0;
}

static int allocate_pinned(void **data, size_t size, unsigned flags)
{
    int index = atomic_fetch_add_explicit(&pinned_count, 1, RELAXED);

    CHECK(index < THREADS); /* no thread needs two */
    *data = malloc(size);
    return 0;
}

static int free_pinned(void *data)
{
    pinned_count--;
    free(data);
    return 0;
}

static int copy_plane(const CUDA_MEMCPY2D *copy, CUstream stream)
{
    bool down = copy->dstMemoryType == CU_MEMORYTYPE_HOST;

    sched_yield();
    memcpy(down ? copy->dstHost : (void *)(uintptr_t)copy->dstDevice,
           down ? (void *)(uintptr_t)copy->srcDevice : copy->srcHost, copy->WidthInBytes);
    sched_yield();
    return 0;
}

static int synchronize(CUstream stream)
{
    return 0;
}

static void *make_round_trips(void *number)
{
    for (int64_t round = 0; round < 2000; round++) {
        int64_t sent = round * THREADS + (intptr_t)number, on_gpu, back;
        CUDA_MEMCPY2D copy = { .srcMemoryType = CU_MEMORYTYPE_HOST,
                               .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                               .srcHost = &sent,
                               .dstHost = &back,
                               .srcDevice = (uintptr_t)&on_gpu,
                               .dstDevice = (uintptr_t)&on_gpu,
                               .srcPitch = sizeof(sent),
                               .dstPitch = sizeof(sent),
                               .WidthInBytes = sizeof(sent),
                               .Height = 1 };

        OK(hws_staging_copy(&staging, &copy, NULL));
        copy.srcMemoryType = CU_MEMORYTYPE_DEVICE;
        copy.dstMemoryType = CU_MEMORYTYPE_HOST;
        OK(hws_staging_copy(&staging, &copy, NULL));
        EQUAL(back, sent);
    }
    return NULL;
}

TEST(threads_stage_their_copies_in_buffers_of_their_own)
{
    start("");
    OK(hws_driver.cuCtxCreate(&context, 0, 0));
    table.cuCtxGetCurrent = current_context;
    table.cuMemHostAlloc = allocate_pinned;
    table.cuMemFreeHost = free_pinned;
    table.cuMemcpy2DAsync = copy_plane;
    table.cuStreamSynchronize = synchronize;
    hws_staging_join(&staging, context);
    run_threads(make_round_trips, NULL);
    CHECK(pinned_count > 0);
    hws_staging_leave(&staging, context);
    EQUAL(pinned_count, 0);
    OK(hws_driver.cuCtxDestroy(context));
    finish();
}
