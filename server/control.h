/*
 * What is said on a connection to a server's socket: an HwsAsk, then the answer that it names.
 *
 * After HWS_ASK_JOIN has been accepted, the connection is the job: it ends when either side closes.
 * From then on the job sends only HWS_ASK_CHANNEL, and the server only why it ends the job, as a
 * string of up to HWS_CAUSE_SIZE bytes.
 */
#ifndef SERVER_CONTROL_H
#define SERVER_CONTROL_H

#include "core/driver/gpu.h"
#include "core/options/options.h"
#include "server/wire.h"

enum {
    /* These two and their answers never change, so that any release can manage any other's. */
    HWS_ASK_STATUS = 1, /* HwsServerStatus */
    HWS_ASK_STOP,       /* HwsAnswer. number is 1 to let running jobs finish, or 0 for -EBUSY */

    HWS_ASK_DESCRIBE, /* HwsDescription of GPU number */
    HWS_ASK_START,    /* HwsAnswer, after starting another server in slot number */
    HWS_ASK_JOIN,     /* HwsAnswer: -EAGAIN if this server is not the one for the job */
    HWS_ASK_CHANNEL,  /* none. It carries a socket, and a memfd that is sealed against shrinking */
};

typedef struct HwsJoining {
    int64_t limits[HWS_LIMIT_COUNT]; /* negative: as the driver has it */
    int64_t wait;                    /* for a turn to make the context */
    int32_t decoders;                /* how many the job expects to have */
    uint8_t auto_stack;              /* the stack size is a minimum, not the user's choice */
    uint8_t may_be_first;            /* a server that has no context yet may make one */
    uint8_t unused[2];
} HwsJoining;

/* Only HWS_ASK_JOIN needs more than the first two members. */
typedef struct HwsAsk {
    int32_t what, number;
    HwsJoining joining; /* for GPU number */
} HwsAsk;

typedef struct HwsAnswer {
    int32_t error; /* 0 or -errno */
    char cause[HWS_CAUSE_SIZE];
} HwsAnswer;

typedef struct HwsServerStatus {
    int64_t context_bytes; /* or HWS_UNKNOWN */
    int64_t frame_bytes;   /* what the slabs take, used or not */
    int32_t pid;           /* in its own namespace */
    int32_t jobs, decoders, sessions;
    int32_t places, places_taken;
    int32_t foreground, stopping;
    char release[32];
    char gpu_uuid[48]; /* "" while it has no context */
} HwsServerStatus;

#define HWS_MAX_SERVER_GPUS 64
#define HWS_ATTRIBUTE_COUNT 160

/* All that a job can ask about a GPU without a context. */
typedef struct HwsDescription {
    int32_t result; /* of starting CUDA and asking; the rest is valid only after 0 */
    int32_t driver_version, gpu_count;
    HwsGpu gpu;
    CUuuid card, slice;
    char name[256];
    struct {
        int32_t result, value;
    } attributes[HWS_ATTRIBUTE_COUNT];
} HwsDescription;

/* Ask, and wait for an answer of this size. Returns 0, -EPIPE, -ETIMEDOUT or -EPROTO. */
int hws_server_ask(int socket, const HwsAsk *ask, void *answer, size_t size, int64_t patience);

/* The same, but returns -EINTR once interrupted(NULL) is true. interrupted may be NULL. */
int hws_server_ask_unless(int socket, const HwsAsk *ask, void *answer, size_t size,
                          int64_t patience, bool (*interrupted)(void *unused));

/* A log that keeps the first error in cause, for an answer or a note. */
HwsLog hws_cause_log(char cause[HWS_CAUSE_SIZE]);

typedef void HwsServerVisitor(void *opaque, int socket, const HwsServerStatus *status);

/*
 * Visit each of this user's running servers, of any release, with a connection to it. One that does
 * not answer within patience is logged, and makes the result -ETIMEDOUT; else it is their number.
 */
int hws_server_visit(HwsServerVisitor *visitor, void *opaque, int64_t patience, const HwsLog *log);

#endif
