/*
 * What the server offers to the code that serves a job's calls.
 *
 * A handler runs on its channel's thread with the server's context current, and calls the driver
 * through hws_driver. It may block, which holds up only that channel, but must return in the end:
 * a dead job is cleaned up after its calls. Handlers of one job run at the same time, so whatever
 * they share needs a lock. Nothing that a job sends can be trusted.
 */
#ifndef SERVER_DAEMON_HANDLER_H
#define SERVER_DAEMON_HANDLER_H

#include "core/driver/driver.h"
#include "server/wire.h"

typedef struct HwsJob HwsJob;

/* One call. */
typedef struct HwsServing {
    HwsJob *job;
    void *arguments; /* the server's own copy: writable, and aligned to 8 */
    size_t size;
    void *reply;       /* room for HWS_MAX_REPLY bytes, of which reply_size are zeroed */
    size_t reply_size; /* as in the HwsHandler; the handler may change it */
    /* HWS_BULK_SIZE bytes that the job can change at any time: copy whatever must be checked. */
    uint8_t *bulk;
    size_t *locked; /* how many bytes at the start of bulk are page-locked */
} HwsServing;

enum {
    HWS_VARIABLE = 1,   /* more than size bytes of arguments may come */
    HWS_DEFERRABLE = 2, /* it may come through hws_remote_defer() */
    HWS_VITAL = 4,      /* a failure ends the job, since FFmpeg would carry on regardless */
};

typedef struct HwsHandler {
    const char *name; /* of the driver call, for messages */
    /* Returns a result for the job, 0 or more; or that of hws_job_end(). */
    int (*serve)(HwsServing *call);
    size_t size, reply_size;
    unsigned flags;
} HwsHandler;

/* End this job alone, as for a bad message, and tell it why. Returns HWS_ENDED. */
int hws_job_end(HwsJob *job, const char *format, ...) HWS_PRINTF(2);

CUcontext hws_job_context(const HwsJob *job);

/* The stream for all of the job's work. The pointer is valid until its last object has gone. */
CUstream *hws_job_stream(HwsJob *job);

/*
 * After the driver has run out of memory or sessions: wait until what dead jobs held is free.
 * True if one more try is worth making. Not for use inside a slow call.
 */
bool hws_job_await_room(HwsJob *job);

/*
 * Bracket a driver call that takes tens of milliseconds, as making or destroying a codec does. Run
 * side by side, such calls take turns inside the driver and all finish late, so these go one by
 * one.
 */
void hws_job_begin_slow_call(HwsJob *job);
void hws_job_end_slow_call(HwsJob *job);

/*
 * Something that a job owns: the first member of a larger structure. It is destroyed once it has
 * been removed, by a handler or by the job's end, and nobody holds it.
 */
typedef struct HwsObject HwsObject;

typedef enum HwsTally { HWS_TALLY_NONE, HWS_TALLY_DECODER, HWS_TALLY_SESSION } HwsTally;

typedef struct HwsObjectType {
    const char *name; /* for messages, as in "decoder" */
    /* Releases it in the driver and frees it. The context is current, and no lock is held. */
    void (*destroy)(HwsJob *job, HwsObject *object);
    HwsTally tally;
    bool urgent; /* when the job ends, it goes before all that is not */
} HwsObjectType;

struct HwsObject {
    /* Set these before hws_object_add(), and zero the rest. */
    const HwsObjectType *type;
    HwsObject *parent;   /* may be NULL; it outlives this object, and its removal removes this */
    CUdeviceptr address; /* with size: GPU memory that the job may use while it has this object */
    size_t size;

    uint64_t id; /* what the job calls it: never 0, and never used again */
    int references;
    bool removed;
    HwsObject *next;
};

/*
 * Give an object to the job; the caller must hold its parent. Returns its id. Past the job's limit,
 * or if the parent has been removed, it destroys the object, ends the job and returns 0.
 */
uint64_t hws_object_add(HwsJob *job, HwsObject *object);

/* Hold the job's object with this id and type. If there is none, end the job and return NULL. */
void *hws_object_hold(HwsJob *job, const HwsObjectType *type, uint64_t id);

/*
 * The same for the allocation or mapped frame that contains a whole range of GPU memory. A frame is
 * not unmapped while it is held.
 */
HwsObject *hws_object_hold_range(HwsJob *job, CUdeviceptr address, size_t size);

/* Let go of an object, or of NULL. */
void hws_object_release(HwsJob *job, void *object);

/* Take an object that the caller holds, and its descendants, from the job; then let go of it. */
void hws_object_remove(HwsJob *job, void *object);

#endif
