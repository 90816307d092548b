/* hwslim mps: running NVIDIA's control daemon with folders that only this user's jobs know of. */
#include <fcntl.h>
#include <getopt.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/json.h"
#include "core/base/lockfile.h"
#include "core/driver/gpu.h"
#include "core/instance/mps.h"
#include "tools/launcher/child.h"
#include "tools/launcher/launcher.h"
#include "tools/program.h"

#define MAX_JOBS (HWS_MPS_MAX_DAEMONS * HWS_MPS_PLACES)
#define PATIENCE (30 * HWS_SECOND)
/* A daemon makes sockets in its folder, and their paths may have 107 bytes. */
#define MAX_FOLDER_LENGTH 85

static const char usage[] =
    "Usage: hwslim mps start [--jobs N]\n"
    "       hwslim mps stop [--wait]\n"
    "       hwslim mps status [--json]\n"
    "\n"
    "Manage NVIDIA's Multi-Process Service for this user. A job joins it with -o mps=1.\n"
    "Its jobs share a fault domain: a GPU fault in one, or killing one, can end the others.\n"
    "\n"
    "  --jobs N  start enough daemons for N jobs of one context each; one takes 47\n"
    "  --wait    let running jobs finish first, rather than refuse\n"
    "  --json    print the status as JSON\n";

static int find_control(char path[PATH_MAX])
{
    if (program_find(path, HWS_MPS_CONTROL) < 0)
        return hws_fail(&hws_stderr, -ENOENT, HWS_MPS_MISSING);
    return 0;
}

/* Runs the control program for one daemon, with an argument or with a command on its input. */
static int control(int daemon, const char *argument, const char *input)
{
    char program[PATH_MAX], folder[PATH_MAX], output[512];
    int ret = find_control(program);

    if (ret < 0)
        return ret;
    setenv(HWS_MPS_ENV_PIPES, hws_mps_folder(folder, daemon), 1);
    setenv("CUDA_MPS_LOG_DIRECTORY", folder, 1);
    /* A daemon would cap every job's share by this, and renumber their GPUs by that. */
    unsetenv(HWS_MPS_ENV_SHARE);
    unsetenv("CUDA_VISIBLE_DEVICES");
    ret = child_run((const char *[]){ program, argument, NULL }, input, output, sizeof(output),
                    PATIENCE);
    if (!ret)
        return 0;
    output[strcspn(output, "\n")] = '\0';
    return hws_fail(&hws_stderr, -EIO, HWS_MPS_CONTROL " failed: %s. Its logs are in %s",
                    ret < 0 ? strerror(-ret) : output, folder);
}

static int await_state(int daemon, bool running)
{
    int64_t deadline = hws_now() + (running ? 5 * HWS_SECOND : PATIENCE);
    char folder[PATH_MAX];

    while ((hws_mps_state(daemon) == HWS_MPS_RUNNING) != running) {
        if (hws_now() >= deadline)
            return hws_fail(&hws_stderr, -ETIMEDOUT,
                            "the MPS daemon did not %s. Its logs are in %s",
                            running ? "start" : "stop", hws_mps_folder(folder, daemon));
        hws_sleep(10 * HWS_MILLISECOND);
    }
    return 0;
}

static int check_gpus(void)
{
    int ret = hws_driver_init(&hws_stderr), count = ret < 0 ? ret : hws_gpu_count(&hws_stderr);

    for (int index = 0; index < count; index++) {
        HwsGpu gpu;
        if ((ret = hws_gpu_get(&gpu, index, &hws_stderr)) < 0)
            return ret;
        if (gpu.capability < HWS_MPS_MIN_CAPABILITY)
            return hws_fail(&hws_stderr, -ENOTSUP,
                            "GPU %d (%s) has compute capability %d.%d, and video under MPS needs "
                            "7.0. Run its jobs without mps=1",
                            index, gpu.name, gpu.capability / 10, gpu.capability % 10);
    }
    return HWS_MIN(count, 0);
}

static int make_private_folder(int daemon)
{
    char path[PATH_MAX];
    struct stat status;

    if (strlen(hws_mps_folder(path, daemon)) > MAX_FOLDER_LENGTH)
        return hws_fail(&hws_stderr, -ENAMETOOLONG,
                        "%s is too long a path for sockets. Set a shorter " HWS_ENV_RUNTIME_DIR,
                        path);
    if ((mkdir(path, 0700) < 0 && errno != EEXIST) || lstat(path, &status) < 0)
        return hws_fail(&hws_stderr, -EIO, "cannot make %s: %s. Set " HWS_ENV_RUNTIME_DIR, path,
                        strerror(errno));
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || status.st_mode & 077)
        return hws_fail(
            &hws_stderr, -EPERM,
            "%s is not a folder of this user's alone. Remove it, or set " HWS_ENV_RUNTIME_DIR,
            path);
    return 0;
}

static void remove_socket(int daemon)
{
    char folder[PATH_MAX], path[PATH_MAX + 16];

    snprintf(path, sizeof(path), "%s/control", hws_mps_folder(folder, daemon));
    unlink(path);
}

static int start(int64_t jobs)
{
    int daemons = (int)(jobs + HWS_MPS_PLACES - 1) / HWS_MPS_PLACES, ret;
    const char *foreign = hws_mps_foreign();
    char program[PATH_MAX];

    if (foreign)
        return hws_fail(
            &hws_stderr, -EEXIST,
            "an MPS daemon that hwslim did not start already runs, at %s. Jobs use that "
            "one, and -o mps=1 gives them their sm_share of it",
            foreign);
    if ((ret = find_control(program)) < 0 || (ret = check_gpus()) < 0)
        return ret;
    if ((ret = hws_runtime_open()) >= 0)
        close(ret);
    if ((ret = make_private_folder(-1)) < 0)
        return ret;
    for (int daemon = 0; daemon < daemons; daemon++) {
        HwsMpsState state = hws_mps_state(daemon);

        if (state == HWS_MPS_RUNNING)
            continue;
        if (state == HWS_MPS_DEAD) {
            hws_log(&hws_stderr, HWS_WARNING, "MPS daemon %d had died; starting it again", daemon);
            remove_socket(daemon);
        }
        if ((ret = make_private_folder(daemon)) < 0 || (ret = control(daemon, "-d", "")) < 0 ||
            (ret = await_state(daemon, true)) < 0)
            return ret;
    }
    hws_log(&hws_stderr, HWS_WARNING, "MPS runs, with room for %d jobs. They join with -o mps=1",
            daemons * HWS_MPS_PLACES);
    return 0;
}

/* Takes each of a daemon's places as it falls free, so that no new job joins, then ends it. */
static int stop_daemon(int daemon, bool wait)
{
    HwsLockFile places = { .fd = hws_mps_open_places(daemon) };
    int ret, taken;

    if (places.fd < 0)
        return hws_fail(&hws_stderr, -EIO, "cannot count MPS's jobs: %s", strerror(-places.fd));
    for (;; hws_sleep(50 * HWS_MILLISECOND)) {
        taken = 0;
        for (int place = 0; place < HWS_MPS_PLACES; place++)
            taken += hws_lockfile_lock(&places, place, 1, 0) < 0;
        if (!taken || !wait)
            break;
    }
    if (taken)
        ret = hws_fail(&hws_stderr, -EBUSY, "a job has just joined MPS. Try again, with --wait");
    else if ((ret = control(daemon, NULL, "quit\n")) >= 0)
        ret = await_state(daemon, false);
    close(places.fd);
    return ret;
}

static int stop(bool wait)
{
    int64_t jobs = 0;
    int ret = 0, found = 0;

    for (int daemon = 0; daemon < HWS_MPS_MAX_DAEMONS; daemon++)
        if (hws_mps_state(daemon) == HWS_MPS_RUNNING)
            jobs += hws_mps_use(daemon).jobs;
    if (jobs && !wait)
        return hws_fail(&hws_stderr, -EBUSY,
                        "MPS still has jobs (%d), and stopping it would harm them. End them first, "
                        "or use 'hwslim mps stop --wait'",
                        (int)jobs);
    for (int daemon = 0; daemon < HWS_MPS_MAX_DAEMONS && ret >= 0; daemon++) {
        HwsMpsState state = hws_mps_state(daemon);

        if (state == HWS_MPS_RUNNING)
            ret = stop_daemon(daemon, wait);
        if (state != HWS_MPS_ABSENT && ret >= 0)
            remove_socket(daemon);
        found += state == HWS_MPS_RUNNING;
    }
    if (!found)
        hws_log(&hws_stderr, HWS_WARNING, "no MPS daemon of hwslim's was running");
    return ret;
}

static int status(bool as_json)
{
    const char *foreign = hws_mps_foreign();
    HwsJson json = { .file = stdout };
    int running = 0, dead = 0;

    if (as_json) {
        hws_json_open(&json, NULL, '{');
        hws_json_integer(&json, "format_version", 1);
        hws_json_string(&json, "foreign_daemon", foreign);
        hws_json_open(&json, "daemons", '[');
    }
    for (int daemon = 0; daemon < HWS_MPS_MAX_DAEMONS; daemon++) {
        HwsMpsState state = hws_mps_state(daemon);
        char folder[PATH_MAX];
        HwsMpsUse use;

        if (state == HWS_MPS_ABSENT)
            continue;
        use = hws_mps_use(daemon);
        running += state == HWS_MPS_RUNNING;
        dead += state == HWS_MPS_DEAD;
        hws_mps_folder(folder, daemon);
        if (as_json) {
            hws_json_open(&json, NULL, '{');
            hws_json_string(&json, "folder", folder);
            hws_json_bool(&json, "running", state == HWS_MPS_RUNNING);
            hws_json_integer(&json, "jobs", use.jobs);
            hws_json_integer(&json, "places_taken", use.places);
            hws_json_integer(&json, "places", HWS_MPS_PLACES);
            hws_json_close(&json, '}');
        } else if (state == HWS_MPS_RUNNING) {
            printf("daemon %d: running, %d of %d places taken, in %s\n", daemon, use.places,
                   HWS_MPS_PLACES, folder);
        } else {
            printf("daemon %d: dead. Its logs are in %s; 'hwslim mps start' starts it again\n",
                   daemon, folder);
        }
    }
    if (as_json) {
        hws_json_close(&json, ']');
        hws_json_close(&json, '}');
    } else if (foreign) {
        printf("a daemon that hwslim did not start runs at %s\n", foreign);
    } else if (!running && !dead) {
        puts("MPS is not running");
    }
    return (running || foreign) && !dead ? 0 : -ESRCH;
}

int mps_main(int argc, char **argv, const HwsOptions *options)
{
    static const struct option flags[] = {
        { "jobs", required_argument, NULL, 'n' },
        { "wait", no_argument, NULL, 'w' },
        { "json", no_argument, NULL, 'j' },
        { "help", no_argument, NULL, 'h' },
        { NULL },
    };
    int64_t jobs = HWS_MPS_PLACES;
    int flag, given = 0, ret;
    const char *action;

    while ((flag = getopt_long(argc, argv, "h", flags, NULL)) != -1) {
        if (flag == 'h') {
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        }
        if (flag == 'n' &&
            (hws_number_parse(optarg, HWS_UNIT_COUNT, &jobs) < 0 || jobs < 1 || jobs > MAX_JOBS))
            return hws_fail(&hws_stderr, EXIT_USAGE, "--jobs takes 1 to %d", MAX_JOBS);
        given = given && given != flag ? '?' : flag;
    }
    action = optind == argc - 1 ? argv[optind] : "";
    if (!strcmp(action, "start") && (!given || given == 'n'))
        ret = start(jobs);
    else if (!strcmp(action, "stop") && (!given || given == 'w'))
        ret = stop(given == 'w');
    else if (!strcmp(action, "status") && (!given || given == 'j'))
        ret = status(given == 'j');
    else
        return fputs(usage, stderr), EXIT_USAGE;
    return ret < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
