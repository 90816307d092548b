/* What the server's main loop and its connections' threads have in common. */
#ifndef SERVER_DAEMON_STATE_H
#define SERVER_DAEMON_STATE_H

#include "server/daemon/job.h"
#include "server/daemon/settings.h"

typedef struct HwsConnection {
    struct HwsServer *server;
    int socket;
    int places;  /* what it has booked as a job; else 0 */
    bool joined; /* job is open */
    HwsJob job;
    struct HwsConnection *next;
} HwsConnection;

typedef struct HwsServer {
    const HwsServerSettings *settings;
    int start_result; /* of starting CUDA */

    /* Held while the context is made, tended or destroyed, and while a job books. Before lock. */
    pthread_mutex_t context_lock;

    pthread_mutex_t lock; /* guards the rest; no driver call is made under it */
    HwsShared *shared;    /* NULL until a job needs it; changed under both locks */
    HwsConnection *connections;
    int jobs;          /* connections that have booked, until they have been cleaned up */
    int64_t idle_from; /* when the last job left, or a job last asked about the GPUs */
    bool stopping;     /* it takes no more jobs, and leaves when it has none */
} HwsServer;

/* Serve an accepted socket on a thread of its own, or else close it. */
void hws_connection_start(HwsServer *server, int socket);

/* Describe a GPU, given the result of starting CUDA. Thread-safe. */
void hws_describe_gpu(HwsDescription *description, int start_result, int index);

#endif
