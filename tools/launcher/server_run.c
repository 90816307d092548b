/* Becoming a server: in the foreground for a service manager, or in the background for a job. */
#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/base/lockfile.h"
#include "core/driver/driver.h"
#include "server/address.h"
#include "server/daemon/server.h"
#include "tools/launcher/server.h"
#include "tools/program.h"

#define ENV_IDLE "HWSLIM_SERVER_IDLE"
#define ENV_PLACES "HWSLIM_SERVER_PLACES"
#define DEFAULT_IDLE (10 * HWS_SECOND)

static char program[PATH_MAX], folder[PATH_MAX], path[PATH_MAX + HWS_SOCKET_NAME_SIZE];
static HwsServerSettings settings = { .path = path, .program = program };

static bool read_setting(int64_t *value, const char *variable, HwsUnit unit, int64_t min,
                         int64_t max)
{
    const char *text = getenv(variable);
    char low[32], high[32];

    if (!text || !*text || (!hws_number_parse(text, unit, value) && *value >= min && *value <= max))
        return true;
    return hws_fail(&hws_stderr, false, "%s takes %s to %s", variable,
                    hws_number_format(low, unit, min), hws_number_format(high, unit, max));
}

static bool configure(void)
{
    int64_t places = HWS_MAX_PLACES;

    settings.idle = DEFAULT_IDLE;
    if (!read_setting(&settings.idle, ENV_IDLE, HWS_UNIT_TIME, 0, 86400 * HWS_SECOND) ||
        !read_setting(&places, ENV_PLACES, HWS_UNIT_COUNT, 1, HWS_MAX_PLACES))
        return false;
    settings.places = (int)places;
    if (program_self(program) < 0)
        return hws_fail(&hws_stderr, false, "cannot find the running hwslim. Is /proc mounted?");
    return hws_server_folder(folder, true, &hws_stderr) == 0;
}

/* Returns 0, -EADDRINUSE, or another -errno having logged it. */
static int take_slot(int slot)
{
    char name[HWS_SOCKET_NAME_SIZE];
    int fd = settings.listener = hws_server_listen(folder, hws_server_name(name, slot));

    snprintf(path, sizeof(path), "%s/%s", folder, name);
    if (fd < 0 && fd != -EADDRINUSE)
        hws_log(&hws_stderr, HWS_ERROR, "cannot listen at %s: %s", path, strerror(-fd));
    return HWS_MIN(fd, 0);
}

int server_run(void)
{
    int ret = -EADDRINUSE, slot = 0;

    if (!configure())
        return EXIT_FAILURE;
    while (slot < HWS_SERVER_SLOTS && (ret = take_slot(slot)) == -EADDRINUSE)
        slot++;
    if (ret == -EADDRINUSE)
        hws_log(&hws_stderr, HWS_ERROR, "%d servers run already", HWS_SERVER_SLOTS);
    if (ret < 0)
        return EXIT_FAILURE;
    hws_log(&hws_stderr, HWS_WARNING, "the server listens at %s. Jobs join with -o server=auto%s",
            path, slot ? ", once those that were already running are full or have left" : "");
    settings.foreground = true;
    hws_server_run(&settings);
}

/* Whoever started the job may be waiting for one of its pipes to close. */
static bool close_inherited(void)
{
    DIR *list = opendir("/proc/self/fd");

    if (!list)
        return hws_fail(&hws_stderr, false, "cannot list descriptors. Is /proc mounted?");
    for (const struct dirent *entry; (entry = readdir(list));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);

        if (fd > STDERR_FILENO && fd != dirfd(list))
            close(fd);
    }
    closedir(list);
    return true;
}

/* A limit that was meant for one job would end them all. Scheduling is put back where it can be. */
static bool shed_job_limits(void)
{
    static const int resources[] = { RLIMIT_CPU, RLIMIT_AS, RLIMIT_DATA };
    const struct rlimit none = { RLIM_INFINITY, RLIM_INFINITY };
    cpu_set_t all;

    for (int i = 0; i < HWS_COUNT(resources); i++)
        if (setrlimit(resources[i], &none) < 0)
            return hws_fail(&hws_stderr, false,
                            "it would inherit this job's limit on CPU time or memory. Start one "
                            "with 'hwslim server run'");
    memset(&all, 0xff, sizeof(all));
    sched_setaffinity(0, sizeof(all), &all);
    sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){ 0 });
    setpriority(PRIO_PROCESS, 0, 0);
    return true;
}

/* Opens the log beside the socket. The previous server's stays too, as it may say why that died. */
static int open_log(void)
{
    char log[sizeof(path) + 16], old[sizeof(path) + 16];
    int length = (int)(strlen(path) - strlen(HWS_SOCKET_SUFFIX));

    snprintf(log, sizeof(log), "%.*s.log", length, path);
    snprintf(old, sizeof(old), "%.*s.log.old", length, path);
    rename(log, old);
    return open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
}

static _Noreturn void serve_in_background(void)
{
    int log = open_log();

    dup2(log < 0 ? STDOUT_FILENO : log, STDERR_FILENO);
    if (log >= 0)
        close(log);
    /* Before the job's working folder is left, as either path may be relative to it. */
    for (int library = 0; library < HWS_LIBRARY_COUNT; library++)
        hws_driver_load(library, NULL);
    *strrchr(folder, '/') = '\0';
    if (setenv(HWS_ENV_RUNTIME_DIR, folder, 1) < 0 || chdir("/") < 0)
        hws_log(&hws_stderr, HWS_WARNING, "cannot leave the job's folder: %s", strerror(errno));
    hws_server_run(&settings);
}

int server_detach(const char *slot, const char *name)
{
    char own_name[HWS_SOCKET_NAME_SIZE];
    int number = (int)strtol(slot, NULL, 10), ret;
    pid_t pid;

    if (strcmp(name, hws_server_name(own_name, number)) != 0)
        return hws_fail(&hws_stderr, EXIT_FAILURE,
                        "the program hwslim is release " HWSLIM_VERSION
                        ", and its plugin another. Install them together");
    if (!close_inherited() || !shed_job_limits() || !configure())
        return EXIT_FAILURE;
    if ((ret = take_slot(number)) < 0)
        return ret == -EADDRINUSE ? EXIT_SUCCESS : EXIT_FAILURE;
    if ((pid = fork()) == 0)
        serve_in_background();
    if (pid < 0)
        return hws_fail(&hws_stderr, EXIT_FAILURE, "cannot fork: %s", strerror(errno));
    return EXIT_SUCCESS;
}
