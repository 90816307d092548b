#include <ffnvcodec/nvEncodeAPI.h>

#include "core/driver/gpu.h"
#include "core/driver/nvenc.h"

/* With this much free, a session that has no buffers yet has not run out of memory. */
#define SESSION_ROOM (64 * HWS_MIB)

const char *const hws_nvenc_codec_names[HWS_NVENC_CODECS] = { "h264", "hevc", "av1" };

/* Headers before 12.0 lack it. */
static const GUID av1_guid = {
    0x0a352289, 0x0aa7, 0x4759, { 0x86, 0x2d, 0x5d, 0x15, 0xcd, 0x16, 0xd2, 0x54 }
};

/* The chips of the A100, H100 and B200 families have no encoder, nor do some of the cheapest. */
static bool lacks_engine(const HwsGpu *gpu)
{
    static const char *const models[] = { " MX", "GT 1010", "GT 1030", "P106-", "CMP " };
    bool lacks = gpu->capability == 80 || gpu->capability == 90 || gpu->capability == 100 ||
                 gpu->capability == 103;

    for (int i = 0; i < HWS_COUNT(models); i++)
        lacks |= strstr(gpu->name, models[i]) != NULL;
    return lacks;
}

static int explain_refusal(int status, CUdevice device, const HwsLog *log)
{
    HwsGpu gpu;

    if (status == NV_ENC_ERR_NO_ENCODE_DEVICE || hws_gpu_get(&gpu, device, NULL) < 0 ||
        lacks_engine(&gpu))
        return hws_fail(log, HWS_ERROR_NO_NVENC,
                        "GPU %d has no NVENC engine, as A100, H100, H200 and B200 have none. Use "
                        "another GPU, or a software encoder such as libx264",
                        device);
    return hws_fail(log, HWS_ERROR_NO_NVENC,
                    "the driver refuses NVENC on GPU %d (%s), although such cards usually have it. "
                    "That is a known fault of drivers 570 and 580 in a container that is given "
                    "only some of the machine's GPUs. Give it all of them and choose with "
                    "device=, change the driver's release, or use a software encoder such as "
                    "libx264",
                    device, gpu.name);
}

int hws_nvenc_explain(int status, CUcontext context, const HwsLog *log)
{
    size_t free = 0, total = 0;
    CUdevice device = 0;

    if (hws_cuda_enter(context, NULL) >= 0) {
        hws_driver.cuCtxGetDevice(&device);
        hws_driver.cuMemGetInfo(&free, &total);
        hws_cuda_leave(0, NULL);
    }
    if (status == NV_ENC_ERR_UNSUPPORTED_DEVICE || status == NV_ENC_ERR_NO_ENCODE_DEVICE)
        return explain_refusal(status, device, log);
    if (status == NV_ENC_ERR_OUT_OF_MEMORY && total && free < SESSION_ROOM)
        return hws_fail(log, -ENOMEM,
                        "GPU %d is out of memory for an NVENC session: it has %d MiB free of %d. "
                        "Stop a job, or let this one wait with min_free",
                        device, hws_mib((int64_t)free), hws_mib((int64_t)total));
    if (status == NV_ENC_ERR_OUT_OF_MEMORY || status == NV_ENC_ERR_INCOMPATIBLE_CLIENT_KEY)
        return hws_fail(log, HWS_ERROR_SESSION_CAP,
                        "the driver's NVENC session cap is reached (3 to 12 sessions for all "
                        "GeForce cards of a machine, by driver release). Stop an encoder, update "
                        "the driver, or use a software encoder such as libx264");
    return -EIO;
}

static int check(NVENCSTATUS status, const char *call, const HwsLog *log)
{
    return status ? hws_fail(log, -EIO, "%s failed with NVENC error %d", call, (int)status) : 0;
}

static int query_codec(HwsNvencCodec *codec, const NV_ENCODE_API_FUNCTION_LIST *api, void *session,
                       GUID guid, const HwsLog *log)
{
    int ten_bit = 0, ret = 0;
    const struct {
        NV_ENC_CAPS name;
        int *value;
    } caps[] = {
        { NV_ENC_CAPS_WIDTH_MIN, &codec->min_width },
        { NV_ENC_CAPS_HEIGHT_MIN, &codec->min_height },
        { NV_ENC_CAPS_WIDTH_MAX, &codec->max_width },
        { NV_ENC_CAPS_HEIGHT_MAX, &codec->max_height },
        { NV_ENC_CAPS_NUM_MAX_BFRAMES, &codec->max_b_frames },
        { NV_ENC_CAPS_SUPPORT_10BIT_ENCODE, &ten_bit },
    };

    for (int i = 0; i < HWS_COUNT(caps) && ret >= 0; i++) {
        NV_ENC_CAPS_PARAM query = { .version = NV_ENC_CAPS_PARAM_VER, .capsToQuery = caps[i].name };
        ret = check(api->nvEncGetEncodeCaps(session, guid, &query, caps[i].value),
                    "nvEncGetEncodeCaps", log);
    }
    codec->supported = ret >= 0;
    codec->max_bit_depth = ten_bit ? 10 : 8;
    return ret;
}

static int query_session(HwsNvenc *nvenc, const NV_ENCODE_API_FUNCTION_LIST *api, CUcontext context,
                         const HwsLog *log)
{
    const GUID known[HWS_NVENC_CODECS] = { NV_ENC_CODEC_H264_GUID, NV_ENC_CODEC_HEVC_GUID,
                                           av1_guid };
    NV_ENC_OPEN_ENCODE_SESSION_EX_PARAMS open = {
        .version = NV_ENC_OPEN_ENCODE_SESSION_EX_PARAMS_VER,
        .apiVersion = NVENCAPI_VERSION,
        .deviceType = NV_ENC_DEVICE_TYPE_CUDA,
        .device = context,
    };
    void *session = NULL;
    NVENCSTATUS status = api->nvEncOpenEncodeSessionEx(&open, &session);
    uint32_t count = 0;
    GUID guids[16];
    int ret, err;

    if (status) {
        /* NVIDIA's header asks for this even after a failure. */
        if (session)
            api->nvEncDestroyEncoder(session);
        ret = hws_nvenc_explain(status, context, log);
        return ret == -EIO ? check(status, "nvEncOpenEncodeSessionEx", log) : ret;
    }
    ret = check(api->nvEncGetEncodeGUIDs(session, guids, HWS_COUNT(guids), &count),
                "nvEncGetEncodeGUIDs", log);
    for (uint32_t i = 0; i < count; i++)
        for (int codec = 0; codec < HWS_NVENC_CODECS && ret >= 0; codec++)
            if (!memcmp(&guids[i], &known[codec], sizeof(GUID)))
                ret = query_codec(&nvenc->codecs[codec], api, session, guids[i], log);
    err = check(api->nvEncDestroyEncoder(session), "nvEncDestroyEncoder", log);
    return ret < 0 ? ret : err;
}

int hws_nvenc_query(HwsNvenc *nvenc, CUcontext context, const HwsLog *log)
{
    NV_ENCODE_API_FUNCTION_LIST api = { .version = NV_ENCODE_API_FUNCTION_LIST_VER };
    uint32_t version = 0;
    int ret;

    *nvenc = (HwsNvenc){ .api_version = NVENCAPI_MAJOR_VERSION << 4 | NVENCAPI_MINOR_VERSION };
    if ((ret = hws_driver_load(HWS_NVENC, log)) < 0)
        return ret;
    if (hws_driver.NvEncodeAPIGetMaxSupportedVersion &&
        (ret = check(hws_driver.NvEncodeAPIGetMaxSupportedVersion(&version),
                     "NVENC's version query", log)) < 0)
        return ret;
    nvenc->driver_api_version = (int)version;
    if (nvenc->driver_api_version < nvenc->api_version)
        return hws_fail(log, HWS_ERROR_DRIVER_TOO_OLD,
                        "the driver is too old: it offers NVENC API %u.%u, and this build needs "
                        "%d.%d. Update the driver",
                        version >> 4, version & 15, NVENCAPI_MAJOR_VERSION, NVENCAPI_MINOR_VERSION);
    if ((ret = check(hws_driver.NvEncodeAPICreateInstance(&api), "NvEncodeAPICreateInstance",
                     log)) < 0 ||
        (ret = hws_cuda_enter(context, log)) < 0)
        return ret;
    return hws_cuda_leave(query_session(nvenc, &api, context, log), log);
}
