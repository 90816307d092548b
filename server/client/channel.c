#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "server/client/channel.h"
#include "server/control.h"

/* Maps new shared memory. Returns its descriptor or -errno. */
static int share_memory(uint8_t **bulk)
{
    int fd = memfd_create("hwslim", MFD_CLOEXEC | MFD_ALLOW_SEALING), error;
    void *memory;

    if (fd < 0)
        return -errno;
    /* The server would crash on touching a page that had been cut off. */
    if (ftruncate(fd, HWS_BULK_SIZE) < 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) < 0 ||
        (memory = mmap(NULL, HWS_BULK_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) ==
            MAP_FAILED) {
        error = -errno;
        close(fd);
        return error;
    }
    madvise(memory, HWS_BULK_SIZE, MADV_DONTDUMP);
    *bulk = memory;
    return fd;
}

static int introduce(HwsChannel *channel, int control, int memory)
{
    HwsAsk ask = { HWS_ASK_CHANNEL };
    int pair[2], ret;

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    channel->socket = pair[0];
    ret = hws_wire_send(control, &(struct iovec){ &ask, offsetof(HwsAsk, joining) }, 1,
                        (int[]){ pair[1], memory }, 2);
    close(pair[1]);
    return ret;
}

int hws_channel_open(HwsChannel **channel, int control)
{
    int memory, ret;

    if (!(*channel = malloc(sizeof(**channel))))
        return -ENOMEM;
    (*channel)->taken = false;
    (*channel)->socket = -1;
    (*channel)->bulk = NULL;
    if ((ret = memory = share_memory(&(*channel)->bulk)) >= 0) {
        ret = introduce(*channel, control, memory);
        close(memory);
    }
    if (ret < 0)
        hws_channel_close(channel);
    return ret;
}

void hws_channel_close(HwsChannel **channel)
{
    if (!*channel)
        return;
    if ((*channel)->bulk)
        munmap((*channel)->bulk, HWS_BULK_SIZE);
    if ((*channel)->socket >= 0)
        close((*channel)->socket);
    free(*channel);
    *channel = NULL;
}

uint8_t *hws_channel_bulk(const HwsChannel *channel)
{
    return channel->bulk;
}

void hws_channel_trim(HwsChannel *channel, size_t size)
{
    madvise(channel->bulk, hws_align(size, sysconf(_SC_PAGESIZE)), MADV_REMOVE);
}
