/* The process's link to a server: its control connection, channels and deferred calls. */
#ifndef SERVER_CLIENT_LINK_H
#define SERVER_CLIENT_LINK_H

#include "server/client/call.h"

/*
 * Take over a connection on which the job has been accepted. From then on, lost is called once if
 * the server goes or ends the job, on any thread. Returns 0, or -errno having closed it.
 * This and hws_link_close() must not overlap.
 */
int hws_link_open(int control, void (*lost)(const char *cause));

/* Send the deferred calls, wait for those under way, and leave. Returns 0 or HWS_ENDED. */
int hws_link_close(void);

/* True for good once the server has been lost, and in a child forked while the link was open. */
bool hws_link_is_lost(void);

/* A call's result as a CUresult. */
static inline int hws_remote_result(int result)
{
    return result == HWS_ENDED ? CUDA_ERROR_UNKNOWN : result;
}

/* hws_remote_call() and hws_remote_defer() for the driver table: these return a CUresult. */
#define HWS_CALL(op, arguments, reply)                                                             \
    hws_remote_result(hws_remote_call(op, arguments, sizeof(*(arguments)), reply, sizeof(*(reply))))
#define HWS_TELL(op, arguments)                                                                    \
    hws_remote_result(hws_remote_call(op, arguments, sizeof(*(arguments)), NULL, 0))
#define HWS_DEFER(op, arguments)                                                                   \
    hws_remote_result(hws_remote_defer(op, arguments, sizeof(*(arguments))))

/*
 * Whether this thread's last call was a download, which leaves nothing in the stream to wait for.
 */
bool hws_link_just_downloaded(void);

#endif
