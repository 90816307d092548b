#include "tests/nvenc/devices.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/server/harness.h"

static Device own, served;
static pid_t server;
static char end_cause[HWS_CAUSE_SIZE];
static atomic_bool ended;

const Device *own_device(void)
{
    need_simulator();
    if (!own.context) {
        CHECK(!hws_native_back_end.load(&own.driver, HWS_CUDA));
        CHECK(!hws_native_back_end.load(&own.driver, HWS_NVENC));
        OK(own.driver.cuInit(0));
        OK(own.driver.cuCtxCreate(&own.context, 0, 0));
    }
    return &own;
}

void start_server(void)
{
    const char *launcher = getenv("HWSLIM_BIN");

    need_simulator();
    CHECK(launcher && (server = fork()) >= 0);
    if (!server) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        execl(launcher, "hwslim", "server", "run", (char *)NULL);
        _exit(EXIT_FAILURE);
    }
    EVENTUALLY(test_server_status().pid);
}

static void note_end(const char *cause)
{
    snprintf(end_cause, sizeof(end_cause), "%s", cause);
    ended = true;
}

const char *cause_of_end(void)
{
    EVENTUALLY(ended);
    return end_cause;
}

const Device *served_device(void)
{
    if (!served.context) {
        OK(test_join(&served.context, note_end));
        OK(hws_driver_load(HWS_NVENC, &test_log));
        served.driver = hws_driver;
    }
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
    EVENTUALLY(!test_server_status().jobs);
    EQUAL(test_server_status().sessions, 0);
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
