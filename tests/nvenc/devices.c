#include "tests/nvenc/devices.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "server/client/back_end.h"
#include "server/control.h"

#define PATIENCE (60 * HWS_SECOND)

static Device own, served;
static pid_t server;
static char end_cause[HWS_CAUSE_SIZE];
static atomic_bool ended;

static void load(Device *device, const HwsBackEnd *back_end)
{
    CHECK(!back_end->load(&device->driver, HWS_CUDA));
    CHECK(!back_end->load(&device->driver, HWS_NVENC));
    OK(device->driver.cuInit(0));
}

const Device *own_device(void)
{
    need_simulator();
    if (!own.context) {
        load(&own, &hws_native_back_end);
        OK(own.driver.cuCtxCreate(&own.context, 0, 0));
    }
    return &own;
}

static void note_status(void *opaque, int socket, const HwsServerStatus *status)
{
    *(HwsServerStatus *)opaque = *status;
}

/* Until the server answers and has no jobs. */
static HwsServerStatus await_idle_server(void)
{
    int64_t deadline = hws_now() + PATIENCE;
    HwsServerStatus status;

    while (hws_server_visit(note_status, &status, PATIENCE, NULL) != 1 || status.jobs) {
        CHECK(hws_now() < deadline);
        hws_sleep(10 * HWS_MILLISECOND);
    }
    return status;
}

static const char *launcher(void)
{
    const char *path = getenv("HWSLIM_BIN");

    CHECK(path);
    return path;
}

void start_server(void)
{
    need_simulator();
    CHECK((server = fork()) >= 0);
    if (!server) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        execl(launcher(), "hwslim", "server", "run", (char *)NULL);
        _exit(EXIT_FAILURE);
    }
    await_idle_server();
}

static void note_end(const char *cause)
{
    snprintf(end_cause, sizeof(end_cause), "%s", cause);
    ended = true;
}

const char *cause_of_end(void)
{
    for (int64_t deadline = hws_now() + PATIENCE; !ended; hws_sleep(HWS_MILLISECOND))
        CHECK(hws_now() < deadline);
    return end_cause;
}

const Device *served_device(void)
{
    HwsForwarding forwarding = { .lost = note_end };
    const int64_t limits[HWS_LIMIT_COUNT] = { -1, -1, -1 };
    HwsOptions options;

    if (served.context)
        return &served;
    hws_options_init(&options);
    snprintf(forwarding.program, sizeof(forwarding.program), "%s", launcher());
    EQUAL(hws_forwarding_prepare(&forwarding, &test_log), 1);
    load(&served, &hws_forwarding_back_end);
    OK(hws_forwarding_back_end.join_context(&served.context, 0, limits, &options, &test_log));
    return &served;
}

void stop_server(void)
{
    int status;

    CHECK(!ended);
    if (served.context)
        OK(served.driver.cuCtxDestroy(served.context));
    if (own.context)
        OK(own.driver.cuCtxDestroy(own.context));
    EQUAL(await_idle_server().sessions, 0);
    OK(kill(server, SIGTERM));
    EQUAL(waitpid(server, &status, 0), server);
    OK(status);
    CHECK(logged("exit: ") > 0);
    EQUAL(logged("exit: contexts=0 objects=0 "), logged("exit: "));
}

int logged(const char *start)
{
    const char *path = getenv("HWSIM_LOG");
    FILE *file = path ? fopen(path, "r") : NULL;
    char line[300];
    int count = 0;

    CHECK(file);
    while (fgets(line, sizeof(line), file))
        count += hws_starts_with(line, start);
    fclose(file);
    return count;
}
