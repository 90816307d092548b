/* Bad messages, sent to a server of the test's own: each must end its job and no other. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "server/address.h"
#include "server/client/channel.h"
#include "tests/server/harness.h"

#define SIZE 65536

typedef struct Job {
    int control;
    HwsChannel *channel;
    uint64_t own, reply[64]; /* the address of an allocation, and the last reply */
} Job;

/* A job that behaves, through the back end. */
static CUdeviceptr neighbour;

/* Its next call fails the test. This also runs when the test is over and ends the server. */
static void show_loss(const char *cause)
{
    fprintf(stderr, "the neighbour was ended: %s\n", cause);
}

static void check_neighbour(void)
{
    static uint8_t bytes[SIZE];
    CUcontext context;

    if (!neighbour) {
        OK(test_join(&context, show_loss));
        OK(hws_driver.cuMemAlloc(&neighbour, SIZE));
        OK(hws_driver.cuMemsetD8Async(neighbour, 77, SIZE, NULL));
    }
    OK(hws_driver.cuMemcpyDtoH(bytes, neighbour, SIZE));
    for (int i = 0; i < SIZE; i++)
        EQUAL(bytes[i], 77);
}

/* Returns the result, or HWS_ENDED if none came. */
static int send_request(Job *job, const struct iovec *parts, int count)
{
    HwsReplyHead head = { HWS_ENDED };
    const struct iovec reply[] = { { &head, sizeof(head) }, { job->reply, sizeof(job->reply) } };

    OK(hws_wire_send(job->channel->socket, parts, count, NULL, 0));
    CHECK(hws_wire_await(job->channel->socket, hws_now() + 60 * HWS_SECOND));
    hws_wire_receive(job->channel->socket, reply, 2, NULL, 0);
    return head.result;
}

static int call(Job *job, unsigned op, const void *arguments, size_t size)
{
    uint64_t zero = 0;
    HwsRecord record = { op, (uint32_t)size };
    const struct iovec parts[] = { { &zero, sizeof(HwsRequestHead) },
                                   { &record, sizeof(record) },
                                   { (void *)arguments, size },
                                   { &zero, hws_align(size, 8) - size } };

    return send_request(job, parts, HWS_COUNT(parts));
}

#define CALL(job, op, ...) call(job, op, &(__VA_ARGS__), sizeof(__VA_ARGS__))

static void start(Job *job)
{
    check_neighbour();
    job->control = test_join_raw();
    OK(hws_channel_open(&job->channel, job->control));
    OK(CALL(job, HWS_OP_ALLOCATE, (uint64_t){ SIZE }));
    job->own = job->reply[0];
}

/* The job has been told why it was ended, the neighbour is unharmed, and a new job starts. */
static void was_ended(Job *job, const char *reason)
{
    char cause[HWS_CAUSE_SIZE + 1] = "";

    CHECK(hws_wire_await(job->control, hws_now() + 60 * HWS_SECOND));
    hws_wire_receive(job->control, &(struct iovec){ cause, HWS_CAUSE_SIZE }, 1, NULL, 0);
    if (!strstr(cause, reason))
        test_fail(__FILE__, __LINE__, "'%s' is not in '%s'", reason, cause);
    hws_channel_close(&job->channel);
    close(job->control);
    start(job);
}

#define REFUSED(job, reason, op, ...)                                                              \
    (EQUAL(CALL(job, op, __VA_ARGS__), HWS_ENDED), was_ended(job, reason))

static Job job;

TEST(memory_of_another_job_is_out_of_reach)
{
    const char *foreign = "memory that it does not own";

    start(&job);
    OK(CALL(&job, HWS_OP_FILL, (HwsFill){ job.own, SIZE, 1 }));
    REFUSED(&job, foreign, HWS_OP_FILL, (HwsFill){ neighbour, 1, 1 });
    REFUSED(&job, foreign, HWS_OP_FILL, (HwsFill){ job.own, UINT64_C(2) * SIZE, 1 });
    REFUSED(&job, foreign, HWS_OP_FILL, (HwsFill){ job.own - 1, 2, 1 });
    REFUSED(&job, foreign, HWS_OP_FILL, (HwsFill){ job.own + 8, UINT64_MAX - 4, 1 });
    REFUSED(&job, foreign, HWS_OP_DOWNLOAD, (HwsRectangle){ neighbour, 64, 64, 1 });
    REFUSED(&job, foreign, HWS_OP_UPLOAD, (HwsRectangle){ neighbour, 64, 64, 1 });
    REFUSED(&job, foreign, HWS_OP_UPLOAD, (HwsRectangle){ job.own, UINT64_C(2) * SIZE, 64, 2 });
    REFUSED(&job, foreign, HWS_OP_COPY, (HwsCopy){ { job.own, 64, 64, 1 }, neighbour, 64 });
    REFUSED(&job, foreign, HWS_OP_COPY, (HwsCopy){ { neighbour, 64, 64, 1 }, job.own, 64 });
    REFUSED(&job, foreign, HWS_OP_CREATE_TEXTURE, (HwsTextureFormat){ neighbour, 512, 8, 8, 1, 1 });
    REFUSED(&job, foreign, HWS_OP_FREE, (uint64_t){ neighbour });
    REFUSED(&job, "too large", HWS_OP_UPLOAD, (HwsRectangle){ job.own, UINT64_C(1) << 63, 8, 3 });
    REFUSED(&job, "not an allocation", HWS_OP_FREE, (uint64_t){ job.own + 512 });
    OK(CALL(&job, HWS_OP_FREE, job.own));
    REFUSED(&job, foreign, HWS_OP_FILL, (HwsFill){ job.own, 1, 1 });
}

TEST(handles_belong_to_their_job_and_type)
{
    CUVIDDECODECREATEINFO info = test_decoder_info();
    static Job other;
    uint64_t decoder;

    start(&other);
    start(&job);
    OK(CALL(&other, HWS_OP_CREATE_DECODER, info));
    decoder = other.reply[0];
    REFUSED(&job, "a decoder that it does not have", HWS_OP_DESTROY_DECODER, decoder);
    EQUAL(test_server_status().decoders, 1);
    REFUSED(&other, "a module that it does not have", HWS_OP_UNLOAD_MODULE, decoder);
    REFUSED(&job, "a kernel that it does not have", HWS_OP_LAUNCH, (HwsLaunch){ 1 });
    REFUSED(&job, "not a frame of that decoder", HWS_OP_UNMAP, (uint64_t[]){ 1, job.own });
    EVENTUALLY(!test_server_status().decoders);
}

TEST(sizes_are_held_to_their_limits)
{
    CUVIDDECODECREATEINFO info = test_decoder_info();
    static HwsDecoding decoding;
    size_t size = strlen(test_invert_ptx) + 1;

    start(&job);
    EQUAL(CALL(&job, HWS_OP_ALLOCATE, (uint64_t){ UINT64_MAX }), HWS_CUDA_OUT_OF_MEMORY);
    OK(CALL(&job, HWS_OP_ALLOCATE, (uint64_t){ 2 * HWS_MAX_BAND }));
    REFUSED(&job, "more than one band", HWS_OP_DOWNLOAD,
            (HwsRectangle){ job.reply[0], HWS_MAX_BAND, HWS_MAX_BAND, 2 });
    REFUSED(&job, "too large", HWS_OP_LOAD_MODULE, (HwsModuleText){ HWS_BULK_SIZE + 1 });

    memcpy(job.channel->bulk, test_invert_ptx, size);
    OK(CALL(&job, HWS_OP_LOAD_MODULE, (HwsModuleText){ size }));
    OK(CALL(&job, HWS_OP_GET_FUNCTION, (HwsFunctionName){ job.reply[0], "invert" }));
    REFUSED(&job, "do not fit their kernel", HWS_OP_LAUNCH, (HwsLaunch){ job.reply[0] });

    info.ulWidth += UINT64_C(1) << 62;
    EQUAL(CALL(&job, HWS_OP_CREATE_DECODER, info), HWS_CUDA_INVALID_VALUE);
    info = test_decoder_info();
    OK(CALL(&job, HWS_OP_CREATE_DECODER, info));
    decoding = (HwsDecoding){ job.reply[0], { .nBitstreamDataLen = 4, .nNumSlices = 1 } };
    *(unsigned *)job.channel->bulk = 5;
    EQUAL(CALL(&job, HWS_OP_DECODE, decoding), HWS_CUDA_INVALID_VALUE);
    EQUAL(CALL(&job, HWS_OP_MAP, (HwsMapping){ decoding.decoder, 2 }), HWS_CUDA_INVALID_VALUE);
    decoding.picture.nBitstreamDataLen = UINT32_MAX;
    REFUSED(&job, "a picture that is too large", HWS_OP_DECODE, decoding);
}

TEST(malformed_requests_end_their_job)
{
    static uint8_t large[HWS_MAX_REQUEST + 8];
    uint32_t cut_short[] = { 0, 0, HWS_OP_FILL, sizeof(HwsFill), 0, 0 };
    uint32_t not_deferrable[] = { 0, 0, HWS_OP_SYNCHRONIZE, 0, HWS_OP_FLUSH, 0 };

    start(&job);
    REFUSED(&job, "an unknown call", HWS_OP_COUNT, job.own);
    REFUSED(&job, "an unknown call", UINT32_MAX, job.own);
    REFUSED(&job, "bytes of arguments", HWS_OP_FILL, job.own);
    REFUSED(&job, "bytes of arguments", HWS_OP_FLUSH, job.own);
    send_request(&job, &(struct iovec){ large, 3 }, 1);
    was_ended(&job, "malformed");
    send_request(&job, &(struct iovec){ cut_short, sizeof(cut_short) }, 1);
    was_ended(&job, "malformed");
    send_request(&job, &(struct iovec){ not_deferrable, sizeof(not_deferrable) }, 1);
    was_ended(&job, "an unknown call");
    send_request(&job, &(struct iovec){ large, sizeof(large) }, 1);
    was_ended(&job, "a request of over");
}

TEST(memory_that_could_shrink_is_no_channel)
{
    HwsAsk ask = { HWS_ASK_CHANNEL };
    int pair[2], memory = memfd_create("test", 0);

    start(&job);
    OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair));
    OK(ftruncate(memory, HWS_BULK_SIZE));
    OK(hws_wire_send(job.control, &(struct iovec){ &ask, 8 }, 1, (int[]){ pair[0], memory }, 2));
    was_ended(&job, "a malformed channel");
    OK(hws_wire_send(job.control, &(struct iovec){ &ask, 8 }, 1, NULL, 0));
    was_ended(&job, "a malformed channel");
}

TEST(a_job_has_a_limited_number_of_objects)
{
    int count = 1;

    start(&job);
    while (count <= 20000 && CALL(&job, HWS_OP_ALLOCATE, (uint64_t){ 1 }) == 0)
        count++;
    EQUAL(count, 16384);
    was_ended(&job, "which is the limit");
}

TEST(a_job_that_waits_for_calls_that_never_come_is_cleaned_up)
{
    uint32_t request[] = { 5, 0, HWS_OP_FLUSH, 0 };

    start(&job);
    OK(hws_wire_send(job.channel->socket, &(struct iovec){ request, sizeof(request) }, 1, NULL, 0));
    check_neighbour();
    close(job.control);
    EVENTUALLY(test_server_status().jobs == 1);
    EQUAL(hws_wire_receive(job.channel->socket, &(struct iovec){ request, 8 }, 1, NULL, 0), -EPIPE);
}

TEST(nonsense_in_place_of_a_question_closes_the_connection)
{
    const HwsAsk asks[] = { { 0 }, { 99 }, { HWS_ASK_CHANNEL } };
    HwsDescription description;
    HwsAnswer answer;

    check_neighbour();
    for (int i = 0; i < HWS_COUNT(asks); i++)
        EQUAL(hws_server_ask(test_connect(), &asks[i], &answer, sizeof(answer), 60 * HWS_SECOND),
              -EPIPE);
    OK(hws_server_ask(test_connect(), &(HwsAsk){ HWS_ASK_DESCRIBE, -1 }, &description,
                      sizeof(description), 60 * HWS_SECOND));
    EQUAL(description.result, HWS_CUDA_INVALID_DEVICE);
    check_neighbour();
}

/* The test opens its own folders up, so that only the peer's credentials stand in the way. */
TEST(another_user_is_not_served)
{
    char folder[PATH_MAX], name[HWS_SOCKET_NAME_SIZE];
    struct sockaddr_un address = { AF_UNIX };
    HwsServerStatus reply;
    int status, fd;

    if (geteuid())
        test_skip("needs root, to become another user");
    check_neighbour();
    OK(hws_server_folder(folder, false, &hws_stderr));
    snprintf(address.sun_path, sizeof(address.sun_path), "%s", hws_server_name(name, 0));
    if (!fork()) {
        CHECK(!chdir(folder) && !chmod(".", 0755) && !chmod(name, 0777));
        if (setuid(65534) < 0)
            _exit(77);
        CHECK((fd = socket(AF_UNIX, SOCK_SEQPACKET, 0)) >= 0);
        OK(connect(fd, (struct sockaddr *)&address, sizeof(address)));
        EQUAL(
            hws_server_ask(fd, &(HwsAsk){ HWS_ASK_STATUS }, &reply, sizeof(reply), 60 * HWS_SECOND),
            -EPIPE);
        EQUAL(hws_server_connect(".", name), -EPERM);
        _exit(0);
    }
    CHECK(wait(&status) > 0 && !chmod(folder, 0700));
    if (WEXITSTATUS(status) == 77)
        test_skip("cannot become another user");
    EQUAL(status, 0);
}
