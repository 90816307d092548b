/* The back end that forwards a job's driver calls to a server. The job never starts CUDA. */
#ifndef SERVER_CLIENT_BACK_END_H
#define SERVER_CLIENT_BACK_END_H

#include <limits.h>

#include "core/driver/driver.h"

typedef struct HwsForwarding {
    char program[PATH_MAX]; /* the hwslim that becomes a server if none runs */
    int decoders;           /* how many the job expects to have at once */
    /* Called once, on any thread, if the server goes or ends the job. Every later call fails. */
    void (*lost)(const char *cause);
} HwsForwarding;

/*
 * Reach a server, starting one if need be, and learn the GPUs from it. Call it once, before
 * hws_back_end_use(&hws_forwarding_back_end). Returns the number of GPUs, or -errno.
 */
int hws_forwarding_prepare(const HwsForwarding *forwarding, const HwsLog *log);

/* Whether test is true of every GPU's UUID, or only of the one that a device option names. */
bool hws_forwarding_all_gpus(const char *device, bool (*test)(const char *uuid));

extern const HwsBackEnd hws_forwarding_back_end;

#endif
