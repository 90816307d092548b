#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/daemon/channels.h"

#define MAX_CHANNELS 64

typedef struct Channel {
    HwsJob *job;
    int socket;
    uint8_t *bulk;
    size_t locked;
    pthread_t thread;
    _Alignas(16) uint8_t request[HWS_MAX_REQUEST];
    _Alignas(16) uint8_t reply[HWS_MAX_REPLY];
} Channel;

static bool serve_request(Channel *channel)
{
    HwsServing call = { channel->job, .reply = channel->reply, .bulk = channel->bulk,
                        .locked = &channel->locked };
    const struct iovec request = { channel->request, sizeof(channel->request) };
    ssize_t size = hws_wire_receive(channel->socket, &request, 1, NULL, 0);
    HwsReplyHead head = { 0 };
    struct iovec reply[] = { { &head, sizeof(head) }, { channel->reply } };

    if (size == -EMSGSIZE)
        hws_job_end(channel->job, "it sent a request of over %zu bytes", HWS_MAX_REQUEST);
    if (size < 0 || (head.result = hws_job_serve(&call, channel->request, size)) < 0)
        return false;
    reply[1].iov_len = call.reply_size;
    return !channel->job->ended && hws_wire_send(channel->socket, reply, 2, NULL, 0) == 0;
}

static void *run_channel(void *opaque)
{
    Channel *channel = opaque;

    if (hws_cuda_enter(hws_job_context(channel->job), NULL) < 0) {
        hws_job_end(channel->job, "cuCtxPushCurrent failed");
    } else {
        while (serve_request(channel))
            ;
        hws_cuda_leave(0, NULL);
    }
    /* A job closes its channels only as it leaves. */
    hws_job_stop(channel->job, NULL);
    shutdown(channel->socket, SHUT_RDWR);
    return NULL;
}

static bool is_sound(int socket, int memory)
{
    int type = 0, seals = fcntl(memory, F_GET_SEALS);
    socklen_t size = sizeof(type);
    struct stat status;

    return !getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &size) && type == SOCK_SEQPACKET &&
           seals >= 0 && seals & F_SEAL_SHRINK && !fstat(memory, &status) &&
           status.st_size == HWS_BULK_SIZE;
}

/* Takes over the socket if it succeeds. Otherwise it ends the job and returns NULL. */
static Channel *open_channel(HwsJob *job, int socket, int memory)
{
    void *bulk = mmap(NULL, HWS_BULK_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    Channel *channel = bulk == MAP_FAILED ? NULL : malloc(sizeof(*channel));
    int error = errno;

    if (channel) {
        madvise(bulk, HWS_BULK_SIZE, MADV_DONTDUMP);
        channel->job = job;
        channel->socket = socket;
        channel->bulk = bulk;
        channel->locked = 0;
        if (!(error = pthread_create(&channel->thread, NULL, run_channel, channel)))
            return channel;
    }
    free(channel);
    if (bulk != MAP_FAILED)
        munmap(bulk, HWS_BULK_SIZE);
    hws_job_end(job, "there is no memory or thread for its channel (%s)", strerror(error));
    return NULL;
}

/* Waits for the job's next channel. NULL means that the job has ended. */
static Channel *accept_channel(HwsJob *job, bool has_room)
{
    HwsAsk ask = { 0 };
    int fds[2];
    ssize_t size = hws_wire_receive(job->control, &(struct iovec){ &ask, sizeof(ask) }, 1, fds, 2);
    Channel *channel = NULL;

    if (size == -EPIPE)
        hws_job_stop(job, NULL);
    else if (size < 0 || ask.what != HWS_ASK_CHANNEL || !is_sound(fds[0], fds[1]))
        hws_job_end(job, "it sent a malformed channel, or the server is out of descriptors");
    else if (!has_room)
        hws_job_end(job, "it has %d channels, which is the limit", MAX_CHANNELS);
    else
        channel = open_channel(job, fds[0], fds[1]);
    if (fds[0] >= 0 && !channel)
        close(fds[0]);
    if (fds[1] >= 0)
        close(fds[1]);
    return channel;
}

static void close_channel(Channel *channel)
{
    /* If the pages stay locked, their address must not be used again. */
    if (!channel->locked || !hws_driver.cuMemHostUnregister(channel->bulk))
        munmap(channel->bulk, HWS_BULK_SIZE);
    close(channel->socket);
    free(channel);
}

void hws_channels_serve(HwsJob *job)
{
    Channel *channels[MAX_CHANNELS + 1];
    int count = 0;

    while ((channels[count] = accept_channel(job, count < MAX_CHANNELS)))
        count++;
    for (int i = 0; i < count; i++)
        shutdown(channels[i]->socket, SHUT_RDWR);
    for (int i = 0; i < count; i++)
        pthread_join(channels[i]->thread, NULL);
    while (hws_object_remove_next(job, true))
        ;
    pthread_mutex_lock(&job->shared->clean_up_lock);
    hws_job_drain(job);
    for (int i = 0; i < count; i++)
        close_channel(channels[i]);
    pthread_mutex_unlock(&job->shared->clean_up_lock);
}
