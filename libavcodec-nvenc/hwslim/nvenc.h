/**
 * @file
 * libavcodec's NVENC encoders and NVDEC decoders, set up on a hwslim device.
 * Link with `pkg-config --libs hwslim-nvenc`.
 */
#ifndef HWSLIM_NVENC_H
#define HWSLIM_NVENC_H

#include <hwslim/transfer.h>

#ifdef __cplusplus
extern "C" {
#endif

#include <libavcodec/avcodec.h>

/**
 * An encoder: allocate, set options with av_opt_set(), open, send frames, receive packets.
 * The first member is an AVClass. Options are read when it is opened, and setting one later changes
 * nothing. One thread at a time may use it.
 *
 *     codec             h264 (the default), hevc or av1
 *     video_size        of every frame; required
 *     pixel_format      of every frame's pixels, on the host or the GPU; nv12 by default
 *     framerate         25 by default
 *     time_base         of time stamps; one frame by default
 *     low_memory        use the fewest surfaces that the B-frames and lookahead allow, and keep no
 *                       frame in flight; pictures stay the same, and one encoder may be slower
 *     fallback          the name of an encoder to use if there is no usable NVENC, or its session
 *                       cap is reached; none by default
 *     nvenc             0 goes straight to the fallback, as if the GPU had no NVENC
 *     encoder_options   for libavcodec and its NVENC encoder, as "key=value:key=value"
 *     fallback_options  for the fallback, likewise. It also gets those encoder_options that every
 *                       codec has, such as b, g, bf and flags
 *
 * Colours are not taken from the frames: give color_range, colorspace and the like as options.
 */
typedef struct HwslimEncoder HwslimEncoder;

const AVClass *hwslim_encoder_class(void);

/** @return NULL if out of memory; free with hwslim_encoder_free() */
HwslimEncoder *hwslim_encoder_alloc(void);

/**
 * Open it. After a failure, it may be opened again.
 *
 * @param         device  a CUDA device, of which the encoder takes its own reference; NULL counts
 *                        as having no driver, for the fallback's sake
 * @param[in,out] options NULL, or any of the options above, libavcodec's and the NVENC encoder's.
 *                        On success, only those that are unknown are left in it
 * @return 0, or:
 *         HWSLIM_ERROR_NO_DRIVER, HWSLIM_ERROR_DRIVER_TOO_OLD, HWSLIM_ERROR_NO_NVENC or
 *         HWSLIM_ERROR_SESSION_CAP, unless a fallback takes over;
 *         HWSLIM_ERROR_UNSUPPORTED for the codec, size, format or a feature;
 *         AVERROR(ENOMEM) if GPU or host memory ran out;
 *         AVERROR_ENCODER_NOT_FOUND for the fallback, even if it is not needed;
 *         another error for a bad option, or from the driver
 */
int hwslim_encoder_open(HwslimEncoder *encoder, AVBufferRef *device, AVDictionary **options);

/**
 * Like avcodec_send_frame(): NULL starts the flush, and a pict_type of AV_PICTURE_TYPE_I forces a
 * key frame. NVENC reads a CUDA frame of the device's context where it is. Frames that are on the
 * wrong side of the bus for the encoder are copied, and the two kinds may be mixed.
 *
 * @return 0, AVERROR(EAGAIN) if packets must be received first, AVERROR_EOF after the flush,
 *         AVERROR(EINVAL) for a frame that does not match the options, or another error
 */
int hwslim_encoder_send_frame(HwslimEncoder *encoder, const AVFrame *frame);

/** Like avcodec_receive_packet(). @return 0, AVERROR(EAGAIN), AVERROR_EOF or another error */
int hwslim_encoder_receive_packet(HwslimEncoder *encoder, AVPacket *packet);

/**
 * Change the bitrate from the next frame that is sent. A maxrate is scaled with it. NVENC follows
 * unless it is in constant-QP mode, and libx264 if it was opened with b, maxrate and bufsize.
 *
 * @return 0, or AVERROR(EINVAL) if it is not open or the rate is not 1 to INT_MAX
 */
int hwslim_encoder_set_bitrate(HwslimEncoder *encoder, int64_t bits_per_second);

/**
 * Describe the stream for a muxer. If that has AVFMT_GLOBALHEADER, open with flags=+global_header.
 *
 * @param[out] time_base of the packets; may be NULL
 * @return 0, AVERROR(EINVAL) if it is not open, or AVERROR(ENOMEM)
 */
int hwslim_encoder_parameters(const HwslimEncoder *encoder, AVCodecParameters *parameters,
                              AVRational *time_base);

/** The encoder that runs, such as "h264_nvenc" or "libx264"; NULL unless it is open. */
const char *hwslim_encoder_name(const HwslimEncoder *encoder);

/** The error because of which the fallback runs, or 0. */
int hwslim_encoder_fallback_cause(const HwslimEncoder *encoder);

/** The context of the encoder that runs, to read; NULL unless it is open. */
const AVCodecContext *hwslim_encoder_context(const HwslimEncoder *encoder);

/** Close it, free it and clear *encoder, which may already be NULL. */
void hwslim_encoder_free(HwslimEncoder **encoder);

typedef struct HwslimEncoderCaps {
    /** Versions of the NVENC API, as 16 * major + minor: hwslim's, and the driver's newest. */
    int api_version, driver_api_version;

    /** Whether the GPU encodes the codec; if not, the rest is 0. */
    int supported;
    int min_width, min_height, max_width, max_height;
    int max_bit_depth, max_b_frames;
    int reserved[8];
} HwslimEncoderCaps;

/**
 * Ask NVENC what it can do with a codec. That takes a session, for a moment. Thread-safe.
 * A driver may hide AV1 from a hwslim that was built with nv-codec-headers before 12.0.
 *
 * @param[out] caps the versions are filled in even on failure, as far as they are known
 * @return 0, HWSLIM_ERROR_NO_DRIVER, HWSLIM_ERROR_DRIVER_TOO_OLD, HWSLIM_ERROR_NO_NVENC,
 *         HWSLIM_ERROR_SESSION_CAP, AVERROR(EINVAL), AVERROR(ENOMEM) or AVERROR_EXTERNAL
 */
int hwslim_encoder_query(const AVBufferRef *device, enum AVCodecID codec, HwslimEncoderCaps *caps);

/**
 * Have a decoder use NVDEC on a device. Call it before avcodec_open2().
 *
 * It applies the device's decode_threads unless thread_count is above 1, and asks for extra
 * surfaces only where frames that the caller holds would use them up.
 *
 * @param queue the most decoded frames that the caller, its filters and its encoders hold at once
 * @return 0, HWSLIM_ERROR_UNSUPPORTED if the decoder cannot use CUDA, AVERROR(EINVAL) or
 *         AVERROR(ENOMEM)
 */
int hwslim_decoder_attach(AVCodecContext *decoder, AVBufferRef *device, int queue);

/**
 * For a get_buffer2 callback: have a software decoder write into page-locked frames. Thread-safe.
 *
 * @return as for hwslim_transfer_pool_get()
 */
int hwslim_decoder_get_buffer(HwslimHostPool *pool, AVCodecContext *decoder, AVFrame *frame,
                              int flags);

#ifdef __cplusplus
}
#endif

#endif
