#include <stdlib.h>

#include "core/driver/cost.h"
#include "core/driver/nvenc.h"
#include "core/instance/encoder.h"
#include "core/instance/failure.h"
#include "core/instance/memory.h"

static void count_session(HwsInstance *instance, int change)
{
    hws_instance_lock(instance);
    instance->record.summary.sessions += change;
    hws_instance_publish_and_unlock(instance);
}

/* FFmpeg tries each GPU in turn, and programs retry, so a cause is not given twice in a row. */
static void note_opening(HwsInstance *instance, const NV_ENC_OPEN_ENCODE_SESSION_EX_PARAMS *params,
                         NVENCSTATUS status)
{
    HwsCapture capture;
    bool repeated;
    int error;

    hws_instance_lock(instance);
    repeated = instance->last_nvenc_status == (int)status;
    instance->last_nvenc_status = (int)status;
    instance->record.nvenc_api = params->apiVersion;
    hws_instance_publish_and_unlock(instance);
    if (!status || repeated)
        return;
    /* libhwslim-nvenc gives the cause itself. */
    error = hws_nvenc_explain(
        (int)status, params->device,
        hws_capture_start(&capture, instance->setup.is_device ? NULL : &instance->setup.log));
    if (*capture.cause)
        hws_failure_record(instance,
                           error == -ENOMEM ? HWS_FAILURE_OUT_OF_MEMORY : HWS_FAILURE_OTHER, error,
                           capture.cause);
}

static bool reserve(HwsInstance *instance, int64_t bytes, const char *what)
{
    hws_memory_mark_estimated(instance, HWS_KIND_ENCODERS);
    return hws_memory_reserve(instance, HWS_KIND_ENCODERS, bytes, what);
}

NVENCSTATUS hws_encoder_open(HwsEncoder **encoder, HwsInstance *instance,
                             const NV_ENCODE_API_FUNCTION_LIST *below,
                             NV_ENC_OPEN_ENCODE_SESSION_EX_PARAMS *params, void **handle)
{
    int64_t cost = hws_cost_encoder(0, 0, 0);
    HwsEncoder *made = malloc(sizeof(*made));
    NVENCSTATUS status;

    *encoder = NULL;
    if (!made || !reserve(instance, cost, "an NVENC session")) {
        free(made);
        return NV_ENC_ERR_OUT_OF_MEMORY;
    }
    status = below->nvEncOpenEncodeSessionEx(params, handle);
    hws_memory_settle(instance, HWS_KIND_ENCODERS, cost, status ? 0 : cost);
    note_opening(instance, params, status);
    if (status) {
        free(made);
        return status;
    }
    *made = (HwsEncoder){ hws_instance_ref(instance), below, *handle, params->device, cost };
    count_session(instance, 1);
    *encoder = made;
    return NV_ENC_SUCCESS;
}

/* Ends the reservation for a call, and returns the call's status. */
static NVENCSTATUS settle(HwsEncoder *encoder, NVENCSTATUS status, int64_t cost, const char *what)
{
    if (cost) {
        hws_memory_settle(encoder->instance, HWS_KIND_ENCODERS, cost, status ? 0 : cost);
        encoder->charged += status ? 0 : cost;
    }
    if (status == NV_ENC_ERR_OUT_OF_MEMORY && hws_cuda_enter(encoder->context, NULL) >= 0) {
        hws_failure_out_of_memory(encoder->instance, HWS_KIND_ENCODERS, HWS_MAX(cost, 1), what);
        hws_cuda_leave(0, NULL);
    }
    return status;
}

NVENCSTATUS hws_encoder_initialize(HwsEncoder *encoder, NV_ENC_INITIALIZE_PARAMS *params)
{
    static const char what[] = "an NVENC encoder";
    int b_frames = params->encodeConfig ? params->encodeConfig->frameIntervalP - 1 : 0;
    int64_t cost = hws_cost_encoder(params->encodeWidth, params->encodeHeight, b_frames) -
                   hws_cost_encoder(0, 0, 0);

    if (!reserve(encoder->instance, cost, what))
        return NV_ENC_ERR_OUT_OF_MEMORY;
    return settle(encoder, encoder->below->nvEncInitializeEncoder(encoder->handle, params), cost,
                  what);
}

static int bits_per_pixel(NV_ENC_BUFFER_FORMAT format)
{
    switch (format) {
    case NV_ENC_BUFFER_FORMAT_NV12:
    case NV_ENC_BUFFER_FORMAT_YV12:
    case NV_ENC_BUFFER_FORMAT_IYUV:
        return 12;
    case NV_ENC_BUFFER_FORMAT_YUV420_10BIT:
    case NV_ENC_BUFFER_FORMAT_YUV444:
        return 24;
    case NV_ENC_BUFFER_FORMAT_YUV444_10BIT:
        return 48;
    default:
        return 32;
    }
}

NVENCSTATUS hws_encoder_create_input(HwsEncoder *encoder, NV_ENC_CREATE_INPUT_BUFFER *params)
{
    static const char what[] = "an input buffer of NVENC";
    int64_t pixels = (int64_t)HWS_MIN(params->width, 65536) * HWS_MIN(params->height, 65536);
    int64_t cost = hws_cost_allocation(pixels * bits_per_pixel(params->bufferFmt) / 8);

    if (!reserve(encoder->instance, cost, what))
        return NV_ENC_ERR_OUT_OF_MEMORY;
    return settle(encoder, encoder->below->nvEncCreateInputBuffer(encoder->handle, params), cost,
                  what);
}

NVENCSTATUS hws_encoder_check(HwsEncoder *encoder, NVENCSTATUS status, const char *what)
{
    return settle(encoder, status, 0, what);
}

static void leave_instance(HwsEncoder *encoder)
{
    hws_memory_settle(encoder->instance, HWS_KIND_ENCODERS, 0, -encoder->charged);
    count_session(encoder->instance, -1);
    hws_instance_unref(encoder->instance);
}

NVENCSTATUS hws_encoder_transfer(HwsEncoder *encoder, HwsInstance *instance)
{
    if (instance == encoder->instance)
        return NV_ENC_SUCCESS;
    if (!reserve(instance, encoder->charged, "an NVENC encoder"))
        return NV_ENC_ERR_OUT_OF_MEMORY;
    hws_memory_settle(instance, HWS_KIND_ENCODERS, encoder->charged, encoder->charged);
    count_session(instance, 1);
    leave_instance(encoder);
    encoder->instance = hws_instance_ref(instance);
    return NV_ENC_SUCCESS;
}

NVENCSTATUS hws_encoder_close(HwsEncoder *encoder)
{
    NVENCSTATUS status = encoder->below->nvEncDestroyEncoder(encoder->handle);

    leave_instance(encoder);
    free(encoder);
    return status;
}
