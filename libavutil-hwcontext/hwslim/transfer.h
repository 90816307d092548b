/**
 * @file
 * Frames in and out at the speed of the bus: page-locked host frames, and a queue that keeps
 * several transfers in flight. Both work with any CUDA device.
 */
#ifndef HWSLIM_TRANSFER_H
#define HWSLIM_TRANSFER_H

#include <hwslim/hwcontext.h>

#ifdef __cplusplus
extern "C" {
#endif

#include <libavutil/frame.h>

/** Page-locked host memory, for frames of any size. Thread-safe. */
typedef struct HwslimHostPool HwslimHostPool;

/**
 * @param[out] pool   NULL on failure; free with hwslim_transfer_pool_free()
 * @param      device the pool takes its own reference
 * @param      budget the most bytes that it may lock
 * @return 0, AVERROR(EINVAL) or AVERROR(ENOMEM)
 */
int hwslim_transfer_pool_create(HwslimHostPool **pool, AVBufferRef *device, int64_t budget);

/**
 * Like av_frame_get_buffer(): set format, width and height first, and unreference it as usual.
 * To let a software decoder use the pool, see hwslim_decoder_get_buffer().
 *
 * @return 0, AVERROR(EINVAL), AVERROR(ENOMEM) if the budget is used up, or AVERROR_EXTERNAL
 */
int hwslim_transfer_pool_get(HwslimHostPool *pool, AVFrame *frame);

/** Clear *pool, which may be NULL. Its frames and queues stay valid; it goes after the last. */
void hwslim_transfer_pool_free(HwslimHostPool **pool);

/**
 * A queue of frames, each of which goes through up to three stages on a stream of its own:
 * upload (unless it is a CUDA frame), the caller's work (if any), and download (if asked for).
 * One thread at a time may use it.
 */
typedef struct HwslimTransfer HwslimTransfer;

#define HWSLIM_TRANSFER_DOWNLOAD 1 /**< results are page-locked host frames, not CUDA frames */
#define HWSLIM_TRANSFER_TIMING 2   /**< measure the stages */

#define HWSLIM_TRANSFER_MAX_DEPTH 64

/**
 * @param[out] transfer NULL on failure; free with hwslim_transfer_free()
 * @param      depth    how many frames may be in flight; 4 fills the bus in both directions
 * @param      pool     for downloads and for staging pageable frames; NULL for one of 1 GiB
 * @return 0, AVERROR(EINVAL), AVERROR(ENOMEM) or AVERROR_EXTERNAL
 */
int hwslim_transfer_create(HwslimTransfer **transfer, AVBufferRef *device, int depth,
                           unsigned flags, HwslimHostPool *pool);

/**
 * Queue GPU work for a CUDA frame on stream, without waiting for it. The context is current.
 *
 * An uploaded frame may be changed in place. One that was sent as a CUDA frame shares its pixels
 * with whoever else holds it. The work may instead put another CUDA frame in frame's place; the
 * queue keeps the old one alive, and gives the new one its properties.
 *
 * @return 0, or an error for hwslim_transfer_send() to return
 */
typedef int HwslimTransferWork(void *opaque, AVFrame *frame, struct CUstream_st *stream);

/**
 * Start a frame on its way, after the work that is already on its device's stream.
 *
 * The queue holds a reference until the GPU has finished, so the caller may drop its own at once.
 * As ever, pixels may be changed only while av_frame_is_writable() says so.
 *
 * @param work NULL for none; it is called before this returns
 * @return 0, AVERROR(EAGAIN) if the queue is full, or another error, which leaves it as it was
 */
int hwslim_transfer_send(HwslimTransfer *transfer, const AVFrame *frame, HwslimTransferWork *work,
                         void *opaque);

/** GPU time in microseconds, which includes waiting for the bus. 0 for a stage left out. */
typedef struct HwslimTransferTimes {
    double upload, work, download;
} HwslimTransferTimes;

/**
 * Take the oldest frame, finished, with the time stamps and side data that it was sent with.
 *
 * @param[out] frame unreferenced first
 * @param      wait  whether to wait for it
 * @param[out] times NULL, unless the queue has HWSLIM_TRANSFER_TIMING
 * @return 0; AVERROR(EAGAIN) if the queue is empty, or the frame is not finished and wait is 0;
 *         AVERROR(EINVAL); or AVERROR_EXTERNAL if a copy or the work failed, which drops the frame
 */
int hwslim_transfer_receive(HwslimTransfer *transfer, AVFrame *frame, int wait,
                            HwslimTransferTimes *times);

/** How many frames have been sent and not yet received. */
int hwslim_transfer_pending(const HwslimTransfer *transfer);

/** Wait for the frames in flight, drop them, and clear *transfer, which may be NULL. */
void hwslim_transfer_free(HwslimTransfer **transfer);

#ifdef __cplusplus
}
#endif

#endif
