#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "server/client/channel.h"
#include "server/client/link.h"
#include "server/control.h"
#include "server/operations.h"

/* For each kind. A thread that finds them all in use waits. */
#define MAX_CHANNELS 32

static struct {
    pthread_mutex_t lock;   /* never held while waiting for the server */
    pthread_cond_t changed; /* a channel has been given back, or the watcher has finished */
    bool open, watching;
    int control;
    void (*report)(const char *cause);
    atomic_bool closing, lost;

    HwsChannel *channels[2][MAX_CHANNELS];
    uint64_t batches;
    size_t deferred_size;
    uint8_t deferred[HWS_MAX_DEFERRED];
} job = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };

static _Thread_local bool just_downloaded;

static void lock_job(void)
{
    pthread_mutex_lock(&job.lock);
}

static void unlock_job(void)
{
    pthread_mutex_unlock(&job.lock);
}

bool hws_link_is_lost(void)
{
    return job.lost;
}

bool hws_link_just_downloaded(void)
{
    return just_downloaded;
}

/* Reports the loss once: with cause, or else with the server's last words if there are any. */
static int lose(const char *cause)
{
    char text[HWS_CAUSE_SIZE] = "";

    if (atomic_exchange(&job.lost, true))
        return HWS_ENDED;
    /* If the server left something unread, the reset is reported before its message. */
    for (int i = 0; i < 2 && !cause; i++)
        if (recv(job.control, text, sizeof(text) - 1, MSG_DONTWAIT) > 0)
            cause = text;
    job.report(cause ? cause
                     : "the server has died, and this job's GPU memory with it. Start the job "
                       "again, and it will start a new server");
    return HWS_ENDED;
}

static void *watch(void *unused)
{
    struct pollfd control = { job.control, POLLIN };

    while (poll(&control, 1, -1) <= 0)
        ;
    if (!job.closing)
        lose(NULL);
    lock_job();
    job.watching = false;
    pthread_cond_broadcast(&job.changed);
    unlock_job();
    return NULL;
}

static void close_all(void)
{
    for (int kind = 0; kind < 2; kind++)
        for (int i = 0; i < MAX_CHANNELS; i++)
            hws_channel_close(&job.channels[kind][i]);
    close(job.control);
    job.open = false;
}

/* A child that kept the sockets would keep its dead parent's GPU memory. */
static void forget_in_child(void)
{
    if (job.open) {
        job.lost = true;
        close_all();
    }
    pthread_cond_init(&job.changed, NULL);
    unlock_job();
}

static void watch_forks(void)
{
    pthread_atfork(lock_job, unlock_job, forget_in_child);
}

int hws_link_open(int control, void (*lost)(const char *cause))
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    sigset_t all, saved;
    pthread_t watcher;
    int error;

    pthread_once(&once, watch_forks);
    lock_job();
    job.control = control;
    job.report = lost;
    job.closing = false;
    job.batches = job.deferred_size = 0;
    /* The program's signals are not for our thread. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    if (!(error = pthread_create(&watcher, NULL, watch, NULL)))
        pthread_detach(watcher);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    job.open = job.watching = !error;
    unlock_job();
    if (error)
        close(control);
    return -error;
}

static bool any_channel_is_taken(void)
{
    for (int kind = 0; kind < 2; kind++)
        for (int i = 0; i < MAX_CHANNELS; i++)
            if (job.channels[kind][i] && job.channels[kind][i]->taken)
                return true;
    return false;
}

int hws_link_close(void)
{
    bool open, pending;

    lock_job();
    open = job.open;
    pending = job.deferred_size;
    unlock_job();
    if (!open)
        return HWS_ENDED;
    if (pending)
        hws_remote_call(HWS_OP_FLUSH, NULL, 0, NULL, 0);

    lock_job();
    job.closing = true;
    while (any_channel_is_taken())
        pthread_cond_wait(&job.changed, &job.lock);
    shutdown(job.control, SHUT_RDWR);
    while (job.watching)
        pthread_cond_wait(&job.changed, &job.lock);
    close_all();
    unlock_job();
    return job.lost ? HWS_ENDED : 0;
}

/* The caller holds the lock, as in the next function. */
static bool is_usable(void)
{
    return job.open && !job.closing && !job.lost;
}

/* The place of the first channel that is free or yet to be opened, or NULL. */
static HwsChannel **find_place(HwsChannelKind kind)
{
    for (int i = 0; i < MAX_CHANNELS; i++)
        if (!job.channels[kind][i] || !job.channels[kind][i]->taken)
            return &job.channels[kind][i];
    return NULL;
}

HwsChannel *hws_channel_take(HwsChannelKind kind)
{
    HwsChannel **place = NULL, *channel = NULL;
    char cause[HWS_CAUSE_SIZE];
    int ret = 0;

    lock_job();
    while (is_usable() && !(place = find_place(kind)))
        pthread_cond_wait(&job.changed, &job.lock);
    if (place && !*place)
        ret = hws_channel_open(place, job.control);
    if (place && (channel = *place))
        channel->taken = true;
    unlock_job();
    if (ret < 0) {
        snprintf(cause, sizeof(cause), "cannot open a channel to the server: %s", strerror(-ret));
        lose(ret == -EPIPE || ret == -ECONNRESET ? NULL : cause);
    }
    return channel;
}

void hws_channel_give(HwsChannel *channel)
{
    lock_job();
    channel->taken = false;
    pthread_cond_broadcast(&job.changed);
    unlock_job();
}

/* Appends a record to a buffer that has room for it. Returns its size. */
static size_t put_record(uint8_t *out, unsigned op, const void *arguments, size_t size)
{
    const HwsRecord record = { op, (uint32_t)size };
    size_t padded = hws_align(size, 8);

    memcpy(out, &record, sizeof(record));
    if (size)
        memcpy(out + sizeof(record), arguments, size);
    memset(out + sizeof(record) + size, 0, padded - size);
    return sizeof(record) + padded;
}

/* Starts a channel's request with the deferred calls. Returns its size so far. */
static size_t begin_request(HwsChannel *channel)
{
    HwsRequestHead head;
    size_t size;

    lock_job();
    head.batches_before = job.batches;
    size = job.deferred_size;
    memcpy(channel->request + sizeof(head), job.deferred, size);
    job.batches += size > 0;
    job.deferred_size = 0;
    unlock_job();
    memcpy(channel->request, &head, sizeof(head));
    return sizeof(head) + size;
}

int hws_channel_call(HwsChannel *channel, unsigned op, const void *arguments, size_t size,
                     void *reply, size_t reply_size)
{
    HwsReplyHead head = { HWS_ENDED };
    const struct iovec parts[] = { { &head, sizeof(head) }, { reply, reply_size } };
    struct iovec request = { channel->request };
    ssize_t got = -EPIPE;

    just_downloaded = op == HWS_OP_DOWNLOAD;
    if (job.lost)
        return HWS_ENDED;
    if (size > HWS_MAX_ARGUMENTS)
        return lose("a call's arguments are too large for the server");
    request.iov_len = begin_request(channel);
    request.iov_len += put_record(channel->request + request.iov_len, op, arguments, size);
    if (hws_wire_send(channel->socket, &request, 1, NULL, 0) == 0)
        got = hws_wire_receive(channel->socket, parts, 2, NULL, 0);
    if (got < (ssize_t)sizeof(head) || head.result < 0)
        return lose(got == -EMSGSIZE ? "the server's reply is too large" : NULL);
    got -= sizeof(head);
    if ((size_t)got < reply_size)
        memset((uint8_t *)reply + got, 0, reply_size - got);
    return head.result;
}

int hws_remote_call(unsigned op, const void *arguments, size_t size, void *reply, size_t reply_size)
{
    HwsChannel *channel = hws_channel_take(HWS_CHANNEL_PLAIN);
    int result;

    if (reply_size)
        memset(reply, 0, reply_size);
    if (!channel)
        return HWS_ENDED;
    result = hws_channel_call(channel, op, arguments, size, reply, reply_size);
    hws_channel_give(channel);
    return result;
}

int hws_remote_defer(unsigned op, const void *arguments, size_t size)
{
    size_t needed = sizeof(HwsRecord) + hws_align(size, 8);
    bool usable, fits;

    just_downloaded = false;
    if (needed > HWS_MAX_DEFERRED)
        return lose("a call's arguments are too large for the server");
    do {
        lock_job();
        usable = is_usable();
        if ((fits = usable && job.deferred_size + needed <= HWS_MAX_DEFERRED))
            job.deferred_size += put_record(job.deferred + job.deferred_size, op, arguments, size);
        unlock_job();
    } while (usable && !fits && hws_remote_call(HWS_OP_FLUSH, NULL, 0, NULL, 0) == 0);
    return fits ? 0 : HWS_ENDED;
}
