/* The server: one process, with one context, that makes the driver calls of many jobs. */
#ifndef SERVER_DAEMON_SERVER_H
#define SERVER_DAEMON_SERVER_H

#include "core/base/util.h"

/* About 240 decoders fit in one process, however much memory is free. */
#define HWS_MAX_PLACES 192

typedef struct HwsServerSettings {
    int listener;        /* a listening socket, which the server takes over */
    const char *path;    /* of that socket; it is removed when the server leaves */
    const char *program; /* the hwslim that starts further servers */
    int places;          /* for jobs, or for their decoders if they have several */
    int64_t idle;        /* after this long without a job it gives up its context */
    bool foreground;     /* and then waits for the next job, rather than leave */
} HwsServerSettings;

/*
 * Serve until stopped, idle, signalled or faulted, and end the process. It must have no other
 * threads yet. Messages go to standard error.
 */
_Noreturn void hws_server_run(const HwsServerSettings *settings);

#endif
