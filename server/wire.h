/*
 * The framing of what jobs and a server say to each other, over SOCK_SEQPACKET sockets.
 *
 * A job has one control connection (server/control.h), and a channel for each call that it has
 * under way. A channel is a socket, a server thread, and shared memory for bulk data. A request on
 * a channel is an HwsRequestHead and one or more records: calls that the job deferred, then the one
 * that it waits for. The reply is an HwsReplyHead and that call's output.
 *
 * Both ends are the same release on the same machine, so structures travel as they lie in memory.
 */
#ifndef SERVER_WIRE_H
#define SERVER_WIRE_H

#include <sys/types.h>
#include <sys/uio.h>

#include "core/base/util.h"

/* Part of a server's socket name. Raise it with any change to a message. */
#define HWS_WIRE_VERSION 1

/* The most bytes of one call's arguments, of its reply, and of the deferred calls before it. */
#define HWS_MAX_ARGUMENTS (32 * 1024)
#define HWS_MAX_REPLY (32 * 1024)
#define HWS_MAX_DEFERRED (32 * 1024)

/* The size of a channel's shared memory. Only the pages that are touched take memory. */
#define HWS_BULK_SIZE ((size_t)256 << 20)

/* Operations below this are in server/operations.h; the rest in server/nvenc/protocol.h. */
#define HWS_OP_NVENC 0x100

typedef struct HwsRequestHead {
    /*
     * How many earlier requests of the job, on any channel, carried deferred calls. The server runs
     * those calls first, which keeps the order that the job's threads rely on.
     */
    uint64_t batches_before;
} HwsRequestHead;

/* It is followed by size bytes of arguments, padded to a multiple of 8. */
typedef struct HwsRecord {
    uint32_t op, size;
} HwsRecord;

typedef struct HwsReplyHead {
    int32_t result; /* the handler's */
    uint32_t unused;
} HwsReplyHead;

/* In place of a driver's result: the server is gone, or has ended this job. */
#define HWS_ENDED (-1)

#define HWS_MAX_REQUEST                                                                            \
    (sizeof(HwsRequestHead) + HWS_MAX_DEFERRED + sizeof(HwsRecord) + HWS_MAX_ARGUMENTS)

#define HWS_CAUSE_SIZE 400

static inline size_t hws_align(size_t value, size_t to)
{
    return (value + to - 1) / to * to;
}

/* Send one message, with up to two descriptors. Never blocks. Returns 0 or -errno. */
int hws_wire_send(int socket, const struct iovec *parts, int part_count, const int *fds,
                  int fd_count);

/*
 * Wait for one message, and for exactly fd_count descriptors if any come; the caller closes them.
 * Without any, fds are set to -1. Returns its size, -EPIPE if the peer has gone, -EMSGSIZE if it
 * does not fit, or another -errno.
 */
ssize_t hws_wire_receive(int socket, const struct iovec *parts, int part_count, int *fds,
                         int fd_count);

/* Wait until a message has come or the peer has gone. False if the deadline came first. */
bool hws_wire_await(int socket, int64_t deadline);

#endif
