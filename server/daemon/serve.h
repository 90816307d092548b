/* The handlers of server/operations.h. Each table is indexed by operation, and fills in its own. */
#ifndef SERVER_DAEMON_SERVE_H
#define SERVER_DAEMON_SERVE_H

#include "server/daemon/job.h"
#include "server/operations.h"

extern const HwsHandler hws_memory_handlers[HWS_OP_COUNT];
extern const HwsHandler hws_kernel_handlers[HWS_OP_COUNT];
extern const HwsHandler hws_decoder_handlers[HWS_OP_COUNT];

/* The handler of an operation from HWS_OP_NVENC on, or NULL. */
const HwsHandler *hws_nvenc_handler(unsigned op);

/* hws_object_hold_range() for a rectangle that is not empty and whose rows do not overlap. */
HwsObject *hws_hold_rectangle(HwsJob *job, const HwsRectangle *rectangle);

/* For a handler that makes an object: add it, and reply with its id. Returns 0 or HWS_ENDED. */
static inline int hws_reply_with_object(HwsServing *call, HwsObject *object)
{
    return (*(uint64_t *)call->reply = hws_object_add(call->job, object)) ? 0 : HWS_ENDED;
}

/* A handler's whole work, if its argument is the id of an object to be destroyed. */
static inline int hws_serve_removal(HwsServing *call, const HwsObjectType *type)
{
    HwsObject *object = hws_object_hold(call->job, type, *(uint64_t *)call->arguments);

    if (!object)
        return HWS_ENDED;
    hws_object_remove(call->job, object);
    return 0;
}

#endif
