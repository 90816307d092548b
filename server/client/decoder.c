/* NVDEC decoders, for the hwaccels and for the *_cuvid decoders. */
#include <stdlib.h>

#include "server/client/parts.h"

typedef struct Decoder {
    uint64_t id;
    cudaVideoCodec codec;
} Decoder;

static int get_caps(CUVIDDECODECAPS *caps)
{
    CUVIDDECODECAPS reply;
    int result = HWS_CALL(HWS_OP_DECODER_CAPS, caps, &reply);

    if (!result)
        *caps = reply;
    return result;
}

static int create(CUvideodecoder *handle, CUVIDDECODECREATEINFO *info)
{
    Decoder *decoder;
    int result;

    if (info->vidLock || info->enableHistogram || !hws_output_rows(info->OutputFormat, 2))
        return hws_remote_refuse("cuvidCreateDecoder with a lock, a histogram or opaque output");
    if (!(decoder = malloc(sizeof(*decoder))))
        return HWS_CUDA_OUT_OF_MEMORY;
    decoder->codec = info->CodecType;
    if ((result = HWS_CALL(HWS_OP_CREATE_DECODER, info, &decoder->id)))
        free(decoder);
    else
        *handle = decoder;
    return result;
}

static int destroy(CUvideodecoder handle)
{
    Decoder *decoder = handle;
    int result;

    if (!decoder)
        return HWS_CUDA_INVALID_VALUE;
    hws_remote_drop_textures();
    result = HWS_TELL(HWS_OP_DESTROY_DECODER, &decoder->id);
    free(decoder);
    return result;
}

static int reconfigure(CUvideodecoder handle, CUVIDRECONFIGUREDECODERINFO *format)
{
    HwsReconfiguring arguments;

    if (!handle)
        return HWS_CUDA_INVALID_VALUE;
    arguments = (HwsReconfiguring){ ((Decoder *)handle)->id, *format };
    hws_remote_drop_textures();
    return HWS_TELL(HWS_OP_RECONFIGURE_DECODER, &arguments);
}

static int send_picture(const Decoder *decoder, const CUVIDPICPARAMS *picture, size_t offsets_size)
{
    const HwsDecoding arguments = { decoder->id, *picture };
    HwsChannel *channel = hws_channel_take(HWS_CHANNEL_PLAIN);
    uint8_t *bulk;
    int result;

    if (!channel)
        return HWS_ENDED;
    bulk = hws_channel_bulk(channel);
    if (picture->pSliceDataOffsets)
        memcpy(bulk, picture->pSliceDataOffsets, offsets_size);
    else
        memset(bulk, 0, offsets_size);
    if (picture->nBitstreamDataLen)
        memcpy(bulk + offsets_size, picture->pBitstreamData, picture->nBitstreamDataLen);
    result = hws_channel_call(channel, HWS_OP_DECODE, &arguments, sizeof(arguments), NULL, 0);
    hws_channel_give(channel);
    return result;
}

static int decode(CUvideodecoder handle, CUVIDPICPARAMS *picture)
{
    const CUVIDH264PICPARAMS *h264 = &picture->CodecSpecific.h264;
    const Decoder *decoder = handle;
    size_t offsets;

    if (!decoder || (picture->nBitstreamDataLen && !picture->pBitstreamData))
        return HWS_CUDA_INVALID_VALUE;
    offsets = hws_slice_offset_count(picture, decoder->codec);
    if (offsets > HWS_MAX_SLICE_OFFSETS || picture->nBitstreamDataLen > HWS_MAX_BITSTREAM)
        return hws_remote_refuse("cuvidDecodePicture for over 250 MiB or 262144 slices");
    if (decoder->codec == cudaVideoCodec_H264 && h264->num_slice_groups_minus1 &&
        h264->fmo.pMb2SliceGroupMap)
        return hws_remote_refuse("cuvidDecodePicture with a map of slice groups");
    return hws_remote_result(send_picture(decoder, picture, offsets * sizeof(unsigned)));
}

static int map(CUvideodecoder handle, int surface, CUdeviceptr *address, unsigned *pitch,
               CUVIDPROCPARAMS *params)
{
    HwsMapping arguments;
    HwsMapped reply;
    int result;

    if (!handle)
        return HWS_CUDA_INVALID_VALUE;
    if (params->raw_input_dptr || params->raw_output_dptr || params->histogram_dptr)
        return hws_remote_refuse("cuvidMapVideoFrame with raw frames or a histogram");
    arguments = (HwsMapping){ ((Decoder *)handle)->id,   surface,
                              params->progressive_frame, params->second_field,
                              params->top_field_first,   params->unpaired_field };
    if (!(result = HWS_CALL(HWS_OP_MAP, &arguments, &reply))) {
        *address = reply.address;
        *pitch = (unsigned)reply.pitch;
    }
    return result;
}

static int unmap(CUvideodecoder handle, CUdeviceptr address)
{
    const uint64_t arguments[2] = { handle ? ((Decoder *)handle)->id : 0, address };
    return handle ? HWS_DEFER(HWS_OP_UNMAP, &arguments) : HWS_CUDA_INVALID_VALUE;
}

void hws_remote_add_decoders(HwsDriver *table)
{
    table->cuvidGetDecoderCaps = get_caps;
    table->cuvidCreateDecoder = create;
    table->cuvidDestroyDecoder = destroy;
    table->cuvidReconfigureDecoder = reconfigure;
    table->cuvidDecodePicture = decode;
    table->cuvidMapVideoFrame64 = map;
    table->cuvidUnmapVideoFrame64 = unmap;
}
