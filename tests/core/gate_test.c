#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/instance/gate.h"
#include "tests/test.h"

static HwsGpu gpu;

static void start(const char *memory)
{
    need_simulator();
    setenv("HWSIM_MEMORY_MIB", memory, 1);
    OK(hws_driver_init(&test_log));
    OK(hws_gpu_get(&gpu, 0, &test_log));
}

static int admit(HwsClaim *claim, const char *text)
{
    HwsOptions options;

    hws_options_init(&options);
    OK(hws_options_parse(&options, text, HWS_IN_ANY, &test_log));
    return hws_gate_admit(claim, &gpu, &options, 0,
                          &(HwsWait){ hws_now() + options.value[HWS_OPT_WAIT] }, &test_log);
}

static bool gets_turn(void)
{
    HwsLockFile turn = { 0 };

    hws_gate_take_turn(&turn, &gpu, &(HwsWait){ hws_now() + 50 * HWS_MILLISECOND }, &test_log);
    hws_lockfile_close(&turn);
    return !test_said("starting without");
}

/* Returns when a child has taken the turn, and then made a child of its own if asked to. */
static pid_t start_holder(bool with_child)
{
    HwsLockFile turn = { 0 };
    int ready[2];
    pid_t pid;
    char byte;

    OK(pipe(ready));
    if (!(pid = fork())) {
        setpgid(0, 0);
        hws_gate_take_turn(&turn, &gpu, &(HwsWait){ hws_now() + HWS_SECOND }, NULL);
        if (!with_child || !fork())
            CHECK(write(ready[1], "", 1) == 1);
        sleep(30);
        _exit(0);
    }
    CHECK(read(ready[0], &byte, 1) == 1);
    return pid;
}

TEST(a_stopped_holder_delays_and_a_killed_one_does_not)
{
    pid_t holder;

    start("1000");
    holder = start_holder(false);
    kill(holder, SIGSTOP);
    CHECK(!gets_turn());
    kill(holder, SIGKILL);
    waitpid(holder, NULL, 0);
    CHECK(gets_turn());
}

TEST(a_child_does_not_inherit_the_turn)
{
    pid_t holder;
    bool got;

    start("1000");
    holder = start_holder(true);
    CHECK(!gets_turn());
    kill(holder, SIGKILL);
    waitpid(holder, NULL, 0);
    got = gets_turn();
    OK(kill(-holder, SIGKILL)); /* its child was alive */
    CHECK(got);
}

TEST(admitted_jobs_count_until_they_settle_or_go)
{
    HwsClaim a = { 0 }, b = { 0 }, c = { 0 };

    start("1000");
    OK(admit(&a, "min_free=400MiB"));
    OK(admit(&b, "min_free=400MiB"));
    EQUAL(admit(&c, "min_free=400MiB,wait=0"), -ENOMEM);
    SAID("1000 MiB free, of which other jobs are about to use 800 MiB, and min_free is 400 MiB");
    hws_gate_settle(&a, &gpu, 150 * HWS_MIB);
    EQUAL(admit(&c, "min_free=400MiB,wait=0"), -ENOMEM);
    SAID("about to use 650 MiB");
    hws_claim_drop(&b);
    OK(admit(&c, "min_free=400MiB,wait=0"));
}

TEST(a_claim_expires_by_itself)
{
    HwsClaim a = { 0 }, b = { 0 };

    start("1000");
    hws_claim_set(&a, &gpu, 900 * HWS_MIB, HWS_SECOND);
    EQUAL(admit(&b, "min_free=400MiB,wait=0"), -ENOMEM);
    OK(admit(&b, "min_free=400MiB,wait=10s"));
}

TEST(more_than_the_card_has_is_refused_at_once)
{
    HwsClaim claim = { 0 };

    start("1000");
    EQUAL(admit(&claim, "min_free=2GiB,wait=1h"), -ENOMEM);
    SAID("has only 1000 MiB in all");
}

TEST(auto_spreads_jobs_that_have_no_context_yet)
{
    HwsClaim claims[6] = { 0 };
    int jobs[3] = { 0 };

    setenv("HWSIM_GPUS", "3", 1);
    start("8000");
    for (int i = 0; i < HWS_COUNT(claims); i++) {
        OK(admit(&claims[i], "device=auto"));
        jobs[gpu.device]++;
    }
    CHECK(jobs[0] == 2 && jobs[1] == 2 && jobs[2] == 2);
}

TEST(a_link_in_the_shared_folder_is_not_followed)
{
    char path[PATH_MAX];
    struct stat status;

    start("1000");
    close(hws_runtime_open());
    OK(stat(hws_runtime_dir(), &status));
    EQUAL(status.st_mode & 07777, 01777);
    snprintf(path, sizeof(path), "%s/%s.lock", hws_runtime_dir(), gpu.uuid);
    OK(symlink("victim", path));
    CHECK(!gets_turn());
    CHECK(stat(path, &status) < 0);
}
