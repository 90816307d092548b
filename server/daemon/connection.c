/* One connection to the server's socket: questions, or a job from joining to cleaning up. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/address.h"
#include "server/daemon/channels.h"
#include "server/daemon/state.h"
#include "server/start.h"

/* A peer that says nothing for this long is dropped, unless it is a job. */
#define PATIENCE (10 * HWS_SECOND)

static bool answer(const HwsConnection *connection, const void *data, size_t size)
{
    return !hws_wire_send(connection->socket, &(struct iovec){ (void *)data, size }, 1, NULL, 0);
}

/* A job takes a place for each decoder that it has or expects. The caller holds the lock. */
static void count(const HwsServer *server, HwsServerStatus *status)
{
    for (const HwsConnection *c = server->connections; c; c = c->next) {
        int decoders = c->joined ? c->job.tallies[HWS_TALLY_DECODER] : 0;

        status->jobs += c->joined && !c->job.ended;
        status->decoders += decoders;
        status->sessions += c->joined ? c->job.tallies[HWS_TALLY_SESSION] : 0;
        status->places_taken += c->joined && c->job.ended ? decoders : HWS_MAX(c->places, decoders);
    }
}

static bool tell_status(HwsConnection *connection)
{
    HwsServer *server = connection->server;
    HwsServerStatus status = { HWS_UNKNOWN, .pid = getpid(), .places = server->settings->places,
                               .foreground = server->settings->foreground,
                               .release = HWSLIM_VERSION };

    pthread_mutex_lock(&server->lock);
    count(server, &status);
    status.stopping = server->stopping;
    if (server->shared) {
        status.context_bytes = server->shared->size;
        status.frame_bytes = server->shared->heap.bytes;
        snprintf(status.gpu_uuid, sizeof(status.gpu_uuid), "%s", server->shared->gpu.uuid);
    }
    pthread_mutex_unlock(&server->lock);
    return answer(connection, &status, sizeof(status));
}

/* A copy of the socket stays open until the process ends, which is how the asker learns of that. */
static bool stop(HwsConnection *connection, bool wait)
{
    HwsServer *server = connection->server;
    HwsServerStatus status = { 0 };
    HwsAnswer reply = { 0 };

    pthread_mutex_lock(&server->lock);
    count(server, &status);
    if (status.jobs && !wait)
        reply.error = -EBUSY;
    else if (fcntl(connection->socket, F_DUPFD_CLOEXEC, 0) >= 0)
        server->stopping = true;
    else
        reply.error = -errno;
    /* Under the lock, so that the server cannot leave before it has answered. */
    answer(connection, &reply, sizeof(reply));
    pthread_mutex_unlock(&server->lock);
    return false;
}

static bool describe(HwsConnection *connection, int index)
{
    HwsServer *server = connection->server;
    HwsDescription description;

    hws_describe_gpu(&description, server->start_result, index);
    pthread_mutex_lock(&server->lock);
    /* Without CUDA it has now said why, and the next job should get a fresh try. */
    server->stopping |= server->start_result != 0;
    if (!server->shared)
        server->idle_from = hws_now();
    answer(connection, &description, sizeof(description));
    pthread_mutex_unlock(&server->lock);
    return true;
}

static bool start_another(HwsConnection *connection, int slot)
{
    HwsAnswer reply = { -EINVAL };
    const HwsLog log = hws_cause_log(reply.cause);

    if (slot >= 0 && slot < HWS_SERVER_SLOTS)
        reply.error = hws_server_start(connection->server->settings->program, slot, &log);
    return answer(connection, &reply, sizeof(reply));
}

/* Books the job's places if the server is the one for it. The caller holds context_lock. */
static bool book(HwsConnection *connection, int device, const HwsJoining *joining)
{
    HwsServer *server = connection->server;
    int limit = server->settings->places, places = HWS_MIN(HWS_MAX(joining->decoders, 1), limit);
    HwsServerStatus status = { 0 };
    bool suits;

    pthread_mutex_lock(&server->lock);
    count(server, &status);
    suits = server->shared
                ? !server->shared->fault && hws_shared_suits(server->shared, device, joining)
                : joining->may_be_first;
    if (suits && !server->stopping && status.places_taken + places <= limit) {
        connection->places = places;
        server->jobs++;
    }
    pthread_mutex_unlock(&server->lock);
    return connection->places;
}

static int get_context(HwsConnection *connection, const HwsAsk *ask, const HwsLog *log)
{
    HwsServer *server = connection->server;
    HwsShared *made = NULL;
    int ret = 0;

    pthread_mutex_lock(&server->context_lock);
    if (!book(connection, ask->number, &ask->joining))
        ret = -EAGAIN;
    else if (server->start_result)
        ret = hws_fail(log, HWS_ERROR_NO_DRIVER, "the NVIDIA driver does not start in the server");
    else if (!server->shared)
        ret = hws_shared_open(&made, ask->number, &ask->joining, log);
    if (made) {
        pthread_mutex_lock(&server->lock);
        server->shared = made;
        pthread_mutex_unlock(&server->lock);
    }
    pthread_mutex_unlock(&server->context_lock);
    return ret;
}

/* Leaves the context current if it succeeds. The booking keeps the context alive. */
static int open_job(HwsConnection *connection, const HwsJoining *joining, const HwsLog *log)
{
    HwsShared *shared = connection->server->shared;
    char cause[HWS_CAUSE_SIZE];
    int ret = hws_cuda_enter(shared->handle, log);

    if (ret < 0)
        return hws_shared_has_faulted(shared, cause) ? -EAGAIN : ret;
    hws_shared_fit_stack(shared, joining);
    if (!(ret = hws_job_open(&connection->job, shared, connection->socket)))
        return 0;
    /* A fault that nobody had noticed: the job goes on to a new server. */
    ret = hws_shared_has_faulted(shared, cause) ? -EAGAIN
                                                : hws_cuda_check(log, ret, "cuStreamCreate");
    return hws_cuda_leave(ret, log);
}

static bool join(HwsConnection *connection, const HwsAsk *ask)
{
    HwsServer *server = connection->server;
    HwsAnswer reply = { 0 };
    const HwsLog log = hws_cause_log(reply.cause);

    if (!(reply.error = get_context(connection, ask, &log)))
        reply.error = open_job(connection, &ask->joining, &log);
    pthread_mutex_lock(&server->lock);
    answer(connection, &reply, sizeof(reply));
    connection->joined = !reply.error;
    pthread_mutex_unlock(&server->lock);
    if (!reply.error) {
        hws_channels_serve(&connection->job);
        hws_job_close(&connection->job);
        hws_cuda_leave(0, &hws_stderr);
    }
    return false;
}

/* False when the connection is over. */
static bool serve_ask(HwsConnection *connection)
{
    HwsAsk ask = { 0 };
    ssize_t size = -ETIMEDOUT;

    if (hws_wire_await(connection->socket, hws_now() + PATIENCE))
        size =
            hws_wire_receive(connection->socket, &(struct iovec){ &ask, sizeof(ask) }, 1, NULL, 0);
    if (size != (ssize_t)(ask.what == HWS_ASK_JOIN ? sizeof(ask) : offsetof(HwsAsk, joining)))
        return false;
    switch (ask.what) {
    case HWS_ASK_STATUS:
        return tell_status(connection);
    case HWS_ASK_STOP:
        return stop(connection, ask.number);
    case HWS_ASK_DESCRIBE:
        return describe(connection, ask.number);
    case HWS_ASK_START:
        return start_another(connection, ask.number);
    case HWS_ASK_JOIN:
        return join(connection, &ask);
    default:
        return false;
    }
}

static void finish(HwsConnection *connection)
{
    HwsServer *server = connection->server;
    HwsConnection **link = &server->connections;

    pthread_mutex_lock(&server->lock);
    while (*link != connection)
        link = &(*link)->next;
    *link = connection->next;
    if (connection->places) {
        server->jobs--;
        server->idle_from = hws_now();
    }
    close(connection->socket);
    free(connection);
    pthread_mutex_unlock(&server->lock);
}

static void *run(void *connection)
{
    while (serve_ask(connection))
        ;
    /* Loading NVML can leave a message, which leaks if the process exits before this thread. */
    while (dlerror())
        ;
    finish(connection);
    return NULL;
}

void hws_connection_start(HwsServer *server, int socket)
{
    HwsConnection *connection =
        hws_peer_is_same_user(socket) ? calloc(1, sizeof(*connection)) : NULL;
    pthread_t thread;

    if (!connection) {
        close(socket);
        return;
    }
    connection->server = server;
    connection->socket = socket;
    pthread_mutex_lock(&server->lock);
    connection->next = server->connections;
    server->connections = connection;
    pthread_mutex_unlock(&server->lock);
    if (pthread_create(&thread, NULL, run, connection))
        finish(connection);
    else
        pthread_detach(thread);
}
