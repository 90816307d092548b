/* Parts of the server on their own: the heap, the wait for room and the reader of PTX. */
#include <sys/socket.h>
#include <unistd.h>

#include "server/daemon/heap.h"
#include "server/daemon/job.h"
#include "server/daemon/ptx.h"
#include "tests/test.h"

static HwsHeap heap;

static void open_context(void)
{
    CUcontext context;

    OK(hws_driver_init(&hws_stderr));
    OK(hws_driver.cuCtxCreate(&context, 0, 0));
}

TEST(blocks_never_overlap_and_all_slabs_go_back)
{
    static HwsBlock blocks[60];
    uint32_t seed = 1;

    open_context();
    for (int round = 0; round < 2000; round++) {
        HwsBlock *block = &blocks[test_random(&seed) % HWS_COUNT(blocks)];
        size_t size = 1 + test_random(&seed) % (round % 3 ? 12 * HWS_MIB : 5000);

        if (block->size)
            hws_heap_free(&heap, block);
        OK(hws_heap_allocate(&heap, block, size));
        CHECK(block->size >= size && block->address % 512 == 0);
        /* The simulator refuses a range that is not within one allocation. */
        OK(hws_driver.cuMemsetD8Async(block->address + block->size - 1, 0, 1, NULL));
        OK(hws_driver.cuStreamSynchronize(NULL));
        for (const HwsBlock *other = blocks; other < blocks + HWS_COUNT(blocks); other++)
            CHECK(other == block || other->address >= block->address + block->size ||
                  other->address + other->size <= block->address);
        hws_heap_trim(&heap, 0, round % 2);
    }
    for (int i = 0; i < HWS_COUNT(blocks); i++)
        hws_heap_free(&heap, &blocks[i]);
    EQUAL(hws_heap_trim(&heap, 60 * HWS_SECOND, 1), 0);
    hws_heap_trim(&heap, 0, 1000);
    EQUAL(heap.bytes, 0);
}

/* As a job's thread does, except that it never notices by itself that the job has gone. */
static void *close_once_ended(void *opaque)
{
    HwsJob *job = opaque;

    while (!job->ended)
        hws_sleep(HWS_MILLISECOND);
    OK(hws_cuda_enter(job->shared->handle, &hws_stderr));
    hws_job_close(job);
    OK(hws_cuda_leave(0, &hws_stderr));
    return NULL;
}

TEST(a_job_that_runs_short_waits_for_one_whose_death_is_unnoticed)
{
    HwsJoining joining = { .wait = 60 * HWS_SECOND };
    int dead_pair[2], living_pair[2];
    HwsJob dead, living;
    HwsShared *shared;
    pthread_t thread;

    for (int i = 0; i < HWS_LIMIT_COUNT; i++)
        joining.limits[i] = -1;
    OK(hws_driver_init(&hws_stderr));
    OK(hws_shared_open(&shared, 0, &joining, &hws_stderr));
    OK(hws_cuda_enter(shared->handle, &hws_stderr));
    OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, dead_pair));
    OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, living_pair));
    OK(hws_job_open(&dead, shared, dead_pair[0]));
    OK(hws_job_open(&living, shared, living_pair[0]));
    OK(pthread_create(&thread, NULL, close_once_ended, &dead));

    close(dead_pair[1]);
    CHECK(hws_job_await_room(&living));
    CHECK(dead.ended && !living.ended);
    EQUAL(shared->dying, 0);

    pthread_join(thread, NULL);
    hws_job_stop(&living, NULL);
    hws_job_close(&living);
    OK(hws_cuda_leave(0, &hws_stderr));
    hws_shared_close(&shared);
}

TEST(a_cameras_frames_take_little_more_than_their_size)
{
    static const size_t sizes[] = { 3342336, 3342336, 1658880, 1658880, 1658880, 829440, 5120 };
    static HwsBlock blocks[20][HWS_COUNT(sizes)];
    int64_t total = 0;

    open_context();
    for (int job = 0; job < HWS_COUNT(blocks); job++) {
        for (int i = 0; i < HWS_COUNT(sizes); i++) {
            OK(hws_heap_allocate(&heap, &blocks[job][i], sizes[i]));
            total += (int64_t)sizes[i];
        }
    }
    CHECK(heap.bytes < total * 108 / 100);
}

TEST(a_nearly_full_card_gets_no_larger_slab_than_a_block_needs)
{
    HwsBlock small, frame;
    CUdeviceptr ballast;
    size_t free, total;

    need_simulator();
    open_context();
    OK(hws_driver.cuMemGetInfo(&free, &total));
    OK(hws_driver.cuMemAlloc(&ballast, free - 200 * HWS_MIB));
    OK(hws_heap_allocate(&heap, &small, 5120));
    EQUAL(heap.bytes, 2 * HWS_MIB);
    OK(hws_heap_allocate(&heap, &frame, 3342336));
    EQUAL(heap.bytes, 6 * HWS_MIB);
}

static int read_ptx(HwsSignature *signature, const char *text, const char *name)
{
    return hws_ptx_signature(signature, text, strlen(text) + 1, name);
}

TEST(parameters_are_read_as_compilers_write_them)
{
    const char *text =
        ".visible .entry scale_uv(.param .u8 a)\n{}\n"
        ".visible .entry scale(\n\t.param .u64 .ptr .global .align 1 scale_param_0,\n"
        "\t.param .align 16 .b8 scale_param_1[104],\n\t.param .f32 x, .param .s16 y\n)"
        "\n{}\n.entry none()\n{}\n.entry\tbare\n{}";
    HwsSignature s;

    OK(read_ptx(&s, text, "scale"));
    CHECK(s.count == 4 && s.sizes[0] == 8 && s.sizes[1] == 104 && s.sizes[2] == 4 &&
          s.sizes[3] == 2);
    EQUAL(s.packed_size, 128);
    OK(read_ptx(&s, text, "none") || s.count);
    OK(read_ptx(&s, text, "bare") || s.count);
    EQUAL(read_ptx(&s, text, "scal"), -ENOENT);
}

TEST(parameters_that_are_odd_or_too_large_are_refused)
{
    static const char *const texts[] = {
        ".entry k(.param .b8 a[4097])",
        ".entry k(.param .b8 a[4090], .param .u8 b)",
        ".entry k(.param .b64 a[2305843009213693953])",
        ".entry k(.param .texref a)",
        ".entry k(.param .v2 .u32 a)",
        ".entry k(.param .u32 a",
        ".entry k(.param .u32 a,",
    };
    HwsSignature signature;

    for (int i = 0; i < HWS_COUNT(texts); i++)
        EQUAL(read_ptx(&signature, texts[i], "k"), -EINVAL);
}
