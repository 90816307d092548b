/*
 * A job's NVENC session, in the server. The job knows its buffers only as numbers within the
 * session, so the driver sees no handle that it did not give out for that session.
 */
#ifndef SERVER_DAEMON_NVENC_SESSION_H
#define SERVER_DAEMON_NVENC_SESSION_H

#include <pthread.h>

#include "server/daemon/handler.h"
#include "server/daemon/nvenc_shape.h"
#include "server/nvenc/protocol.h"

/* FFmpeg has at most 64 of each kind. */
#define HWS_SESSION_BUFFERS 512

/* In the order in which a closing session destroys them. */
typedef enum HwsRole {
    HWS_ROLE_NONE = 0,
    HWS_ROLE_MAPPING = 1,
    HWS_ROLE_RESOURCE = 2,
    HWS_ROLE_INPUT = 4,
    HWS_ROLE_BITSTREAM = 8,
} HwsRole;

typedef struct HwsBuffer {
    HwsRole role;
    int users;    /* how many buffers have this one as their source */
    void *handle; /* the driver's */

    /* A mapping's resource; a bitstream's input, until its packet has been read or flushed. */
    struct HwsBuffer *source;

    HwsShape shape;      /* an input buffer has no pitch until it is locked */
    CUdeviceptr address; /* of a resource */
    HwsObject *memory;   /* held by a mapping, so that it is not freed under the encoder */
    uint64_t picture;    /* which one a bitstream was last given, counting from 1 */
} HwsBuffer;

typedef struct HwsSession {
    HwsObject object;
    pthread_mutex_t lock; /* held for the whole of each call; it guards all that follows */
    HwsApi api;
    NV_ENCODE_API_FUNCTION_LIST driver;
    void *handle; /* the driver's; NULL once closed */

    HwsCodec codec; /* HWS_CODEC_NONE until it is initialized */
    uint32_t width, height;
    bool has_streams, needs_flush;
    uint64_t submitted, accepted; /* pictures; the driver has called the latter ready to be read */

    HwsBuffer *locked;
    uint8_t *locked_data;
    HwsBuffer buffers[HWS_SESSION_BUFFERS];
} HwsSession;

extern const HwsObjectType hws_session_type;

/* One call, as the functions below see it. */
typedef struct HwsSessionCall {
    HwsJob *job;
    HwsSession *session; /* held, locked and open; NULL when one is to be opened */
    const HwsNvencRequest *request;
    HwsNvencReply *reply;
    void *params;  /* the server's own checked copy of the call's structure */
    uint8_t *data; /* HWS_NVENC_DATA_MAX bytes that are shared with the job */
} HwsSessionCall;

/* Each serves a call, and returns an NVENCSTATUS or HWS_ENDED. */
#define HWS_NVENC_DECLARE(name, type, function) int function(HwsSessionCall *call);
HWS_NVENC_FORWARDED(HWS_NVENC_DECLARE)

/* Fail a call that the driver would fail too, or could be harmed by. Returns status. */
static inline int hws_session_fail(HwsSessionCall *call, int status, const char *why)
{
    strncpy(call->reply->why, why, sizeof(call->reply->why) - 1);
    return status;
}

/* Fail a call that a driver might take, but the server does not. */
static inline int hws_session_refuse(HwsSessionCall *call, const char *what)
{
    call->reply->refused = true;
    return hws_session_fail(call, NV_ENC_ERR_UNSUPPORTED_PARAM, what);
}

/* The buffer that the job has this handle for, if it has one of these roles; else NULL. */
HwsBuffer *hws_buffer_find(HwsSession *session, uint64_t handle, int roles);

static inline int hws_buffer_unknown(HwsSessionCall *call)
{
    return hws_session_fail(call, NV_ENC_ERR_INVALID_PARAM, "not a buffer of this session");
}

void hws_buffer_set_source(HwsBuffer *buffer, HwsBuffer *source);

/* For a closing session, once it has been flushed. */
void hws_buffer_destroy_all(HwsJob *job, HwsSession *session);

/* Unlock whatever is locked, and make the encoder let go of its inputs. */
void hws_encode_stop(HwsSession *session);

#endif
