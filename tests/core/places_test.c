/* Places under MPS, which count contexts. The daemon is only a socket. */
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/lockfile.h"
#include "core/instance/mps.h"
#include "tests/test.h"

static void join_a_daemon(void)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    char path[PATH_MAX];
    HwsOptions options;

    OK(close(hws_runtime_open()));
    OK(mkdir(hws_mps_folder(path, -1), 0700));
    OK(mkdir(hws_mps_folder(path, 0), 0700));
    snprintf(address.sun_path, sizeof(address.sun_path), "%.90s/control", path);
    OK(bind(socket(AF_UNIX, SOCK_STREAM, 0), (struct sockaddr *)&address, sizeof(address)));
    hws_options_init(&options);
    OK(hws_mps_join(&options, &test_log));
}

/* As another process sees it. */
static void check_use(int own_contexts, int jobs, int places)
{
    pid_t pid = fork();
    int status;

    if (!pid) {
        HwsMpsUse use;

        if (own_contexts)
            hws_mps_set_contexts(own_contexts, &test_log);
        use = hws_mps_use(0);
        EQUAL(use.jobs, jobs);
        EQUAL(use.places, places);
        _exit(0);
    }
    EQUAL(waitpid(pid, &status, 0), pid);
    OK(status);
}

TEST(each_context_holds_a_place)
{
    join_a_daemon();
    hws_mps_set_contexts(1, &test_log);
    check_use(0, 1, 1);
    hws_mps_set_contexts(3, &test_log);
    check_use(0, 1, 3);
    check_use(2, 2, 5);
    hws_mps_set_contexts(0, &test_log);
    check_use(0, 1, 1);
}

TEST(a_context_without_a_place_gets_a_warning)
{
    join_a_daemon();
    hws_mps_set_contexts(47, &test_log);
    CHECK(!test_said("no place left"));
    hws_mps_set_contexts(48, &test_log);
    SAID("no place left for its context number 48");
    check_use(0, 1, 47);
}
