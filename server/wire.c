#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "server/wire.h"

#define MAX_FDS 2

typedef union Ancillary {
    struct cmsghdr head;
    char bytes[CMSG_SPACE(MAX_FDS * sizeof(int))];
} Ancillary;

int hws_wire_send(int socket, const struct iovec *parts, int part_count, const int *fds,
                  int fd_count)
{
    struct msghdr message = { .msg_iov = (struct iovec *)parts, .msg_iovlen = part_count };
    Ancillary ancillary = { .bytes = { 0 } };
    size_t size = fd_count * sizeof(int);

    if (fd_count) {
        ancillary.head.cmsg_len = CMSG_LEN(size);
        ancillary.head.cmsg_level = SOL_SOCKET;
        ancillary.head.cmsg_type = SCM_RIGHTS;
        memcpy(ancillary.bytes + CMSG_LEN(0), fds, size);
        message.msg_control = &ancillary;
        message.msg_controllen = CMSG_SPACE(size);
    }
    /* Each side sends one message and waits, so a socket is full only if its peer misbehaves. */
    while (sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
        if (errno != EINTR)
            return -errno;
    return 0;
}

ssize_t hws_wire_receive(int socket, const struct iovec *parts, int part_count, int *fds,
                         int fd_count)
{
    struct msghdr message = { .msg_iov = (struct iovec *)parts, .msg_iovlen = part_count };
    Ancillary ancillary = { .bytes = { 0 } };
    int came[MAX_FDS], count = 0;
    ssize_t size;

    /* Without room for them, the kernel drops any descriptors that a peer sends. */
    if (fd_count) {
        message.msg_control = &ancillary;
        message.msg_controllen = sizeof(ancillary);
    }
    for (int i = 0; i < fd_count; i++)
        fds[i] = -1;
    while ((size = recvmsg(socket, &message, MSG_CMSG_CLOEXEC)) < 0)
        if (errno != EINTR)
            return errno == ECONNRESET ? -EPIPE : -errno;
    if (message.msg_controllen && ancillary.head.cmsg_type == SCM_RIGHTS) {
        count = (int)((ancillary.head.cmsg_len - CMSG_LEN(0)) / sizeof(int));
        memcpy(came, ancillary.bytes + CMSG_LEN(0), count * sizeof(int));
    }
    if (size && !(message.msg_flags & MSG_TRUNC) && (!count || count == fd_count)) {
        for (int i = 0; i < count; i++)
            fds[i] = came[i];
        return size;
    }
    for (int i = 0; i < count; i++)
        close(came[i]);
    return size ? -EMSGSIZE : -EPIPE;
}

bool hws_wire_await(int socket, int64_t deadline)
{
    struct pollfd watch = { socket, POLLIN };

    do {
        int64_t left = HWS_MIN(HWS_MAX(deadline - hws_now(), 0), 60 * HWS_SECOND);

        if (poll(&watch, 1, (int)((left + HWS_MILLISECOND - 1) / HWS_MILLISECOND)) > 0)
            return true;
    } while (hws_now() < deadline);
    return false;
}
