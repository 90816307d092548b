/*
 * Making calls in the server, from a job that has joined it. Thread-safe; no context need be
 * current. Calls reach the driver in the order in which they were made, whatever their threads.
 *
 * A call returns the handler's result, or HWS_ENDED if the job has no server or has lost it. The
 * loss has then been reported, and the caller only has to fail.
 */
#ifndef SERVER_CLIENT_CALL_H
#define SERVER_CLIENT_CALL_H

#include "core/driver/driver.h"
#include "server/wire.h"

/* Make a call and wait for it. reply gets the handler's output, and is zeroed beyond that. */
int hws_remote_call(unsigned op, const void *arguments, size_t size, void *reply,
                    size_t reply_size);

/*
 * Queue a call that has no output, does not block and uses no bulk data. It travels with the job's
 * next call, and ends the job if it fails. Returns 0 or HWS_ENDED.
 */
int hws_remote_defer(unsigned op, const void *arguments, size_t size);

/*
 * For calls with bulk data: take a channel, fill its shared memory, call, read the shared memory,
 * and give the channel back. Hold it only that long: a job has a limited number.
 */
typedef struct HwsChannel HwsChannel;

typedef enum HwsChannelKind {
    HWS_CHANNEL_PLAIN,
    HWS_CHANNEL_COPYING, /* for copies to and from the GPU: the server page-locks its memory */
} HwsChannelKind;

/* Waits if all are in use. NULL stands for HWS_ENDED. */
HwsChannel *hws_channel_take(HwsChannelKind kind);
void hws_channel_give(HwsChannel *channel);

/* HWS_BULK_SIZE bytes, which the handler sees as HwsServing.bulk. */
uint8_t *hws_channel_bulk(const HwsChannel *channel);

int hws_channel_call(HwsChannel *channel, unsigned op, const void *arguments, size_t size,
                     void *reply, size_t reply_size);

/* Log that something cannot go through the server, and return CUDA_ERROR_NOT_SUPPORTED. */
int hws_remote_refuse(const char *what);

/*
 * Whether a handle is one of this job's contexts. They all stand for the server's one context, as
 * all the job's streams, NULL among them, stand for its one stream there.
 */
bool hws_remote_is_context(CUcontext handle);

#endif
