/* Finding a server, and starting one where there is none. */
#ifndef SERVER_CLIENT_FIND_H
#define SERVER_CLIENT_FIND_H

#include "server/client/forwarding.h"
#include "server/control.h"

/* Have any server describe a GPU. Returns 0, or -errno if none answers. */
int hws_find_description(HwsDescription *description, int index, const HwsForwarding *job,
                         const HwsLog *log);

/* Join the first server that takes the job. Returns the control connection, or -errno. */
int hws_find_place(int device, HwsJoining joining, const HwsForwarding *job, const HwsLog *log);

#endif
