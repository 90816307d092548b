/* NVENC is wrapped only to explain the errors with which a session fails to open. */
#include <ffnvcodec/nvEncodeAPI.h>
#include <stdatomic.h>

#include "core/driver/nvenc.h"
#include "plugin/hook.h"

static NVENCSTATUS (*real_NvEncodeAPICreateInstance)(NV_ENCODE_API_FUNCTION_LIST *);
static _Atomic PNVENCOPENENCODESESSIONEX real_open_session;

/* The fields used here are at the same offsets in every version of the API. */
static NVENCSTATUS wrap_open_session(NV_ENC_OPEN_ENCODE_SESSION_EX_PARAMS *params, void **session)
{
    /* FFmpeg tries each GPU in turn, and programs retry: say each cause once in a row. */
    static atomic_int last_status;
    NVENCSTATUS status = real_open_session(params, session);

    if (atomic_exchange(&last_status, (int)status) != (int)status && status &&
        params->deviceType == NV_ENC_DEVICE_TYPE_CUDA && hws_driver_load(HWS_CUDA, NULL) >= 0)
        hws_nvenc_explain((int)status, params->device, &hws_stderr);
    return status;
}

static NVENCSTATUS wrap_NvEncodeAPICreateInstance(NV_ENCODE_API_FUNCTION_LIST *functions)
{
    NVENCSTATUS status = real_NvEncodeAPICreateInstance(functions);

    if (!status && functions->nvEncOpenEncodeSessionEx) {
        real_open_session = functions->nvEncOpenEncodeSessionEx;
        functions->nvEncOpenEncodeSessionEx = wrap_open_session;
    }
    return status;
}

const HwsHook hws_encoder_hooks[] = { HWS_HOOK(NvEncodeAPICreateInstance), { NULL } };
