/*
 * Decode surfaces on demand. A decoder is made with one, and is reconfigured when a picture names a
 * higher one. Thread-safe. Functions that return int return a CUresult.
 */
#ifndef CORE_NVDEC_GROWTH_H
#define CORE_NVDEC_GROWTH_H

#include "core/instance/instance.h"

typedef struct HwsGrowth {
    /* These never change. */
    HwsInstance *instance;
    HwsSeat *seat;
    CUvideodecoder handle;
    int64_t surface_cost;
    int idle; /* how many of those asked for are sure to stay unused, and so are not promised */

    /*
     * Held for reading during each driver call on the decoder, and for writing to reconfigure it.
     */
    pthread_rwlock_t lock;
    CUVIDRECONFIGUREDECODERINFO format; /* with the number of surfaces that there are now */
    atomic_int asked;                   /* the number that FFmpeg believes there are */
    int64_t promised;

    atomic_int failure; /* once it is set, no further picture is decoded or mapped */
} HwsGrowth;

/* Whether the instance's options and the driver let decoders grow. */
bool hws_growth_enabled(HwsInstance *instance);

/*
 * For a decoder that was made with this many of info's surfaces, all of which are charged already.
 * The members that never change must be set.
 */
void hws_growth_start(HwsGrowth *growth, const CUVIDDECODECREATEINFO *info, int surfaces);

/* Withdraw the promise. The surfaces stay charged. */
void hws_growth_end(HwsGrowth *growth);

/*
 * Lock the decoder for reading, having grown it to include this surface. It is locked whatever the
 * result; a failure has been logged, and the instance asked to stop.
 */
int hws_growth_enter(HwsGrowth *growth, int surface);
void hws_growth_leave(HwsGrowth *growth);

/* In place of cuvidReconfigureDecoder(). With keep_small, more surfaces are only promised. */
int hws_growth_reconfigure(HwsGrowth *growth, const CUVIDRECONFIGUREDECODERINFO *format,
                           bool keep_small);

/* A result for a request that max_memory refused; it is never handed to FFmpeg. */
#define HWS_GROWTH_CAPPED (-1)

/*
 * After a failure to get a surface, with the lock not held. While the GPU may yet free memory, it
 * sleeps and returns true. Otherwise it sets failure. *deadline starts as 0.
 */
bool hws_growth_retry(HwsGrowth *growth, int result, int64_t *deadline);

/* Set failure, and ask the instance to stop. The caller has logged the cause. */
void hws_growth_fail(HwsGrowth *growth, int result);

#endif
