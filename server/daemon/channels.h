/* The server's ends of a job's channels, each with its thread. */
#ifndef SERVER_DAEMON_CHANNELS_H
#define SERVER_DAEMON_CHANNELS_H

#include "server/daemon/job.h"

/*
 * Serve the channels that a job sends on its control connection. Returns once the job has ended and
 * all its calls have returned. The context must be current.
 */
void hws_channels_serve(HwsJob *job);

#endif
