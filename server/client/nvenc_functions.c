/* NVENC's two entry points, and the list of functions that FFmpeg is given. */
#include <stdio.h>

#include "server/client/call.h"
#include "server/client/nvenc_forward.h"
#include "server/nvenc/layout.h"

/* What FFmpeg never calls, and every version has. */
#define REFUSED(X)                                                                                 \
    X(nvEncOpenEncodeSession)                                                                      \
    X(nvEncGetEncodeProfileGUIDCount)                                                              \
    X(nvEncGetEncodeProfileGUIDs)                                                                  \
    X(nvEncGetInputFormatCount)                                                                    \
    X(nvEncGetInputFormats)                                                                        \
    X(nvEncGetEncodePresetCount)                                                                   \
    X(nvEncGetEncodePresetGUIDs)                                                                   \
    X(nvEncGetEncodePresetConfig)                                                                  \
    X(nvEncGetEncodeStats)                                                                         \
    X(nvEncRegisterAsyncEvent)                                                                     \
    X(nvEncUnregisterAsyncEvent)                                                                   \
    X(nvEncInvalidateRefFrames)                                                                    \
    X(nvEncCreateMVBuffer)                                                                         \
    X(nvEncDestroyMVBuffer)                                                                        \
    X(nvEncRunMotionEstimationOnly)                                                                \
    X(nvEncGetSequenceParamEx)

/* From API 12.1 on, these follow nvEncGetSequenceParamEx. Older headers do not name them. */
#define REFUSED_NEWER(X) X(nvEncRestoreEncoderState) X(nvEncLookaheadPicture)

/* They ignore their arguments, which every supported calling convention allows. */
#define DEFINE(name)                                                                               \
    static NVENCSTATUS name(void)                                                                  \
    {                                                                                              \
        hws_remote_refuse(#name);                                                                  \
        return NV_ENC_ERR_UNIMPLEMENTED;                                                           \
    }
REFUSED(DEFINE)
REFUSED_NEWER(DEFINE)

static int create_instance(void *functions)
{
#define NAME(name) name,
    static NVENCSTATUS (*const newer[])(void) = { REFUSED_NEWER(NAME) };
    NV_ENCODE_API_FUNCTION_LIST *list = functions;
    char what[64];
    int number;
    HwsApi api;

    if (!list)
        return NV_ENC_ERR_INVALID_PTR;
    if ((api = hws_api_find(number = hws_api_number(list->version))) == HWS_API_UNKNOWN) {
        snprintf(what, sizeof(what), "NVENC API %d.%d (hwslim knows 11.1 to 13.0)", number >> 4,
                 number & 15);
        hws_remote_refuse(what);
        return NV_ENC_ERR_INVALID_VERSION;
    }
    if (list->version != hws_version_word(api, HWS_FUNCTION_LIST_REVISION))
        return NV_ENC_ERR_INVALID_VERSION;
    hws_nvenc_forward(list);
#define SET(name) list->name = (void *)(name);
    REFUSED(SET)
    if (api >= HWS_API_12_1)
        memcpy((char *)list + offsetof(NV_ENCODE_API_FUNCTION_LIST, nvEncGetSequenceParamEx) +
                   sizeof(*newer),
               newer, sizeof(newer));
    return 0;
}

/* FFmpeg asks for the driver's version before it has a context, and so before it has a server. */
const char *hws_nvenc_forward_load(HwsDriver *table)
{
    const char *error = hws_native_back_end.load(table, HWS_NVENC);

    if (!error)
        table->NvEncodeAPICreateInstance = create_instance;
    return error;
}
