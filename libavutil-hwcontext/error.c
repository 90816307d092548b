#include <hwslim/hwcontext.h>
#include <libavutil/avstring.h>

static const char *own_text(int error)
{
    switch (error) {
    case HWSLIM_ERROR_NO_DRIVER:
        return "No usable NVIDIA driver";
    case HWSLIM_ERROR_DRIVER_TOO_OLD:
        return "The NVIDIA driver is too old";
    case HWSLIM_ERROR_NO_NVENC:
        return "The GPU has no NVENC";
    case HWSLIM_ERROR_SESSION_CAP:
        return "The NVENC session cap is reached";
    case HWSLIM_ERROR_UNSUPPORTED:
        return "Codec, size or format not supported";
    default:
        return NULL;
    }
}

char *hwslim_error_string(int error, char *buffer, size_t size)
{
    if (own_text(error))
        av_strlcpy(buffer, own_text(error), size);
    else
        av_strerror(error, buffer, size);
    return buffer;
}

const char *hwslim_version(void)
{
    return HWSLIM_VERSION;
}
