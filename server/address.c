#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "core/base/lockfile.h"
#include "server/address.h"
#include "server/wire.h"

#define PATIENCE (10 * HWS_SECOND)

static uint32_t view;

int hws_server_folder(char path[PATH_MAX], bool make, const HwsLog *log)
{
    int runtime = make ? hws_runtime_open() : -ENOENT, error;
    char parent[PATH_MAX];
    struct stat status;

    if (runtime >= 0)
        close(runtime);
    else if (make)
        return hws_fail(log, runtime, "cannot use %s: %s. Set " HWS_ENV_RUNTIME_DIR,
                        hws_runtime_dir(), strerror(-runtime));
    errno = ENAMETOOLONG;
    if (!realpath(hws_runtime_dir(), parent) ||
        snprintf(path, PATH_MAX, "%s/server-%u", parent, geteuid()) >= PATH_MAX ||
        (make && mkdir(path, 0700) < 0 && errno != EEXIST) || lstat(path, &status) < 0) {
        error = errno;
        return hws_fail(log, -error, "cannot make a folder in %s: %s. Set " HWS_ENV_RUNTIME_DIR,
                        hws_runtime_dir(), strerror(error));
    }
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || status.st_mode & 077)
        return hws_fail(log, -EPERM, "%s is open to others, or not this user's folder. Remove it",
                        path);
    return 0;
}

/* FNV-1a, with the terminator. */
static void add_to_view(const char *text)
{
    do
        view = (view ^ (uint8_t)*text) * 16777619U;
    while (*text++);
}

/* What decides which GPUs CUDA shows a process, and in what order. */
static void find_view(void)
{
    static const char *const variables[] = { "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER" };
    glob_t nodes = { 0 };

    view = 2166136261U;
    for (int i = 0; i < HWS_COUNT(variables); i++) {
        const char *value = getenv(variables[i]);
        add_to_view(value ? value : "unset");
    }
    /* A container has nodes only for the GPUs and MIG slices that it was given. */
    glob("/dev/nvidia[0-9]*", 0, NULL, &nodes);
    glob("/dev/nvidia-caps/nvidia-cap[0-9][0-9]*", GLOB_APPEND, NULL, &nodes);
    for (size_t i = 0; i < nodes.gl_pathc; i++)
        add_to_view(nodes.gl_pathv[i]);
    globfree(&nodes);
}

const char *hws_server_name(char name[HWS_SOCKET_NAME_SIZE], int slot)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, find_view);
    snprintf(name, HWS_SOCKET_NAME_SIZE, "%s-%d-%08x-%d" HWS_SOCKET_SUFFIX, HWSLIM_VERSION,
             HWS_WIRE_VERSION, view, slot);
    return name;
}

bool hws_peer_is_same_user(int socket)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);

    return !getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) && peer.uid == geteuid();
}

/* Returns a new socket that is bound or connected, or -errno. */
static int open_socket(const char *folder, const char *name, bool binding)
{
    struct sockaddr_un address = { AF_UNIX };
    const struct timeval patience = { PATIENCE / HWS_SECOND };
    const int room = sizeof(address.sun_path);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), shortcut = -1, ret;

    if (fd < 0)
        return -errno;
    /* An address is much shorter than a path can be. */
    if (snprintf(address.sun_path, room, "%s/%s", folder, name) >= room) {
        shortcut = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
        snprintf(address.sun_path, room, "/proc/self/fd/%d/%.80s", shortcut, name);
    }
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
    do
        ret = binding ? bind(fd, (struct sockaddr *)&address, sizeof(address))
                      : connect(fd, (struct sockaddr *)&address, sizeof(address));
    while (ret < 0 && errno == EINTR);
    ret = ret < 0 ? -errno : fd;
    if (ret < 0)
        close(fd);
    if (shortcut >= 0)
        close(shortcut);
    return ret;
}

int hws_server_connect(const char *folder, const char *name)
{
    int fd = open_socket(folder, name, false);

    if (fd < 0 || hws_peer_is_same_user(fd))
        return fd;
    close(fd);
    return -EPERM;
}

/* The caller holds the folder's lock, so no other socket is between bind() and listen(). */
static int replace_stale(const char *folder, int folder_fd, const char *name)
{
    int fd = open_socket(folder, name, false), error;

    if (fd >= 0)
        close(fd);
    if (fd >= 0 || fd == -EAGAIN)
        return -EADDRINUSE;
    unlinkat(folder_fd, name, 0);
    if ((fd = open_socket(folder, name, true)) < 0 || listen(fd, SOMAXCONN) == 0)
        return fd;
    error = -errno;
    close(fd);
    return error;
}

int hws_server_listen(const char *folder, const char *name)
{
    int64_t deadline = hws_now() + PATIENCE;
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC), ret;

    if (fd < 0)
        return -errno;
    while ((ret = flock(fd, LOCK_EX | LOCK_NB)) < 0 && errno == EWOULDBLOCK && hws_now() < deadline)
        hws_sleep(2 * HWS_MILLISECOND);
    ret = ret < 0 ? -errno : replace_stale(folder, fd, name);
    close(fd);
    return ret;
}
