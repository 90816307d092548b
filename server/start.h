/* Starting a server in the background. */
#ifndef SERVER_START_H
#define SERVER_START_H

#include "core/base/log.h"

/* The action of 'hwslim server' that does it. Its arguments are the slot and the socket's name. */
#define HWS_START_ACTION "detach"

/*
 * Have program, an hwslim, start a server in a slot unless one is there. The server gets nothing of
 * this process but its environment, less what is meant for a job. Thread-safe.
 * Returns 0 once the socket takes connections, or -errno.
 */
int hws_server_start(const char *program, int slot, const HwsLog *log);

#endif
