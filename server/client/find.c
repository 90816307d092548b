#include <unistd.h>

#include "server/address.h"
#include "server/client/find.h"
#include "server/start.h"

/* CUDA can take many seconds to start, and a server may be compiling another job's kernels. */
#define PATIENCE (120 * HWS_SECOND)

/* A server may leave just as a job arrives. One that keeps doing so is broken. */
#define MAX_HANG_UPS 4

typedef struct Search {
    const HwsForwarding *job;
    const HwsLog *log;
    char folder[PATH_MAX];
    int free_slot, used_slot; /* the first of each that the last round saw, or -1 */
    int hang_ups;
} Search;

static int connect_to(Search *search, int slot)
{
    char name[HWS_SOCKET_NAME_SIZE];
    return hws_server_connect(search->folder, hws_server_name(name, slot));
}

/*
 * Asks each server in turn. The answer starts with an int32_t, which is -EAGAIN to pass the job on.
 * Returns the connection to the one that did not, -EAGAIN, or another -errno.
 */
static int ask_around(Search *search, const HwsAsk *ask, void *answer, size_t size)
{
    search->free_slot = search->used_slot = -1;
    for (int slot = 0; slot < HWS_SERVER_SLOTS; slot++) {
        int ret = connect_to(search, slot), fd = ret;

        if (fd >= 0) {
            ret = hws_server_ask_unless(fd, ask, answer, size, PATIENCE + ask->joining.wait,
                                        search->job->interrupted);
            if (!ret && *(int32_t *)answer != -EAGAIN)
                return fd;
            close(fd);
        }
        if (ret == -EINTR)
            return hws_fail(search->log, ret, "interrupted while waiting for the server");
        if (ret == -ETIMEDOUT || ret == -EPROTO ||
            (ret == -EPIPE && ++search->hang_ups > MAX_HANG_UPS))
            return hws_fail(search->log, ret, "the server %s. Its log is in %s",
                            ret == -EPIPE ? "keeps dying" : "does not answer", search->folder);
        if (ret < 0 && search->free_slot < 0)
            search->free_slot = slot;
        if (!ret && search->used_slot < 0)
            search->used_slot = slot;
    }
    return -EAGAIN;
}

/* A running server starts the next, so that it does not die with this job's container. */
static int start_another(Search *search)
{
    const HwsAsk ask = { HWS_ASK_START, search->free_slot };
    HwsAnswer answer = { -EPIPE };
    int fd;

    if (search->free_slot < 0)
        return hws_fail(search->log, -EUSERS, "all %d servers are full", HWS_SERVER_SLOTS);
    if (search->used_slot >= 0 && (fd = connect_to(search, search->used_slot)) >= 0) {
        hws_server_ask_unless(fd, &ask, &answer, sizeof(answer), PATIENCE,
                              search->job->interrupted);
        close(fd);
    }
    return answer.error ? hws_server_start(search->job->program, search->free_slot, search->log)
                        : 0;
}

static int search_for(HwsAsk ask, void *answer, size_t size, const HwsForwarding *job,
                      const HwsLog *log)
{
    Search search = { job, log };
    int ret = hws_server_folder(search.folder, true, log);

    for (int round = 0; ret >= 0 && round <= HWS_SERVER_SLOTS; round++) {
        /* A place on a context that exists is better than a new context. */
        for (int first = ask.what != HWS_ASK_JOIN; first <= 1; first++) {
            ask.joining.may_be_first = first;
            if ((ret = ask_around(&search, &ask, answer, size)) != -EAGAIN)
                return ret;
        }
        ret = start_another(&search);
    }
    return ret < 0 ? ret
                   : hws_fail(log, -EIO, "no server takes this job. Their logs are in %s",
                              search.folder);
}

int hws_find_description(HwsDescription *description, int index, const HwsForwarding *job,
                         const HwsLog *log)
{
    int fd = search_for((HwsAsk){ HWS_ASK_DESCRIBE, index }, description, sizeof(*description), job,
                        log);

    if (fd < 0)
        return fd;
    close(fd);
    description->name[sizeof(description->name) - 1] = '\0';
    return 0;
}

int hws_find_place(int device, HwsJoining joining, const HwsForwarding *job, const HwsLog *log)
{
    HwsAnswer answer;
    int fd =
        search_for((HwsAsk){ HWS_ASK_JOIN, device, joining }, &answer, sizeof(answer), job, log);

    if (fd < 0 || !answer.error)
        return fd;
    close(fd);
    return hws_fail(log, answer.error < 0 ? answer.error : -EPROTO, "%.*s", HWS_CAUSE_SIZE,
                    answer.cause);
}
