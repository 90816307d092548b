/* The server: one process, with one context, that makes the driver calls of many jobs. */
#ifndef SERVER_DAEMON_SERVER_H
#define SERVER_DAEMON_SERVER_H

#include "server/daemon/settings.h"

/*
 * Serve until stopped, idle, signalled or faulted, and end the process. It must have no other
 * threads yet. Messages go to standard error.
 */
_Noreturn void hws_server_run(const HwsServerSettings *settings);

#endif
