/* Wrappers for the calls that set an NVENC session up. Those for each frame are left alone. */
#include "core/instance/encoder.h"
#include "plugin/cuda.h"
#include "plugin/job.h"
#include "plugin/owner.h"
#include "plugin/wrappers.h"

/* The back end's list. It is written once, before any wrapper that reads it is handed out. */
static NV_ENCODE_API_FUNCTION_LIST below;

static HwsEncoder *find(void *session)
{
    return hws_registry_find(&hws_job()->encoders, (uintptr_t)session);
}

static NVENCSTATUS check(void *session, NVENCSTATUS status, const char *what)
{
    HwsEncoder *encoder = status ? find(session) : NULL;
    return encoder ? hws_encoder_check(encoder, status, what) : status;
}

static NVENCSTATUS wrap_open(NV_ENC_OPEN_ENCODE_SESSION_EX_PARAMS *params, void **session)
{
    HwsEncoder *encoder;
    NVENCSTATUS status;

    hws_cuda_expect_nvenc(false);
    if (params->deviceType != NV_ENC_DEVICE_TYPE_CUDA)
        return below.nvEncOpenEncodeSessionEx(params, session);
    status = hws_encoder_open(&encoder, hws_owner_of(params->device), &below, params, session);
    if (status || hws_registry_add(&hws_job()->encoders, (uintptr_t)*session, encoder, NULL))
        return status;
    hws_encoder_close(encoder);
    *session = NULL;
    return NV_ENC_ERR_OUT_OF_MEMORY;
}

static NVENCSTATUS wrap_initialize(void *session, NV_ENC_INITIALIZE_PARAMS *params)
{
    HwsEncoder *encoder = find(session);
    return encoder ? hws_encoder_initialize(encoder, params)
                   : below.nvEncInitializeEncoder(session, params);
}

/* libavcodec pushes the context through a table of its own, so only the stream names the device. */
static NVENCSTATUS wrap_set_streams(void *session, NV_ENC_CUSTREAM_PTR input,
                                    NV_ENC_CUSTREAM_PTR output)
{
    HwsEncoder *encoder = find(session);
    HwsInstance *device = encoder && input ? hws_owner_of_stream(*(CUstream *)input) : NULL;
    NVENCSTATUS status = device ? hws_encoder_transfer(encoder, device) : NV_ENC_SUCCESS;

    return status ? status : below.nvEncSetIOCudaStreams(session, input, output);
}

static NVENCSTATUS wrap_create_input(void *session, NV_ENC_CREATE_INPUT_BUFFER *params)
{
    HwsEncoder *encoder = find(session);
    return encoder ? hws_encoder_create_input(encoder, params)
                   : below.nvEncCreateInputBuffer(session, params);
}

static NVENCSTATUS wrap_create_bitstream(void *session, NV_ENC_CREATE_BITSTREAM_BUFFER *params)
{
    return check(session, below.nvEncCreateBitstreamBuffer(session, params),
                 "a packet buffer of NVENC");
}

static NVENCSTATUS wrap_register(void *session, NV_ENC_REGISTER_RESOURCE *params)
{
    return check(session, below.nvEncRegisterResource(session, params),
                 "registering a frame with NVENC");
}

static NVENCSTATUS wrap_destroy(void *session)
{
    HwsEncoder *encoder = hws_registry_remove(&hws_job()->encoders, (uintptr_t)session);
    return encoder ? hws_encoder_close(encoder) : below.nvEncDestroyEncoder(session);
}

/* False for a list with other functions than the first, as a second copy of FFmpeg might get. */
static bool adopt(const NV_ENCODE_API_FUNCTION_LIST *list)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    bool same;

    pthread_mutex_lock(&lock);
    if (!below.nvEncOpenEncodeSessionEx)
        below = *list;
    same = below.nvEncOpenEncodeSessionEx == list->nvEncOpenEncodeSessionEx &&
           below.nvEncInitializeEncoder == list->nvEncInitializeEncoder;
    pthread_mutex_unlock(&lock);
    return same;
}

static int wrap_NvEncodeAPICreateInstance(void *opaque)
{
    NV_ENCODE_API_FUNCTION_LIST *list = opaque;
    int status = hws_driver.NvEncodeAPICreateInstance(list);

    if (status || !list->nvEncOpenEncodeSessionEx || !adopt(list))
        return status;
    hws_cuda_expect_nvenc(true);
    list->nvEncOpenEncodeSessionEx = wrap_open;
    list->nvEncInitializeEncoder = wrap_initialize;
    list->nvEncCreateInputBuffer = wrap_create_input;
    list->nvEncCreateBitstreamBuffer = wrap_create_bitstream;
    list->nvEncRegisterResource = wrap_register;
    list->nvEncDestroyEncoder = wrap_destroy;
    if (list->nvEncSetIOCudaStreams)
        list->nvEncSetIOCudaStreams = wrap_set_streams;
    return status;
}

const HwsDriver hws_nvenc_wrappers = { .NvEncodeAPICreateInstance =
                                           wrap_NvEncodeAPICreateInstance };
