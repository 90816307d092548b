/**
 * @file
 * CUDA frames as pitched memory and the reverse, and copies to and from CUDA arrays.
 * A pitch is always in bytes, and a width in pixels.
 */
#ifndef HWSLIM_INTEROP_H
#define HWSLIM_INTEROP_H

#include <hwslim/hwcontext.h>

#ifdef __cplusplus
extern "C" {
#endif

#include <libavutil/frame.h>

/** What CUarray points to; a cudaArray_t may be cast to it. */
struct CUarray_st;

/** The type of one channel of a pixel. Up to HWSLIM_ELEMENT_HALF, these equal OpenCV's depths. */
typedef enum HwslimElement {
    HWSLIM_ELEMENT_U8 = 0,
    HWSLIM_ELEMENT_S8 = 1,
    HWSLIM_ELEMENT_U16 = 2,
    HWSLIM_ELEMENT_S16 = 3,
    HWSLIM_ELEMENT_S32 = 4,
    HWSLIM_ELEMENT_FLOAT = 5,
    HWSLIM_ELEMENT_HALF = 7,
    HWSLIM_ELEMENT_U32 = 12
} HwslimElement;

/** cv::cuda::GpuMat(height, width, CV_MAKETYPE(element, channels), data, pitch) */
typedef struct HwslimPlane {
    void *data; /**< a GPU address */
    size_t pitch;
    int width, height;
    int channels;
    HwslimElement element;
} HwslimPlane;

/**
 * Describe a CUDA frame's planes, without a copy. They last as long as the frame. Thread-safe.
 * Work that makes the frame may still be queued on hwslim_device_stream().
 *
 * @return the number of planes, or AVERROR(EINVAL)
 */
int hwslim_interop_view(const AVFrame *frame, HwslimPlane planes[4]);

/**
 * Make a CUDA frame of the caller's memory, without a copy. Thread-safe.
 *
 * FFmpeg's CUDA filters need addresses that are multiples of 512, and pitches of 32. NVENC needs
 * the planes one after another, as FFmpeg's own frames have them.
 *
 * @param[out] frame   unreferenced first
 * @param      planes  one for each of the format's planes, with the sizes and elements it implies
 * @param      release NULL, or called once, on any thread, when the last reference has gone; not
 *                     called if this function fails
 * @return 0, AVERROR(EINVAL), AVERROR(ENOSYS) for a format that FFmpeg's CUDA frames lack, or
 *         AVERROR(ENOMEM)
 */
int hwslim_interop_wrap(AVFrame *frame, AVBufferRef *device, enum AVPixelFormat format,
                        const HwslimPlane *planes, void (*release)(void *opaque), void *opaque);

/** Copies and converts arrays on one device. One thread at a time may use it. */
typedef struct HwslimInterop HwslimInterop;

/**
 * @param[out] interop NULL on failure; free with hwslim_interop_free()
 * @return 0, AVERROR(EINVAL) or AVERROR(ENOMEM)
 */
int hwslim_interop_create(HwslimInterop **interop, AVBufferRef *device);

/** Wait for its conversions, and clear *interop, which may be NULL. */
void hwslim_interop_free(HwslimInterop **interop);

/** Exchange the first and third channel: an RGBA array gives BGR or BGRA. */
#define HWSLIM_INTEROP_BGR 1

/**
 * Queue a copy from a 2D array of the same size. For a frame, pass a plane of its view.
 *
 * An array of four 8-bit, half or float channels is converted to three or four 8-bit or float
 * channels: 255 stands for 1.0, and floats are clamped and rounded. Any other difference in
 * format is refused. The padding after each row is never written.
 *
 * @return 0, AVERROR(EINVAL), AVERROR(ENOSYS) if the library was built without its conversion
 *         kernel, AVERROR(ENOMEM) or AVERROR_EXTERNAL
 */
int hwslim_interop_copy_from_array(HwslimInterop *interop, const HwslimPlane *to,
                                   struct CUarray_st *from, unsigned flags,
                                   struct CUstream_st *stream);

/**
 * Queue a copy into a 2D array of the same size and format.
 *
 * @return 0, AVERROR(EINVAL) or AVERROR_EXTERNAL
 */
int hwslim_interop_copy_to_array(HwslimInterop *interop, struct CUarray_st *to,
                                 const HwslimPlane *from, struct CUstream_st *stream);

#ifdef __cplusplus
}
#endif

#endif
