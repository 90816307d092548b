/* The back end that forwards a job's driver calls to a server. The job never starts CUDA. */
#ifndef SERVER_CLIENT_BACK_END_H
#define SERVER_CLIENT_BACK_END_H

#include "core/driver/driver.h"
#include "server/client/forwarding.h"

/*
 * Reach a server, starting one if need be, and learn the GPUs from it. Call it once, before
 * hws_back_end_use(&hws_forwarding_back_end). Returns the number of GPUs, or -errno.
 */
int hws_forwarding_prepare(const HwsForwarding *forwarding, const HwsLog *log);

/* Whether test is true of every GPU's UUID, or only of the one that a device option names. */
bool hws_forwarding_all_gpus(const char *device, bool (*test)(const char *uuid));

extern const HwsBackEnd hws_forwarding_back_end;

#endif
