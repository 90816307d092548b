/*
 * The CUDA and NVDEC calls on a channel. Each is listed with its arguments, then its reply.
 * An id names an object that the job owns, and an address lies in one.
 */
#ifndef SERVER_OPERATIONS_H
#define SERVER_OPERATIONS_H

#include "core/driver/driver.h"
#include "server/wire.h"

typedef enum HwsOperation {
    HWS_OP_FLUSH,       /* nothing: it only carries the deferred calls */
    HWS_OP_SYNCHRONIZE, /* nothing */
    HWS_OP_QUERY,       /* nothing */
    HWS_OP_GET_LIMIT,   /* uint64_t CUlimit; uint64_t */
    HWS_OP_MEMORY_INFO, /* nothing; uint64_t free and total */

    HWS_OP_ALLOCATE, /* uint64_t size; address */
    HWS_OP_FREE,     /* address */
    HWS_OP_FILL,     /* HwsFill */
    HWS_OP_COPY,     /* HwsCopy */
    HWS_OP_UPLOAD,   /* HwsRectangle, whose rows lie side by side in bulk */
    HWS_OP_DOWNLOAD, /* the same */

    HWS_OP_LOAD_MODULE,     /* HwsModuleText; id */
    HWS_OP_UNLOAD_MODULE,   /* id */
    HWS_OP_GET_FUNCTION,    /* HwsFunctionName; HwsSignature */
    HWS_OP_CREATE_TEXTURE,  /* HwsTextureFormat; HwsTextureHandle */
    HWS_OP_DESTROY_TEXTURE, /* id */
    HWS_OP_LAUNCH,          /* HwsLaunch, then each parameter padded to a multiple of 8 */

    HWS_OP_DECODER_CAPS,        /* CUVIDDECODECAPS; the same */
    HWS_OP_CREATE_DECODER,      /* CUVIDDECODECREATEINFO; id */
    HWS_OP_DESTROY_DECODER,     /* id */
    HWS_OP_RECONFIGURE_DECODER, /* HwsReconfiguring */
    HWS_OP_DECODE,              /* HwsDecoding */
    HWS_OP_MAP,                 /* HwsMapping; HwsMapped */
    HWS_OP_UNMAP,               /* uint64_t decoder id and address */
    HWS_OP_COUNT
} HwsOperation;

/* CUDA_ERROR_NOT_SUPPORTED */
#define HWS_NOT_FORWARDED 801

#define HWS_MAX_ALLOCATION ((uint64_t)64 << 30)

/* The most bytes of one upload or download; larger ones go in bands. */
#define HWS_MAX_BAND ((size_t)4 << 20)

/* The driver's own limit on a kernel's parameters is the same 4 KiB. */
#define HWS_MAX_PARAMETERS 128
#define HWS_MAX_PARAMETER_BYTES 4096

#define HWS_MAX_MODULE_PARTS 16
#define HWS_MAX_SLICE_OFFSETS ((size_t)1 << 18)
#define HWS_MAX_BITSTREAM ((size_t)250 << 20)

typedef struct HwsFill {
    uint64_t address, size, value;
} HwsFill;

typedef struct HwsRectangle {
    uint64_t address, pitch, width, height; /* the width is in bytes */
} HwsRectangle;

typedef struct HwsCopy {
    HwsRectangle from;
    uint64_t to, to_pitch;
} HwsCopy;

/* In bulk: PTX texts, each with its terminator. */
typedef struct HwsModuleText {
    uint64_t size;
    uint64_t linked; /* they go through the linker; else there is one */
} HwsModuleText;

typedef struct HwsFunctionName {
    uint64_t module;
    char name[1024];
} HwsFunctionName;

typedef struct HwsSignature {
    uint64_t id;
    uint32_t count, packed_size;
    uint16_t sizes[HWS_MAX_PARAMETERS];
} HwsSignature;

/* It has no padding, so it can be compared whole. */
typedef struct HwsTextureFormat {
    uint64_t address, pitch, width, height; /* a linear texture has width bytes and no pitch */
    uint32_t format, channels;
    CUDA_TEXTURE_DESC sampling;
} HwsTextureFormat;

typedef struct HwsTextureHandle {
    uint64_t id;
    CUtexObject handle; /* the driver's, since it goes into kernels' parameters */
} HwsTextureHandle;

typedef struct HwsLaunch {
    uint64_t function;
    uint32_t grid[3], block[3], shared_bytes, unused;
} HwsLaunch;

typedef struct HwsReconfiguring {
    uint64_t decoder;
    CUVIDRECONFIGUREDECODERINFO format;
} HwsReconfiguring;

/* In bulk: the slices' offsets, then the bitstream. The picture's pointers are not used. */
typedef struct HwsDecoding {
    uint64_t decoder;
    CUVIDPICPARAMS picture;
} HwsDecoding;

/* AV1 has an offset for the start and one for the end of each tile. */
static inline size_t hws_slice_offset_count(const CUVIDPICPARAMS *picture, cudaVideoCodec codec)
{
    return (size_t)picture->nNumSlices * (codec == cudaVideoCodec_AV1 ? 2 : 1);
}

/* How many rows, each of the pitch, a mapped frame has; 0 for a format that is not forwarded. */
static inline size_t hws_output_rows(unsigned format, size_t height)
{
    /* NV12 and P016; 4:4:4 in 8 and 16 bits; 4:2:2 likewise. Each plane starts on an even row. */
    static const uint8_t half_planes[] = { 3, 3, 6, 6, 4, 4 };
    return format < sizeof(half_planes) ? (height + 1) / 2 * half_planes[format] : 0;
}

typedef struct HwsMapping {
    uint64_t decoder;
    int32_t surface, progressive_frame, second_field, top_field_first, unpaired_field, unused;
} HwsMapping;

typedef struct HwsMapped {
    uint64_t address, pitch;
} HwsMapped;

#endif
