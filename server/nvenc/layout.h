/*
 * NVENC's structures as data, for each API version that can be forwarded. A job and the server need
 * not be built with the headers of the job's version, so sizes, version words and pointers come
 * from here. Other fields that the code reads are at the same offsets in every version.
 * tests/commands/nvenc_layout_test.sh compares all of this with NVIDIA's headers.
 */
#ifndef SERVER_NVENC_LAYOUT_H
#define SERVER_NVENC_LAYOUT_H

#include "core/base/util.h"

typedef enum HwsApi {
    HWS_API_UNKNOWN = -1,
    HWS_API_11_1,
    HWS_API_12_0,
    HWS_API_12_1,
    HWS_API_12_2,
    HWS_API_13_0,
    HWS_API_COUNT
} HwsApi;

/* 16 * major + minor, as NvEncodeAPIGetMaxSupportedVersion() gives it. */
extern const int hws_api_numbers[HWS_API_COUNT];
HwsApi hws_api_find(int number);

/* The number in a structure's version word, or in NVENCAPI_VERSION. */
static inline int hws_api_number(uint32_t word)
{
    return (int)((word & 0xff) << 4 | (word >> 24 & 15));
}

/* Which member of the codec unions is in use. */
typedef enum HwsCodec {
    HWS_CODEC_NONE,
    HWS_CODEC_H264,
    HWS_CODEC_HEVC,
    HWS_CODEC_AV1,
    HWS_CODEC_MOTION, /* motion estimation alone, which no session gets as far as using */
} HwsCodec;

/* The codec of a GUID, or HWS_CODEC_NONE if the version has no structures for it. */
HwsCodec hws_codec_find(HwsApi api, const void *guid);

typedef enum HwsStruct {
    HWS_NO_STRUCT,
    HWS_OPEN_PARAMS,
    HWS_CAPS_PARAM,
    HWS_PRESET_CONFIG,
    HWS_CONFIG,
    HWS_INITIALIZE_PARAMS,
    HWS_RECONFIGURE_PARAMS,
    HWS_SEQUENCE_PAYLOAD,
    HWS_CREATE_INPUT,
    HWS_CREATE_BITSTREAM,
    HWS_REGISTER_RESOURCE,
    HWS_MAP_RESOURCE,
    HWS_LOCK_INPUT,
    HWS_LOCK_BITSTREAM,
    HWS_PIC_PARAMS,
    HWS_SEI_PAYLOAD,
    HWS_STRUCT_COUNT
} HwsStruct;

typedef enum HwsTreatment {
    HWS_FIELD_REFUSED,  /* pointers that must be NULL */
    HWS_FIELD_HANDLE,   /* a handle or GPU address, which the call's handler checks */
    HWS_FIELD_RESULT,   /* leads to or receives a result; each end uses memory of its own */
    HWS_FIELD_CARRIED,  /* what it points to is copied */
    HWS_FIELD_QP_MAP,   /* the same, padded with zeros to the size of the largest picture's map */
    HWS_FIELD_EMBEDDED, /* no pointer, but a structure that has some */
    HWS_FIELD_ZERO,     /* no pointer, but a number that would make the driver use a refused one */
    HWS_FIELD_FLAG_OFF, /* the same for one bit */
} HwsTreatment;

typedef struct HwsField {
    const char *name; /* as in NVIDIA's header */
    HwsTreatment treatment;
    HwsApi first, last;
    HwsCodec codec; /* HWS_CODEC_NONE outside the unions */
    unsigned offset;
    unsigned size; /* in bytes; for a flag, its bit within the byte */

    /* What is carried or embedded: structures, or else plain elements of element_size bytes. */
    HwsStruct element;
    unsigned element_size;
    const char *count_name; /* the uint32_t that counts them; NULL if there is one */
    unsigned count_offset;
} HwsField;

static inline bool hws_field_is_pointer(const HwsField *field)
{
    return field->treatment < HWS_FIELD_EMBEDDED;
}

typedef struct HwsLayout {
    const char *name;
    unsigned sizes[HWS_API_COUNT];
    uint32_t revisions[HWS_API_COUNT]; /* its own bits of the version word; 0 if it has no word */
    const HwsField *fields;            /* up to one without a name */
} HwsLayout;

extern const HwsLayout hws_layouts[HWS_STRUCT_COUNT];

#define HWS_STRUCT_MAX 5128

/* A structure's bits of a version word, and those of NV_ENCODE_API_FUNCTION_LIST. */
#define HWS_REVISION(number) (0x70000000U | (number) << 16)
#define HWS_FUNCTION_LIST_REVISION HWS_REVISION(2)

/* With revision 0, this is NVENCAPI_VERSION. */
static inline uint32_t hws_version_word(HwsApi api, uint32_t revision)
{
    uint32_t number = (uint32_t)hws_api_numbers[api];
    return revision | (number & 15) << 24 | number >> 4;
}

#endif
