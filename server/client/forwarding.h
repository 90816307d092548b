/* What the forwarding back end needs to know of its job. */
#ifndef SERVER_CLIENT_FORWARDING_H
#define SERVER_CLIENT_FORWARDING_H

#include <limits.h>
#include <stdbool.h>

typedef struct HwsForwarding {
    char program[PATH_MAX]; /* the hwslim that becomes a server if none runs */
    int decoders;           /* how many the job expects to have at once */
    /* Called once, on any thread, if the server goes or ends the job. Every later call fails. */
    void (*lost)(const char *cause);
    /* May be NULL. Polled while a server is slow to answer: true gives up. Its argument is NULL. */
    bool (*interrupted)(void *unused);
} HwsForwarding;

#endif
