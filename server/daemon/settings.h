/* How a server is to run. */
#ifndef SERVER_DAEMON_SETTINGS_H
#define SERVER_DAEMON_SETTINGS_H

#include "core/base/util.h"

/* An H200 refuses a process more than about 240 decoders, so start another server well before. */
#define HWS_MAX_PLACES 192

typedef struct HwsServerSettings {
    int listener;        /* a listening socket, which the server takes over */
    const char *path;    /* of that socket; it is removed when the server leaves */
    const char *program; /* the hwslim that starts further servers */
    int places;          /* for jobs, or for their decoders if they have several */
    int64_t idle;        /* after this long without a job it gives up its context */
    bool foreground;     /* and then waits for the next job, rather than leave */
} HwsServerSettings;

#endif
