/* Serving NVDEC. Every pointer in its structures is replaced or cleared here. */
#include <stdlib.h>

#include "server/daemon/serve.h"

#define MAX_DIMENSION 32768

typedef struct Decoder {
    HwsObject object;
    CUvideodecoder handle;
    cudaVideoCodec codec;
    unsigned output_format;
    atomic_uint surfaces, height;
} Decoder;

static void destroy_decoder(HwsJob *job, HwsObject *object)
{
    hws_job_drain(job);
    hws_job_begin_slow_call(job);
    HWS_CU(&hws_stderr, cuvidDestroyDecoder, ((Decoder *)object)->handle);
    hws_job_end_slow_call(job);
    free(object);
}

/* A mapped frame is a bare object, whose parent is its decoder. */
static void destroy_frame(HwsJob *job, HwsObject *frame)
{
    int result =
        hws_driver.cuvidUnmapVideoFrame64(((Decoder *)frame->parent)->handle, frame->address);

    if (result)
        hws_job_end(job, "cuvidUnmapVideoFrame failed with %s", hws_cuda_error_name(result));
    free(frame);
}

static const HwsObjectType decoder_type = { "decoder", destroy_decoder, HWS_TALLY_DECODER };
static const HwsObjectType frame_type = { "mapped frame", destroy_frame };

static bool has_nvdec(void)
{
    return hws_driver_load(HWS_NVDEC, NULL) >= 0 && hws_driver.cuvidGetDecoderCaps &&
           hws_driver.cuvidReconfigureDecoder;
}

static int get_caps(HwsServing *call)
{
    const CUVIDDECODECAPS *asked = call->arguments;
    CUVIDDECODECAPS *caps = call->reply;
    HwsShared *shared = call->job->shared;
    int result = CUDA_SUCCESS, i = 0;

    if (!has_nvdec())
        return HWS_NOT_FORWARDED;
    memcpy(caps, asked, offsetof(CUVIDDECODECAPS, reserved1));
    pthread_mutex_lock(&shared->caps_lock);
    while (i < shared->caps_count &&
           memcmp(&shared->caps[i], asked, offsetof(CUVIDDECODECAPS, reserved1)) != 0)
        i++;
    if (i < shared->caps_count)
        *caps = shared->caps[i];
    else if (!(result = hws_driver.cuvidGetDecoderCaps(caps)) && i < HWS_MAX_CAPS)
        shared->caps[shared->caps_count++] = *caps;
    pthread_mutex_unlock(&shared->caps_lock);
    return result;
}

static bool are_sizes(uint64_t width, uint64_t height, uint64_t to_width, uint64_t to_height)
{
    return HWS_MAX(width, height) <= MAX_DIMENSION && HWS_MAX(to_width, to_height) <= MAX_DIMENSION;
}

static int try_to_create(HwsJob *job, Decoder *decoder, CUVIDDECODECREATEINFO *info)
{
    int result;

    hws_job_begin_slow_call(job);
    result = job->ended ? HWS_ENDED : hws_driver.cuvidCreateDecoder(&decoder->handle, info);
    hws_job_end_slow_call(job);
    return result;
}

static int create(HwsServing *call)
{
    CUVIDDECODECREATEINFO *info = call->arguments;
    Decoder *decoder;
    int result;

    if (!has_nvdec())
        return HWS_NOT_FORWARDED;
    if (!are_sizes(info->ulWidth, info->ulHeight, info->ulTargetWidth, info->ulTargetHeight) ||
        !hws_output_rows(info->OutputFormat, 2))
        return HWS_CUDA_INVALID_VALUE;
    if (!(decoder = calloc(1, sizeof(*decoder))))
        return HWS_CUDA_OUT_OF_MEMORY;
    info->vidLock = NULL;
    info->enableHistogram = 0;
    result = try_to_create(call->job, decoder, info);
    if (result == HWS_CUDA_OUT_OF_MEMORY && hws_job_await_room(call->job))
        result = try_to_create(call->job, decoder, info);
    if (result) {
        free(decoder);
        return result;
    }
    decoder->object.type = &decoder_type;
    decoder->codec = info->CodecType;
    decoder->output_format = info->OutputFormat;
    decoder->surfaces = (unsigned)info->ulNumDecodeSurfaces;
    decoder->height = (unsigned)info->ulTargetHeight;
    return hws_reply_with_object(call, &decoder->object);
}

static int destroy(HwsServing *call)
{
    return hws_serve_removal(call, &decoder_type);
}

/* Runs work with the decoder that a call's first argument names. */
static int with_decoder(HwsServing *call, int (*work)(HwsServing *call, Decoder *decoder))
{
    Decoder *decoder = hws_object_hold(call->job, &decoder_type, *(uint64_t *)call->arguments);
    int result = decoder ? work(call, decoder) : HWS_ENDED;

    hws_object_release(call->job, decoder);
    return result;
}

static int reconfigure_held(HwsServing *call, Decoder *decoder)
{
    CUVIDRECONFIGUREDECODERINFO *format = &((HwsReconfiguring *)call->arguments)->format;
    int result;

    if (!are_sizes(format->ulWidth, format->ulHeight, format->ulTargetWidth,
                   format->ulTargetHeight))
        return HWS_CUDA_INVALID_VALUE;
    result = hws_driver.cuvidReconfigureDecoder(decoder->handle, format);
    if (result == HWS_CUDA_OUT_OF_MEMORY && hws_job_await_room(call->job))
        result = hws_driver.cuvidReconfigureDecoder(decoder->handle, format);
    if (!result) {
        decoder->surfaces = format->ulNumDecodeSurfaces;
        decoder->height = format->ulTargetHeight;
    }
    return result;
}

static int reconfigure(HwsServing *call)
{
    return with_decoder(call, reconfigure_held);
}

static int decode_held(HwsServing *call, Decoder *decoder)
{
    CUVIDPICPARAMS *picture = &((HwsDecoding *)call->arguments)->picture;
    size_t count = hws_slice_offset_count(picture, decoder->codec);
    int result = CUDA_SUCCESS;
    unsigned *offsets;

    if (count > HWS_MAX_SLICE_OFFSETS || picture->nBitstreamDataLen > HWS_MAX_BITSTREAM)
        return hws_job_end(call->job, "it sent a picture that is too large");
    if ((unsigned)picture->CurrPicIdx >= decoder->surfaces)
        return HWS_CUDA_INVALID_VALUE;
    if (!(offsets = malloc((count + 1) * sizeof(*offsets))))
        return HWS_CUDA_OUT_OF_MEMORY;
    memcpy(offsets, call->bulk, count * sizeof(*offsets));
    offsets[count] = picture->nBitstreamDataLen;
    for (size_t i = 0; i < count; i++)
        if (offsets[i] > picture->nBitstreamDataLen)
            result = HWS_CUDA_INVALID_VALUE;
    picture->pSliceDataOffsets = offsets;
    picture->pBitstreamData = call->bulk + count * sizeof(*offsets);
    if (decoder->codec == cudaVideoCodec_H264)
        picture->CodecSpecific.h264.fmo.pMb2SliceGroupMap = NULL;
    if (!result)
        result = hws_driver.cuvidDecodePicture(decoder->handle, picture);
    free(offsets);
    return result;
}

static int decode(HwsServing *call)
{
    return with_decoder(call, decode_held);
}

static int map_held(HwsServing *call, Decoder *decoder)
{
    const HwsMapping *m = call->arguments;
    CUVIDPROCPARAMS parameters = { m->progressive_frame, m->second_field, m->top_field_first,
                                   m->unpaired_field, .output_stream = call->job->stream };
    CUdeviceptr address;
    HwsObject *frame;
    unsigned pitch;
    int result;

    if ((unsigned)m->surface >= decoder->surfaces)
        return HWS_CUDA_INVALID_VALUE;
    if (!(frame = malloc(sizeof(*frame))))
        return HWS_CUDA_OUT_OF_MEMORY;
    result =
        hws_driver.cuvidMapVideoFrame64(decoder->handle, m->surface, &address, &pitch, &parameters);
    if (result) {
        free(frame);
        return result;
    }
    *frame = (HwsObject){ &frame_type, &decoder->object, address,
                          pitch * hws_output_rows(decoder->output_format, decoder->height) };
    *(HwsMapped *)call->reply = (HwsMapped){ address, pitch };
    return hws_object_add(call->job, frame) ? 0 : HWS_ENDED;
}

static int map(HwsServing *call)
{
    return with_decoder(call, map_held);
}

static int unmap(HwsServing *call)
{
    const uint64_t *arguments = call->arguments;
    HwsObject *frame = hws_object_hold_range(call->job, arguments[1], 1);

    if (frame && frame->type == &frame_type && frame->parent->id == arguments[0] &&
        frame->address == arguments[1]) {
        hws_object_remove(call->job, frame);
        return 0;
    }
    hws_object_release(call->job, frame);
    return hws_job_end(call->job, "it unmapped what is not a frame of that decoder");
}

const HwsHandler hws_decoder_handlers[HWS_OP_COUNT] = {
    [HWS_OP_DECODER_CAPS] = { "cuvidGetDecoderCaps", get_caps, sizeof(CUVIDDECODECAPS),
                              sizeof(CUVIDDECODECAPS) },
    [HWS_OP_CREATE_DECODER] = { "cuvidCreateDecoder", create, sizeof(CUVIDDECODECREATEINFO),
                                sizeof(uint64_t) },
    [HWS_OP_DESTROY_DECODER] = { "cuvidDestroyDecoder", destroy, sizeof(uint64_t) },
    [HWS_OP_RECONFIGURE_DECODER] = { "cuvidReconfigureDecoder", reconfigure,
                                     sizeof(HwsReconfiguring) },
    [HWS_OP_DECODE] = { "cuvidDecodePicture", decode, sizeof(HwsDecoding) },
    [HWS_OP_MAP] = { "cuvidMapVideoFrame", map, sizeof(HwsMapping), sizeof(HwsMapped) },
    [HWS_OP_UNMAP] = { "cuvidUnmapVideoFrame", unmap, 2 * sizeof(uint64_t), 0, HWS_DEFERRABLE },
};
