#include <stdlib.h>

#include "core/driver/nvml.h"
#include "core/driver/release.h"

/* NVIDIA documents growing decoders from Video Codec SDK 13.0 on: driver 570, CUDA 12.8. */
#define FIRST_GROWING_RELEASE 570
#define FIRST_GROWING_CUDA 12080

/* The first number of a release such as "580.178.04", or 0 if text is none. */
static long major_of(const char *text)
{
    char *rest;
    long major = strtol(text, &rest, 10);

    return major >= 100 && *rest == '.' ? major : 0;
}

/*
 * The release of libnvcuvid, or 0 if it is not known. The library has no call that gives it, but
 * its file is named after it, and it has to match the kernel module, whose release NVML gives.
 */
static long decoder_release(void)
{
    const char *suffix = strstr(hws_basename(hws_native_path(HWS_NVDEC)), ".so.");
    long major = suffix ? major_of(suffix + strlen(".so.")) : 0;
    char version[80];

    if (major)
        return major;
    hws_nvml_driver_version(version);
    return major_of(version);
}

bool hws_release_grows_decoders(const HwsDriver *driver)
{
    int cuda = 0;
    long release;

    if (!driver->cuvidReconfigureDecoder || driver->cuDriverGetVersion(&cuda) ||
        cuda < FIRST_GROWING_CUDA)
        return false;
    /* In a container, NVIDIA's compatibility package can make libcuda newer than the rest. */
    release = decoder_release();
    return !release || release >= FIRST_GROWING_RELEASE;
}
