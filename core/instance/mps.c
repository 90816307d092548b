#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "core/base/lockfile.h"
#include "core/instance/mps.h"

const char *hws_mps_folder(char path[PATH_MAX], int daemon)
{
    if (daemon < 0)
        snprintf(path, PATH_MAX, "%s/mps-%u", hws_runtime_dir(), geteuid());
    else
        snprintf(path, PATH_MAX, "%s/mps-%u/%d", hws_runtime_dir(), geteuid(), daemon);
    return path;
}

/* A process id would mean nothing in another container, so ask the daemon's socket. */
static HwsMpsState probe(const char *folder)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    int fd, error;

    if (snprintf(address.sun_path, sizeof(address.sun_path), "%s/control", folder) >=
        (int)sizeof(address.sun_path))
        return HWS_MPS_ABSENT;
    /* With the wrong type of socket, the kernel tells whether it is bound and connects nothing. */
    if ((fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)) < 0)
        return HWS_MPS_ABSENT;
    error = connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ? errno : 0;
    close(fd);
    if (!error || error == EPROTOTYPE)
        return HWS_MPS_RUNNING;
    return error == ECONNREFUSED ? HWS_MPS_DEAD : HWS_MPS_ABSENT;
}

HwsMpsState hws_mps_state(int daemon)
{
    char path[PATH_MAX];
    struct stat status;

    if (lstat(hws_mps_folder(path, -1), &status) < 0 || !S_ISDIR(status.st_mode) ||
        status.st_uid != geteuid() || status.st_mode & 077)
        return HWS_MPS_ABSENT;
    return probe(hws_mps_folder(path, daemon));
}

static bool environment_names_ours(void)
{
    const char *folder = getenv(HWS_MPS_ENV_PIPES);
    char path[PATH_MAX];

    return folder && hws_starts_with(folder, hws_mps_folder(path, -1));
}

const char *hws_mps_foreign(void)
{
    const char *folder = getenv(HWS_MPS_ENV_PIPES);

    if (!folder || environment_names_ours())
        folder = "/tmp/nvidia-mps";
    return probe(folder) == HWS_MPS_RUNNING ? folder : NULL;
}

int hws_mps_open_places(int daemon)
{
    char folder[PATH_MAX], path[PATH_MAX + 16];
    int fd;

    snprintf(path, sizeof(path), "%s/places.lock", hws_mps_folder(folder, daemon));
    fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW, 0600);
    return fd < 0 ? -errno : fd;
}

enum { FREE = -2 };

/* FREE, or the holder's process id, which is 0 or -1 if it cannot be seen from here. */
static pid_t place_holder(int fd, int place)
{
    struct flock lock = { .l_type = F_WRLCK, .l_start = place, .l_len = 1 };

    /* Unlike F_GETLK, this also reports the record locks of the calling process. */
    return fcntl(fd, F_OFD_GETLK, &lock) < 0 || lock.l_type == F_UNLCK ? FREE : lock.l_pid;
}

/* A classic record lock suits a place: it outlives exec, and fork does not hand it on. */
static bool set_place(int fd, int place, short type)
{
    struct flock lock = { .l_type = type, .l_start = place, .l_len = 1 };
    return fcntl(fd, F_SETLK, &lock) == 0;
}

HwsMpsUse hws_mps_use(int daemon)
{
    int fd = hws_mps_open_places(daemon);
    pid_t holders[HWS_MPS_PLACES];
    HwsMpsUse use = { 0 };

    if (fd < 0)
        return use;
    for (int place = 0; place < HWS_MPS_PLACES; place++) {
        int first = 0;

        if ((holders[place] = place_holder(fd, place)) == FREE)
            continue;
        while (holders[first] != holders[place])
            first++;
        use.places++;
        use.jobs += first == place || holders[place] <= 0;
    }
    close(fd);
    return use;
}

int hws_mps_check(const HwsLog *log)
{
    bool died = false;

    for (int daemon = 0; daemon < HWS_MPS_MAX_DAEMONS; daemon++) {
        HwsMpsState state = hws_mps_state(daemon);
        if (state == HWS_MPS_RUNNING)
            return 0;
        died |= state == HWS_MPS_DEAD;
    }
    if (hws_mps_foreign())
        return 0;
    return hws_fail(log, -ESRCH, "mps=1, but %s. Run 'hwslim mps start', or leave mps out",
                    died ? "the MPS daemon has died" : "no MPS daemon runs for this user");
}

static bool take_place(int daemon)
{
    int fd = hws_mps_open_places(daemon);

    if (fd < 0)
        return false;
    for (int place = 0; place < HWS_MPS_PLACES; place++)
        if (set_place(fd, place, F_WRLCK))
            return true;
    close(fd);
    return false;
}

int hws_mps_join(const HwsOptions *options, const HwsLog *log)
{
    char path[PATH_MAX], buffer[32];
    const char *folder = NULL, *share = hws_options_get(options, HWS_OPT_SM_SHARE, buffer);
    int running = 0, ret = hws_mps_check(log);

    if (ret < 0)
        return ret;
    for (int daemon = 0; daemon < HWS_MPS_MAX_DAEMONS && !folder; daemon++) {
        if (hws_mps_state(daemon) != HWS_MPS_RUNNING)
            continue;
        running++;
        if (take_place(daemon))
            folder = hws_mps_folder(path, daemon);
    }
    if (!running && (folder = hws_mps_foreign()))
        hws_log(log, HWS_VERBOSE, "the MPS daemon is not hwslim's, so its clients are not counted");

    if (folder) {
        hws_log(log, HWS_VERBOSE, "joining MPS at %s with %s%% of the GPU", folder, share);
        setenv(HWS_MPS_ENV_PIPES, folder, 1);
        setenv(HWS_MPS_ENV_SHARE, share, 1);
        return 0;
    }
    hws_log(log, HWS_WARNING,
            "all %d places under MPS are taken, so this job runs on a context of its own. For "
            "more: hwslim mps start --jobs N",
            running * HWS_MPS_PLACES);
    if (environment_names_ours()) {
        unsetenv(HWS_MPS_ENV_PIPES);
        unsetenv(HWS_MPS_ENV_SHARE);
    }
    return 0;
}

/* The places of the daemon that the environment names, or -1. It stays open for good. */
static int own_places = -1;

static void open_own_places(void)
{
    const char *folder = getenv(HWS_MPS_ENV_PIPES);
    char path[PATH_MAX];

    for (int daemon = 0; daemon < HWS_MPS_MAX_DAEMONS && folder; daemon++)
        if (!strcmp(folder, hws_mps_folder(path, daemon)) &&
            hws_mps_state(daemon) == HWS_MPS_RUNNING)
            own_places = hws_mps_open_places(daemon);
}

void hws_mps_set_contexts(int count, const HwsLog *log)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int held = 0, wanted = HWS_MAX(count, 1);

    pthread_once(&once, open_own_places);
    if (own_places < 0)
        return;
    for (int place = 0; place < HWS_MPS_PLACES; place++)
        if (place_holder(own_places, place) == getpid() && ++held > wanted)
            set_place(own_places, place, F_UNLCK);
    for (int place = 0; place < HWS_MPS_PLACES && held < wanted; place++)
        held += place_holder(own_places, place) == FREE && set_place(own_places, place, F_WRLCK);
    if (held < count)
        hws_log(log, HWS_WARNING,
                "MPS limits contexts, and this job's daemon has no place left for its context "
                "number %d, which may be refused. Let the job share one, or run fewer jobs",
                count);
}
