/* What an instance says of itself, for 'hwslim status', the report and the library's callers. */
#ifndef CORE_STATUS_SUMMARY_H
#define CORE_STATUS_SUMMARY_H

#include "core/options/options.h"

typedef enum HwsKind {
    HWS_KIND_CONTEXT,
    HWS_KIND_DECODERS,
    HWS_KIND_FRAMES,
    HWS_KIND_ENCODERS,
    HWS_KIND_COUNT
} HwsKind;

/* "context", "decoders", "frames" or "encoders". */
static inline const char *hws_kind_name(HwsKind kind)
{
    return (const char *const[]){ "context", "decoders", "frames", "encoders" }[kind];
}

/* Bytes of GPU memory. Where FFmpeg's calls cannot be seen, they are HWS_UNKNOWN. */
typedef struct HwsUsage {
    int64_t current, peak;
    int64_t limit; /* max_memory, or 0 for none */
    struct {
        int64_t current, peak;
    } kinds[HWS_KIND_COUNT];
    unsigned estimated; /* bit n is set if the figures of kind n are estimates */
} HwsUsage;

/* Why an instance did not get the memory that it asked for. */
typedef enum HwsFailure {
    HWS_FAILURE_REFUSED,       /* min_free was not met in time */
    HWS_FAILURE_CAPPED,        /* max_memory */
    HWS_FAILURE_OUT_OF_MEMORY, /* the GPU was full */
    HWS_FAILURE_OTHER,         /* not a lack of memory: the session cap, a dead server, a driver */
} HwsFailure;

typedef struct HwsSummary {
    char name[HWS_NAME_SIZE]; /* any bytes but NUL: escape it for wherever it is shown */
    char gpu_uuid[41];        /* of its first GPU; "" until it has one */
    int64_t started;          /* microseconds since 1970 */
    HwsUsage usage;
    int decoders, sessions; /* NVDEC decoders and NVENC sessions that are open now */
    int64_t saved;          /* bytes, against stock FFmpeg; or HWS_UNKNOWN */
    bool on_server;
    char server_note[160]; /* why server=auto left it on a context of its own, or "" */
} HwsSummary;

#endif
