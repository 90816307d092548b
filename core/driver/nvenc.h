/* What a GPU's encoder can do, and why it cannot be had. */
#ifndef CORE_DRIVER_NVENC_H
#define CORE_DRIVER_NVENC_H

#include "core/driver/driver.h"

#define HWS_ERROR_DRIVER_TOO_OLD (-ELIBBAD)
#define HWS_ERROR_NO_NVENC (-ENXIO) /* the GPU has none, or the driver refuses it */
#define HWS_ERROR_SESSION_CAP (-EUSERS)

enum { HWS_NVENC_H264, HWS_NVENC_HEVC, HWS_NVENC_AV1, HWS_NVENC_CODECS };

/* "h264", "hevc", "av1" */
extern const char *const hws_nvenc_codec_names[HWS_NVENC_CODECS];

typedef struct HwsNvencCodec {
    bool supported;
    int min_width, min_height, max_width, max_height;
    int max_bit_depth, max_b_frames;
} HwsNvencCodec;

typedef struct HwsNvenc {
    int api_version, driver_api_version; /* 16 * major + minor: ours, and the driver's newest */
    HwsNvencCodec codecs[HWS_NVENC_CODECS];
} HwsNvenc;

/*
 * Ask through a session, which is closed again. The versions are filled in even on failure.
 * Returns 0, HWS_ERROR_NO_DRIVER, one of the errors above, -ENOMEM or -EIO.
 */
int hws_nvenc_query(HwsNvenc *nvenc, CUcontext context, const HwsLog *log);

/*
 * Log the cause behind a status of nvEncOpenEncodeSessionEx(), and return it as above.
 * Statuses that speak for themselves give -EIO and no message.
 */
int hws_nvenc_explain(int status, CUcontext context, const HwsLog *log);

#endif
