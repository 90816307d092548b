#include "core/instance/staging.h"
#include "tests/test.h"

/* Three bands, with a margin on every side. */
enum { WIDTH = 3001, HEIGHT = 1500, MARGIN = 7, PITCH = 3072 };

typedef uint8_t Plane[HEIGHT + 2 * MARGIN][PITCH];

static Plane source, result;
static CUcontext context;
static CUdeviceptr device;
static HwsDriver table;
static HwsStaging staging = { &table, PTHREAD_MUTEX_INITIALIZER };
static const CUDA_MEMCPY2D *meanwhile;
static int calls, failing_call;

/* Stands for the driver, and for another thread that copies while the first is in there. */
static int driver(const CUDA_MEMCPY2D *copy, CUstream stream)
{
    const CUDA_MEMCPY2D *other = meanwhile;

    meanwhile = NULL;
    if (other)
        return hws_staging_copy(&staging, other, stream);
    return ++calls == failing_call ? CUDA_ERROR_UNKNOWN : hws_driver.cuMemcpy2DAsync(copy, stream);
}

static void start(void)
{
    uint32_t seed = 1;

    OK(hws_driver_init(&test_log));
    OK(hws_driver.cuCtxCreate(&context, 0, 0));
    OK(hws_driver.cuMemAlloc(&device, sizeof(Plane)));
    table = hws_driver;
    table.cuMemcpy2DAsync = driver;
    hws_staging_join(&staging, context);
    for (size_t i = 0; i < sizeof(Plane); i++)
        source[i / PITCH][i % PITCH] = (uint8_t)(test_random(&seed) >> 8 | 1);
}

static void finish(void)
{
    hws_staging_leave(&staging, context);
    OK(hws_driver.cuMemFree(device));
    OK(hws_driver.cuCtxDestroy(context));
}

static int copy_plane(bool down, bool overlapping)
{
    const CUDA_MEMCPY2D copy = {
        .srcMemoryType = down ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST,
        .dstMemoryType = down ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE,
        .srcHost = source,
        .dstHost = result,
        .srcDevice = device,
        .dstDevice = device,
        .srcPitch = PITCH,
        .dstPitch = PITCH,
        .srcXInBytes = down ? 1 : MARGIN,
        .dstXInBytes = down ? MARGIN : 1,
        .srcY = down ? 2 : MARGIN,
        .dstY = down ? MARGIN : 2,
        .WidthInBytes = WIDTH,
        .Height = HEIGHT,
    };
    int ret;

    meanwhile = overlapping ? &copy : NULL;
    ret = hws_staging_copy(&staging, &copy, NULL);
    meanwhile = NULL;
    return ret;
}

static void check_round_trip(bool overlapping, int expected_calls)
{
    memset(result, 0, sizeof(result));
    calls = 0;
    OK(copy_plane(false, overlapping));
    OK(copy_plane(true, false));
    EQUAL(calls, expected_calls);
    for (int y = 0; y < HEIGHT + 2 * MARGIN; y++) {
        for (int x = 0; x < PITCH; x++) {
            bool inside = y >= MARGIN && y < MARGIN + HEIGHT && x >= MARGIN && x < MARGIN + WIDTH;
            CHECK(result[y][x] == (inside ? source[y][x] : 0));
        }
    }
}

TEST(copies_go_in_bands_from_when_two_overlap_until_a_while_after)
{
    start();
    check_round_trip(false, 2);
    check_round_trip(true, 6);
    hws_sleep(HWS_SECOND + 10 * HWS_MILLISECOND);
    check_round_trip(false, 2);
    finish();
}

TEST(without_page_locked_memory_the_driver_copies_as_before)
{
    need_simulator();
    setenv("HWSIM_FAIL", "cuMemHostAlloc:1-", 1);
    start();
    check_round_trip(true, 2);
    finish();
}

TEST(a_lone_download_waits_for_the_stream_before_it_enters_the_driver)
{
    need_simulator();
    setenv("HWSIM_FAIL", "cuStreamSynchronize:1", 1);
    start();
    OK(copy_plane(false, false));
    CHECK(copy_plane(true, false));
    EQUAL(calls, 1);
    finish();
}

TEST(a_band_that_fails_ends_the_copy)
{
    start();
    failing_call = 2;
    EQUAL(copy_plane(false, true), CUDA_ERROR_UNKNOWN);
    EQUAL(calls, 2);
    finish();
}
