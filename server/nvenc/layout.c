#include "server/nvenc/layout.h"

const int hws_api_numbers[HWS_API_COUNT] = { 0xb1, 0xc0, 0xc1, 0xc2, 0xd0 };

HwsApi hws_api_find(int number)
{
    for (int api = 0; api < HWS_API_COUNT; api++)
        if (hws_api_numbers[api] == number)
            return api;
    return HWS_API_UNKNOWN;
}

HwsCodec hws_codec_find(HwsApi api, const void *guid)
{
    static const struct {
        uint32_t first;
        uint16_t second, third;
        uint8_t rest[8];
    } guids[] = {
        { 0x6bc82762, 0x4e63, 0x4ca4, { 0xaa, 0x85, 0x1e, 0x50, 0xf3, 0x21, 0xf6, 0xbf } },
        { 0x790cdc88, 0x4522, 0x4d7b, { 0x94, 0x25, 0xbd, 0xa9, 0x97, 0x5f, 0x76, 0x03 } },
        { 0x0a352289, 0x0aa7, 0x4759, { 0x86, 0x2d, 0x5d, 0x15, 0xcd, 0x16, 0xd2, 0x54 } },
    };
    int last = api == HWS_API_11_1 ? HWS_CODEC_HEVC : HWS_CODEC_AV1;

    for (int codec = HWS_CODEC_H264; codec <= last; codec++)
        if (!memcmp(guid, &guids[codec - HWS_CODEC_H264], sizeof(*guids)))
            return codec;
    return HWS_CODEC_NONE;
}

/* clang-format off */

/* The versions that a row applies to. */
#define ALL             HWS_API_11_1, HWS_API_13_0
#define ONLY(version)   HWS_API_##version, HWS_API_##version
#define FROM(version)   HWS_API_##version, HWS_API_13_0
#define UP_TO(version)  HWS_API_11_1, HWS_API_##version
#define SPAN(from, to)  HWS_API_##from, HWS_API_##to

#define ANY    HWS_CODEC_NONE
#define H264   HWS_CODEC_H264
#define HEVC   HWS_CODEC_HEVC
#define AV1    HWS_CODEC_AV1
#define MOTION HWS_CODEC_MOTION

#define REFUSED(name, versions, codec, offset)          { name, HWS_FIELD_REFUSED, versions, codec, offset, 8 }
#define RESERVED(name, versions, codec, offset, count)  { name, HWS_FIELD_REFUSED, versions, codec, offset, 8 * (count) }
#define HANDLE(name, offset)                            { name, HWS_FIELD_HANDLE, ALL, ANY, offset, 8 }
#define RESULT(name, offset)                            { name, HWS_FIELD_RESULT, ALL, ANY, offset, 8 }
#define CARRIED(name, versions, codec, offset, ...)     { name, HWS_FIELD_CARRIED, versions, codec, offset, 8, __VA_ARGS__ }
#define QP_MAP(name, versions, offset)                  { name, HWS_FIELD_QP_MAP, versions, ANY, offset, 8, BYTES(1), name "Size", (offset) + 8 }
#define EMBEDDED(name, offset, type)                    { name, HWS_FIELD_EMBEDDED, ALL, ANY, offset, 0, type }
#define ZERO(name, versions, codec, offset, size)       { name, HWS_FIELD_ZERO, versions, codec, offset, size }
#define FLAG_OFF(name, versions, codec, offset, bit)    { name, HWS_FIELD_FLAG_OFF, versions, codec, offset, bit }
#define BYTES(size)                                     HWS_NO_STRUCT, size
#define END                                             { NULL }

static const HwsField no_fields[] = { END };

static const HwsField open_fields[] = {
    HANDLE("device", 8),
    REFUSED("reserved", ALL, ANY, 16),
    RESERVED("reserved2", ALL, ANY, 1040, 64),
    END
};

static const HwsField preset_fields[] = {
    EMBEDDED("presetCfg", 8, HWS_CONFIG),
    RESERVED("reserved2", ALL, ANY, 4616, 64),
    END
};

#define CODEC "encodeCodecConfig."
static const HwsField config_fields[] = {
    RESERVED(CODEC "h264Config.reserved2",             ALL,              H264,   1448, 64),
    RESERVED(CODEC "hevcConfig.reserved2",             ALL,              HEVC,   1216, 64),
    FLAG_OFF(CODEC "av1Config.enableCustomTileConfig", FROM(12_0),       AV1,    185, 2),
    FLAG_OFF(CODEC "av1Config.enableFilmGrainParams",  FROM(12_0),       AV1,    185, 3),
    REFUSED (CODEC "av1Config.tileWidths",             FROM(12_0),       AV1,    216),
    REFUSED (CODEC "av1Config.tileHeights",            FROM(12_0),       AV1,    224),
    REFUSED (CODEC "av1Config.filmGrainParams",        FROM(12_0),       AV1,    264),
    RESERVED(CODEC "av1Config.reserved2",              SPAN(12_0, 12_1), AV1,    1224, 62),
    RESERVED(CODEC "av1Config.reserved3",              FROM(12_2),       AV1,    1224, 62),
    RESERVED(CODEC "h264MeOnlyConfig.reserved2",       ALL,              MOTION, 1192, 64),
    RESERVED(CODEC "hevcMeOnlyConfig.reserved1",       ALL,              MOTION, 1192, 64),
    RESERVED("reserved2",                              ALL,              ANY,    3072, 64),
    END
};

static const HwsField initialize_fields[] = {
    ZERO    ("enableEncodeAsync",      ALL,         ANY, 60, 4),
    FLAG_OFF("reportSliceOffsets",     ALL,         ANY, 68, 0),
    FLAG_OFF("enableSubFrameWrite",    ALL,         ANY, 68, 1),
    FLAG_OFF("enableExternalMEHints",  ALL,         ANY, 68, 2),
    FLAG_OFF("enableMEOnlyMode",       ALL,         ANY, 68, 3),
    FLAG_OFF("enableOutputInVidmem",   UP_TO(12_0), ANY, 68, 5),
    FLAG_OFF("enableOutputInVidmem",   FROM(12_1),  ANY, 69, 1),
    FLAG_OFF("enableReconFrameOutput", FROM(12_1),  ANY, 69, 2),
    FLAG_OFF("enableOutputStats",      FROM(12_1),  ANY, 69, 3),
    ZERO    ("privDataSize",           ALL,         ANY, 72, 4),
    REFUSED ("privData",               ALL,         ANY, 80),
    CARRIED ("encodeConfig",           ALL,         ANY, 88, HWS_CONFIG),
    RESERVED("reserved2",              UP_TO(12_1), ANY, 1296, 64),
    RESERVED("reserved2",              FROM(12_2),  ANY, 1288, 64),
    END
};

static const HwsField reconfigure_fields[] = {
    EMBEDDED("reInitEncodeParams", 8, HWS_INITIALIZE_PARAMS),
    END
};

static const HwsField sequence_fields[] = {
    RESULT("spsppsBuffer", 16),
    RESULT("outSPSPPSPayloadSize", 24),
    RESERVED("reserved2", ALL, ANY, 1032, 64),
    END
};

static const HwsField create_input_fields[] = {
    RESULT("inputBuffer", 24),
    REFUSED("pSysMemBuffer", ALL, ANY, 32),
    RESERVED("reserved2", ALL, ANY, 272, 63),
    END
};

static const HwsField create_bitstream_fields[] = {
    RESULT("bitstreamBuffer", 16),
    RESULT("bitstreamBufferPtr", 24),
    RESERVED("reserved2", ALL, ANY, 264, 64),
    END
};

static const HwsField register_fields[] = {
    HANDLE  ("resourceToRegister", 24),
    RESULT  ("registeredResource", 32),
    ZERO    ("bufferUsage",       ALL,        ANY, 44, 4),
    REFUSED ("pInputFencePoint",  ALL,        ANY, 48),
    REFUSED ("pOutputFencePoint", ONLY(11_1), ANY, 56),
    ZERO    ("chromaOffsetIn",    FROM(13_0), ANY, 64, 8),
    RESERVED("reserved2",         ONLY(11_1), ANY, 1056, 60),
    RESERVED("reserved2",         FROM(12_0), ANY, 1048, 61),
    END
};

static const HwsField map_fields[] = {
    REFUSED("inputResource", ALL, ANY, 8),
    HANDLE("registeredResource", 16),
    RESULT("mappedResource", 24),
    RESERVED("reserved2", ALL, ANY, 1040, 63),
    END
};

static const HwsField lock_input_fields[] = {
    HANDLE("inputBuffer", 8),
    RESULT("bufferDataPtr", 16),
    RESERVED("reserved2", ALL, ANY, 1032, 64),
    END
};

/* FFmpeg 5.1 passes sliceOffsets, which stays unwritten without reportSliceOffsets. */
static const HwsField lock_bitstream_fields[] = {
    FLAG_OFF("doNotWait",          ALL,         ANY, 4, 0),
    HANDLE  ("outputBitstream", 8),
    RESULT  ("sliceOffsets", 16),
    RESULT  ("bitstreamBufferPtr", 56),
    ZERO    ("outputStatsPtrSize", FROM(12_1),  ANY, 112, 4),
    REFUSED ("outputStatsPtr",     FROM(12_1),  ANY, 120),
    RESERVED("reserved2",          UP_TO(12_0), ANY, 1032, 64),
    RESERVED("reserved2",          ONLY(12_1),  ANY, 1016, 63),
    RESERVED("reserved2",          FROM(12_2),  ANY, 1008, 63),
    END
};

#define H264_PIC "codecPicParams.h264PicParams."
#define HEVC_PIC "codecPicParams.hevcPicParams."
#define AV1_PIC  "codecPicParams.av1PicParams."
#define PAYLOADS(name, versions, codec, offset, count_offset) \
    { name, HWS_FIELD_CARRIED, versions, codec, offset, 8, HWS_SEI_PAYLOAD, 0, name "Cnt", count_offset }

static const HwsField picture_fields[] = {
    HANDLE  ("inputBuffer", 40),
    HANDLE  ("outputBitstream", 48),
    REFUSED ("completionEvent",                   ALL,              ANY,  56),

    REFUSED (H264_PIC "sliceTypeData",            ALL,              H264, 104),
    ZERO    (H264_PIC "sliceTypeArrayCnt",        ALL,              H264, 112, 4),
    PAYLOADS(H264_PIC "seiPayloadArray",          ALL,              H264, 120, 116),
    ZERO    (H264_PIC "forceIntraSliceCount",     ALL,              H264, 148, 4),
    REFUSED (H264_PIC "forceIntraSliceIdx",       ALL,              H264, 152),
    RESERVED(H264_PIC "h264ExtPicParams.mvcPicParams.reserved2", ALL, H264, 224, 8),
    RESERVED(H264_PIC "reserved2",                ALL,              H264, 1128, 61),

    REFUSED (HEVC_PIC "sliceTypeData",            ALL,              HEVC, 104),
    ZERO    (HEVC_PIC "sliceTypeArrayCnt",        ALL,              HEVC, 112, 4),
    PAYLOADS(HEVC_PIC "seiPayloadArray",          ALL,              HEVC, 144, 136),
    CARRIED (HEVC_PIC "p3DReferenceDisplayInfo",  FROM(13_0),       HEVC, 192, BYTES(960)),
    CARRIED (HEVC_PIC "pMaxCll",                  FROM(13_0),       HEVC, 200, BYTES(4)),
    CARRIED (HEVC_PIC "pMasteringDisplay",        FROM(13_0),       HEVC, 208, BYTES(24)),
    RESERVED(HEVC_PIC "reserved3",                UP_TO(12_2),      HEVC, 1128, 61),
    RESERVED(HEVC_PIC "reserved3",                FROM(13_0),       HEVC, 1152, 58),

    FLAG_OFF(AV1_PIC "enableCustomTileConfig",    FROM(12_0),       AV1,  97, 0),
    FLAG_OFF(AV1_PIC "filmGrainParamsUpdate",     FROM(12_0),       AV1,  97, 1),
    REFUSED (AV1_PIC "tileWidths",                FROM(12_0),       AV1,  112),
    REFUSED (AV1_PIC "tileHeights",               FROM(12_0),       AV1,  120),
    PAYLOADS(AV1_PIC "obuPayloadArray",           FROM(12_0),       AV1,  136, 128),
    REFUSED (AV1_PIC "filmGrainParams",           FROM(12_0),       AV1,  144),
    CARRIED (AV1_PIC "pMaxCll",                   FROM(13_0),       AV1,  168, BYTES(4)),
    CARRIED (AV1_PIC "pMasteringDisplay",         FROM(13_0),       AV1,  176, BYTES(24)),
    RESERVED(AV1_PIC "reserved3",                 SPAN(12_0, 12_1), AV1,  1144, 61),
    RESERVED(AV1_PIC "reserved3",                 ONLY(12_2),       AV1,  1136, 61),
    RESERVED(AV1_PIC "reserved3",                 FROM(13_0),       AV1,  1152, 59),

    REFUSED ("meExternalHints",                   ONLY(11_1),       ANY,  1648),
    REFUSED ("meExternalHints",                   SPAN(12_0, 12_1), ANY,  1664),
    REFUSED ("meExternalHints",                   FROM(12_2),       ANY,  1656),
    RESERVED("reserved2",                         ONLY(11_1),       ANY,  1680, 2),
    RESERVED("reserved2",                         SPAN(12_0, 12_1), ANY,  1696, 2),
    RESERVED("reserved5",                         FROM(12_2),       ANY,  1696, 2),
    QP_MAP  ("qpDeltaMap",                        ONLY(11_1),             1696),
    QP_MAP  ("qpDeltaMap",                        FROM(12_0),             1712),
    REFUSED ("alphaBuffer",                       ONLY(11_1),       ANY,  1720),
    REFUSED ("alphaBuffer",                       FROM(12_0),       ANY,  1736),
    REFUSED ("meExternalSbHints",                 FROM(12_0),       ANY,  1744),
    ZERO    ("meSbHintsCount",                    FROM(12_0),       ANY,  1752, 4),
    REFUSED ("outputReconBuffer",                 FROM(12_1),       ANY,  1760),
    RESERVED("reserved4",                         ONLY(11_1),       ANY,  2872, 59),
    RESERVED("reserved4",                         ONLY(12_0),       ANY,  2896, 58),
    RESERVED("reserved4",                         ONLY(12_1),       ANY,  2904, 57),
    RESERVED("reserved6",                         FROM(12_2),       ANY,  2904, 57),
    END
};

static const HwsField payload_fields[] = {
    CARRIED("payload", ALL, ANY, 8, BYTES(1), "payloadSize", 0),
    END
};

#define SAME(value) { value, value, value, value, value }
#define R(number) HWS_REVISION(number)
#define X(number) (HWS_REVISION(number) | 0x80000000U)

const HwsLayout hws_layouts[HWS_STRUCT_COUNT] = {
    [HWS_NO_STRUCT] = { "", SAME(0), SAME(0), no_fields },
    { "NV_ENC_OPEN_ENCODE_SESSION_EX_PARAMS", SAME(1552), SAME(R(1)), open_fields },
    { "NV_ENC_CAPS_PARAM",              SAME(256),  SAME(R(1)),                       no_fields },
    { "NV_ENC_PRESET_CONFIG",           SAME(5128), { X(4), X(4), X(4), X(5), X(5) }, preset_fields },
    { "NV_ENC_CONFIG",                  SAME(3584), { X(7), X(8), X(8), X(9), X(9) }, config_fields },
    { "NV_ENC_INITIALIZE_PARAMS",       { 1808, 1808, 1808, 1800, 1800 },
                                                    { X(5), X(5), X(6), X(7), X(7) }, initialize_fields },
    { "NV_ENC_RECONFIGURE_PARAMS",      { 1824, 1824, 1824, 1816, 1816 },
                                                    { X(1), X(1), X(1), X(2), X(2) }, reconfigure_fields },
    { "NV_ENC_SEQUENCE_PARAM_PAYLOAD",  SAME(1544), SAME(R(1)),                       sequence_fields },
    { "NV_ENC_CREATE_INPUT_BUFFER",     SAME(776),  { R(1), R(1), R(1), R(2), R(2) }, create_input_fields },
    { "NV_ENC_CREATE_BITSTREAM_BUFFER", SAME(776),  SAME(R(1)),                       create_bitstream_fields },
    { "NV_ENC_REGISTER_RESOURCE",       SAME(1536), { R(3), R(4), R(4), R(5), R(5) }, register_fields },
    { "NV_ENC_MAP_INPUT_RESOURCE",      SAME(1544), SAME(R(4)),                       map_fields },
    { "NV_ENC_LOCK_INPUT_BUFFER",       SAME(1544), SAME(R(1)),                       lock_input_fields },
    { "NV_ENC_LOCK_BITSTREAM",          { 1544, 1544, 1552, 1544, 1544 },
                                                    { R(1), R(2), X(1), X(2), X(2) }, lock_bitstream_fields },
    { "NV_ENC_PIC_PARAMS",              { 3344, 3360, 3360, 3360, 3360 },
                                                    { X(4), X(6), X(6), X(7), X(7) }, picture_fields },
    { "NV_ENC_SEI_PAYLOAD",             SAME(16),   SAME(0),                          payload_fields },
};

/* clang-format on */
