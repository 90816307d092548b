/*
 * libnvcuvid: the parser, for H.264 that comes a picture to a packet. Each picture refers to as
 * many of the ones before as the stream declares, so a deep stream needs more surfaces. Pictures
 * are announced in the order of their time stamps, and in a burst at each IDR.
 */
#include "tests/sim/sim.h"

#include <ffnvcodec/dynlink_nvcuvid.h>

#define REORDER_DEPTH 3
#define IDR_SLICE 5
#define MAX_REFERENCES 16

typedef struct Parser {
    Object object;
    CUVIDPARSERPARAMS params;
    bool lowest_first; /* bMemoryOptimize */
    Sequence sequence;
    int surfaces, previous;
    int references[MAX_REFERENCES], reference_count; /* their surfaces, newest first */
    CUVIDPARSERDISPINFO waiting[REORDER_DEPTH + 1];
    int waiting_count;
} Parser;

static void announce_until(Parser *parser, int left)
{
    while (parser->waiting_count > left) {
        CUVIDPARSERDISPINFO picture = parser->waiting[0];

        memmove(parser->waiting, parser->waiting + 1, --parser->waiting_count * sizeof(picture));
        parser->params.pfnDisplayPicture(parser->params.pUserData, &picture);
    }
}

static int most_references(const Sequence *sequence)
{
    return HWS_MIN(HWS_MAX(sequence->references, 1), MAX_REFERENCES);
}

static bool start_sequence(Parser *parser, const Sequence *sequence)
{
    CUVIDEOFORMAT format = {
        .codec = cudaVideoCodec_H264,
        .progressive_sequence = 1,
        .min_num_decode_surfaces = most_references(sequence) + REORDER_DEPTH + 1,
        .coded_width = sequence->coded_width,
        .coded_height = sequence->coded_height,
        .display_area = { 0, 0, sequence->width, sequence->height },
        .chroma_format = cudaVideoChromaFormat_420,
        .display_aspect_ratio = { sequence->width, sequence->height },
        .video_signal_description = { .color_primaries = 2,
                                      .transfer_characteristics = 2,
                                      .matrix_coefficients = 2 },
    };
    int result = parser->params.pfnSequenceCallback(parser->params.pUserData, &format);

    parser->sequence = *sequence;
    parser->previous = -1;
    parser->reference_count = 0;
    if (result > 1)
        parser->surfaces = result;
    return result;
}

static int choose_surface(const Parser *parser)
{
    for (int i = 0; i < parser->surfaces; i++) {
        int surface = parser->lowest_first ? i : (parser->previous + 1 + i) % parser->surfaces;
        bool taken = false;

        for (int j = 0; j < parser->reference_count; j++)
            taken |= parser->references[j] == surface;
        for (int j = 0; j < parser->waiting_count; j++)
            taken |= parser->waiting[j].picture_index == surface;
        if (!taken)
            return surface;
    }
    return -1;
}

static void parse_picture(Parser *parser, const CUVIDSOURCEDATAPACKET *packet, bool idr)
{
    CUVIDPICPARAMS picture = { .nBitstreamDataLen = (unsigned)packet->payload_size,
                               .pBitstreamData = packet->payload,
                               .intra_pic_flag = idr };
    int surface = picture.CurrPicIdx = choose_surface(parser), i = parser->waiting_count;

    if (surface < 0) {
        sim_log("violation: cuvidParseVideoData: fewer surfaces than the stream's minimum");
        return;
    }
    if (idr)
        parser->reference_count = 0;
    for (int j = 0; j < MAX_REFERENCES; j++)
        picture.CodecSpecific.h264.dpb[j].PicIdx =
            j < parser->reference_count ? parser->references[j] : -1;
    if (!parser->params.pfnDecodePicture(parser->params.pUserData, &picture))
        return;
    memmove(parser->references + 1, parser->references, (MAX_REFERENCES - 1) * sizeof(int));
    parser->references[0] = parser->previous = surface;
    parser->reference_count =
        HWS_MIN(parser->reference_count + 1, most_references(&parser->sequence));
    for (; i > 0 && parser->waiting[i - 1].timestamp > packet->timestamp; i--)
        parser->waiting[i] = parser->waiting[i - 1];
    parser->waiting[i] = (CUVIDPARSERDISPINFO){ surface, 1, .timestamp = packet->timestamp };
    parser->waiting_count++;
    announce_until(parser, REORDER_DEPTH);
}

EXPORT int cuvidCreateVideoParser(CUvideoparser *handle, CUVIDPARSERPARAMS *params)
{
    Parser *parser;
    ENTER();

    if (params->CodecType != cudaVideoCodec_H264)
        return NOT_SUPPORTED;
    *handle = parser = sim_new(PARSER, sizeof(*parser), NULL);
    parser->params = *params;
    parser->lowest_first = ((const uint32_t *)params)[5] & 2;
    parser->surfaces = (int)params->ulMaxNumDecodeSurfaces;
    return 0;
}

static int find_parser(Parser **found, CUvideoparser handle)
{
    int injected __attribute__((cleanup(sim_leave))) = sim_enter("cuvidParseVideoData", UNKNOWN);
    NEED(Parser, parser, PARSER, handle);
    *found = parser;
    return injected;
}

/* Without the lock, as the callbacks call the driver. */
EXPORT int cuvidParseVideoData(CUvideoparser handle, CUVIDSOURCEDATAPACKET *packet)
{
    Parser *parser = NULL;
    int result = find_parser(&parser, handle), slices;
    Sequence sequence;

    if (result)
        return result;
    sequence = parser->sequence;
    if (!sequence.width && parser->params.pExtVideoInfo)
        sim_h264_scan(parser->params.pExtVideoInfo->raw_seqhdr_data,
                      parser->params.pExtVideoInfo->format.seqhdr_data_length, &sequence);
    slices = sim_h264_scan(packet->payload, packet->payload_size, &sequence);
    if (slices == IDR_SLICE)
        announce_until(parser, 0);
    if (slices && sequence.width &&
        (!memcmp(&sequence, &parser->sequence, sizeof(sequence)) ||
         start_sequence(parser, &sequence)))
        parse_picture(parser, packet, slices == IDR_SLICE);
    if (packet->flags & CUVID_PKT_ENDOFSTREAM)
        announce_until(parser, 0);
    return 0;
}

EXPORT int cuvidDestroyVideoParser(CUvideoparser handle)
{
    ENTER_RELEASING(UNKNOWN);
    NEED(Parser, parser, PARSER, handle);
    sim_delete(parser);
    return injected;
}
