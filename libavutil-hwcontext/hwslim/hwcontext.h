/**
 * @file
 * CUDA devices with a small footprint, for any FFmpeg decoder, filter or encoder.
 * Link with `pkg-config --libs hwslim`, or with `pkg-config --libs hwslim-plugin hwslim` to have
 * decoders take their surfaces on demand and FFmpeg's own allocations counted.
 *
 * Errors are AVERROR codes, and their causes go to av_log(). No function leaves the calling
 * thread's current CUDA context changed, but for hwslim_device_push() and hwslim_device_pop().
 */
#ifndef HWSLIM_HWCONTEXT_H
#define HWSLIM_HWCONTEXT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#include <libavutil/buffer.h>
#include <libavutil/dict.h>
#include <libavutil/error.h>
#include <libavutil/log.h>
#include <libavutil/pixfmt.h>

/** What CUstream and cudaStream_t point to. */
struct CUstream_st;

/** A library of the NVIDIA driver is missing, or the driver does not start. */
#define HWSLIM_ERROR_NO_DRIVER (-0x44534857)
/** The driver is older than this build of FFmpeg or hwslim needs. */
#define HWSLIM_ERROR_DRIVER_TOO_OLD (-0x4f534857)
/** The GPU has no NVENC engine, or the driver refuses it; the log says which. */
#define HWSLIM_ERROR_NO_NVENC (-0x4e534857)
/** The driver allows no further NVENC session. */
#define HWSLIM_ERROR_SESSION_CAP (-0x43534857)
/** The GPU, or this build of FFmpeg, does not support the codec, size or format. */
#define HWSLIM_ERROR_UNSUPPORTED (-0x55534857)

/** Like av_strerror(), for the codes above too. Thread-safe. @return buffer */
char *hwslim_error_string(int error, char *buffer, size_t size);

/** The library's release, such as "0.1.0". */
const char *hwslim_version(void);

/**
 * Create a CUDA AVHWDeviceContext. Thread-safe.
 *
 * Devices with the same GPU and limits share a context, and each has a stream of its own. The
 * context goes with the last reference to the last of them. Options that are not given come from
 * the variable HWSLIM, except that limits from there never apply to a borrowed context.
 *
 * @param[out]    device  NULL on failure; drop it with av_buffer_unref() or hwslim_device_unref()
 * @param         name    NULL, or an index, a UUID or "auto"; ",key=value" options may follow
 * @param[in,out] options may be NULL. On success, only those that are unknown are left in it
 * @return 0, AVERROR(EINVAL) for a bad option or a limit that the driver refuses,
 *         HWSLIM_ERROR_NO_DRIVER, AVERROR(ENODEV) if there is no such GPU, AVERROR(ENOMEM),
 *         AVERROR(ENOSYS) if an option needs NVML or the plugin and there is none, AVERROR_EXIT if
 *         the plugin saw SIGINT or SIGTERM during a wait, or AVERROR_EXTERNAL
 */
int hwslim_device_create(AVBufferRef **device, const char *name, AVDictionary **options);

/**
 * Drop a reference to a device and clear *device, which may already be NULL. Thread-safe.
 *
 * @return 0 if the device is now gone, or else how many references frames contexts (and so their
 *         frames), pools, codecs, filters and the caller still hold
 */
int hwslim_device_unref(AVBufferRef **device);

/**
 * The same in steps: allocate, set options with av_opt_set(), open. The first member is an AVClass.
 * One thread at a time may use it.
 *
 * The options are stack_size, printf_fifo_size, malloc_heap_size, share, context, decode_threads,
 * device, min_free, wait, max_memory and name. libavutil reads a final B in a number as "times
 * eight", so the sizes that people write in MiB are strings, which are checked on opening.
 * stack_size is a number: give it in bytes, or with K or Ki.
 */
typedef struct HwslimDevice HwslimDevice;

const AVClass *hwslim_device_class(void);

/** @return NULL if out of memory; free with hwslim_device_free() */
HwslimDevice *hwslim_device_alloc(void);

/** @return as for hwslim_device_create(); AVERROR(EINVAL) if it is open already */
int hwslim_device_open(HwslimDevice *device);

/** @return the device's own reference, to pass on with av_buffer_ref(); NULL unless it is open */
AVBufferRef *hwslim_device_get(const HwslimDevice *device);

/** Close it, keeping its options for the next opening. @return as for hwslim_device_unref() */
int hwslim_device_close(HwslimDevice *device);

/** Close it, free it and clear *device, which may already be NULL. */
void hwslim_device_free(HwslimDevice **device);

/** Marks a figure that cannot be had. */
#define HWSLIM_UNKNOWN INT64_MIN

/** Sizes are in bytes, and any of them may be HWSLIM_UNKNOWN. */
typedef struct HwslimFootprint {
    int gpu;      /**< its index, as CUDA numbers them */
    int devices;  /**< how many devices share the context; 1 for a borrowed one */
    int borrowed; /**< whether the context is someone else's */

    /** The limits in effect. The driver regrows the stack for a kernel that needs more. */
    int64_t stack_size, printf_fifo_size, malloc_heap_size;

    /** The context without frames or codecs. Unknown without NVML, or if it is borrowed. */
    int64_t context_size;
    /** Against the stack size that the context had before; negative if it is now larger. */
    int64_t saved;

    int64_t gpu_free, gpu_total;
    int64_t reserved[8];
} HwslimFootprint;

/**
 * Ask the driver what a device takes now. Thread-safe.
 *
 * @return 0, or AVERROR(EINVAL) if hwslim did not make the device
 */
int hwslim_device_footprint(const AVBufferRef *device, HwslimFootprint *footprint);

/** One kind of memory, in bytes. */
typedef struct HwslimUsagePart {
    int64_t current, peak;
    int estimated; /**< whether they rest on figures that were never measured for such a case */
} HwslimUsagePart;

/**
 * The GPU memory of one device, in bytes, without the context, which it may share. Without the
 * plugin, FFmpeg's allocations cannot be seen, so every figure but limit and context is
 * HWSLIM_UNKNOWN.
 */
typedef struct HwslimUsage {
    int64_t current, peak;
    int64_t limit; /**< max_memory, or 0 for none */

    HwslimUsagePart context;  /**< always 0; it is here so that the kinds match a job's */
    HwslimUsagePart decoders; /**< NVDEC's surfaces and working memory */
    HwslimUsagePart frames;   /**< frame pools, and the buffers of filters */
    HwslimUsagePart encoders; /**< NVENC's sessions and input buffers */

    int estimated; /**< whether any part is */
    int64_t reserved[16];
} HwslimUsage;

/**
 * Read a device's account. Memory that the application takes from the driver itself is not in it.
 * Thread-safe, and cheap: it makes no driver call.
 *
 * @return 0, or AVERROR(EINVAL) if hwslim did not make the device
 */
int hwslim_device_usage(const AVBufferRef *device, HwslimUsage *usage);

/** The thread count that decode_threads gives the device's decoders, or 0 to leave theirs. */
int hwslim_device_decode_threads(const AVBufferRef *device);

/**
 * For CUDA calls of your own: make the context of any CUDA device current on this thread, and
 * undo that. The runtime API then works in it too, and an NVENC encoder that is opened in between
 * counts toward the device from its first byte. Thread-safe.
 *
 * @return 0, AVERROR(EINVAL) or AVERROR_EXTERNAL
 */
int hwslim_device_push(const AVBufferRef *device);
int hwslim_device_pop(const AVBufferRef *device);

/** The stream on which FFmpeg does a CUDA device's work. */
struct CUstream_st *hwslim_device_stream(const AVBufferRef *device);

/** Allocate all of a pool's frames at once, which also packs them more tightly. */
#define HWSLIM_POOL_PREALLOCATE 1

/**
 * Create an AVHWFramesContext that stays within a budget. Thread-safe.
 *
 * The budget counts pitch, and the 2 MiB granules in which the driver makes large allocations.
 * With every frame in use, av_hwframe_get_buffer() logs that and returns AVERROR(ENOMEM).
 * It is for uploads, filters and encoders: NVDEC takes no pool, and max_memory bounds a decoder.
 * An odd height is rounded up for yuv420p, where FFmpeg's chroma planes would overlap.
 *
 * @param[out] frames NULL on failure; drop it with av_buffer_unref()
 * @param      device any CUDA device; the pool takes its own references
 * @param      flags  0 or HWSLIM_POOL_PREALLOCATE
 * @return how many frames it holds, or AVERROR(EINVAL) if not one fits, AVERROR(ENOSYS) for a
 *         format that FFmpeg's CUDA frames lack, AVERROR(ENOMEM) or AVERROR_EXTERNAL
 */
int hwslim_pool_create(AVBufferRef **frames, AVBufferRef *device, enum AVPixelFormat format,
                       int width, int height, int64_t budget, unsigned flags);

#ifdef __cplusplus
}
#endif

#endif
