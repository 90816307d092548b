#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/address.h"
#include "server/control.h"

int hws_server_ask(int socket, const HwsAsk *ask, void *answer, size_t size, int64_t patience)
{
    return hws_server_ask_unless(socket, ask, answer, size, patience, NULL);
}

int hws_server_ask_unless(int socket, const HwsAsk *ask, void *answer, size_t size,
                          int64_t patience, bool (*interrupted)(void *unused))
{
    int64_t deadline = hws_now() + patience;
    size_t length = ask->what == HWS_ASK_JOIN ? sizeof(*ask) : offsetof(HwsAsk, joining);
    ssize_t got;

    if (hws_wire_send(socket, &(struct iovec){ (void *)ask, length }, 1, NULL, 0) < 0)
        return -EPIPE;
    while (!hws_wire_await(socket, HWS_MIN(deadline, hws_now() + 100 * HWS_MILLISECOND))) {
        if (hws_now() >= deadline)
            return -ETIMEDOUT;
        if (interrupted && interrupted(NULL))
            return -EINTR;
    }
    got = hws_wire_receive(socket, &(struct iovec){ answer, size }, 1, NULL, 0);
    if (got == -EPIPE)
        return -EPIPE;
    return got == (ssize_t)size ? 0 : -EPROTO;
}

static void keep_first_error(void *opaque, HwsLevel level, const char *line)
{
    char *cause = opaque;

    if (level == HWS_ERROR && !*cause)
        snprintf(cause, HWS_CAUSE_SIZE, "%s", line);
}

HwsLog hws_cause_log(char cause[HWS_CAUSE_SIZE])
{
    *cause = '\0';
    return (HwsLog){ keep_first_error, cause };
}

static int is_socket_name(const struct dirent *entry)
{
    const char *dot = strrchr(entry->d_name, '.');
    return dot && !strcmp(dot, HWS_SOCKET_SUFFIX);
}

/* Returns 1, 0 if no server is behind the name, or -ETIMEDOUT. */
static int visit(const char *folder, const char *name, HwsServerVisitor *visitor, void *opaque,
                 int64_t patience)
{
    int socket = hws_server_connect(folder, name), ret;
    HwsServerStatus status;

    if (socket < 0)
        return 0;
    ret = hws_server_ask(socket, &(HwsAsk){ HWS_ASK_STATUS }, &status, sizeof(status), patience);
    if (!ret) {
        status.release[sizeof(status.release) - 1] = '\0';
        status.gpu_uuid[sizeof(status.gpu_uuid) - 1] = '\0';
        visitor(opaque, socket, &status);
    }
    close(socket);
    return ret == -ETIMEDOUT ? ret : !ret;
}

int hws_server_visit(HwsServerVisitor *visitor, void *opaque, int64_t patience, const HwsLog *log)
{
    char folder[PATH_MAX];
    struct dirent **entries;
    int count, found = 0, error = 0;

    if (hws_server_folder(folder, false, NULL) < 0 ||
        (count = scandir(folder, &entries, is_socket_name, versionsort)) < 0)
        return 0;
    for (int i = 0; i < count; i++) {
        int ret = visit(folder, entries[i]->d_name, visitor, opaque, patience);

        if (ret < 0)
            error = hws_fail(log, ret, "the server at %s/%s does not answer. Is it suspended?",
                             folder, entries[i]->d_name);
        found += ret > 0;
        free(entries[i]);
    }
    free(entries);
    return error ? error : found;
}
