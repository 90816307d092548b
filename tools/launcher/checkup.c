/* hwslim doctor's examination of the driver and the GPUs. Each thing is found out by trying it. */
#include <stdio.h>
#include <stdlib.h>

#include "core/driver/release.h"
#include "core/instance/context.h"
#include "core/instance/mps.h"
#include "tools/launcher/doctor.h"
#include "tools/program.h"

static void add_finding(Checkup *checkup, bool fatal, const char *text)
{
    Finding *finding = &checkup->findings[checkup->finding_count];

    checkup->works &= !fatal;
    for (int i = 0; i < checkup->finding_count; i++)
        if (!strcmp(checkup->findings[i].text, text))
            return;
    if (checkup->finding_count < MAX_FINDINGS) {
        finding->fatal = fatal;
        snprintf(finding->text, sizeof(finding->text), "%s", text);
        checkup->finding_count++;
    }
}

/* Core's messages name cause and remedy already, so they become the findings. */
void checkup_write_problem(void *checkup, HwsLevel level, const char *line)
{
    if (level != HWS_VERBOSE)
        add_finding(checkup, true, line);
}

void checkup_write_note(void *checkup, HwsLevel level, const char *line)
{
    if (level != HWS_VERBOSE)
        add_finding(checkup, false, line);
}

static void check_decoders(Checkup *checkup, GpuCheckup *gpu, CUcontext context)
{
    static const struct {
        const char *name;
        cudaVideoCodec codec;
        unsigned extra_bits;
    } codecs[] = {
        { "h264", cudaVideoCodec_H264 },
        { "hevc", cudaVideoCodec_HEVC },
        { "hevc-10bit", cudaVideoCodec_HEVC, 2 },
        { "av1", cudaVideoCodec_AV1 },
        { "vp9", cudaVideoCodec_VP9 },
        { "vp8", cudaVideoCodec_VP8 },
        { "mpeg2", cudaVideoCodec_MPEG2 },
        { "mpeg4", cudaVideoCodec_MPEG4 },
        { "vc1", cudaVideoCodec_VC1 },
        { "mjpeg", cudaVideoCodec_JPEG },
    };
    int count = 0;

    if (hws_driver_load(HWS_NVDEC, PROBLEMS(checkup)) < 0 ||
        hws_cuda_enter(context, PROBLEMS(checkup)) < 0)
        return;
    gpu->decoders.known = true;
    for (int i = 0; i < HWS_COUNT(codecs) && hws_driver.cuvidGetDecoderCaps; i++) {
        CUVIDDECODECAPS caps = { codecs[i].codec, cudaVideoChromaFormat_420, codecs[i].extra_bits };
        int result = hws_driver.cuvidGetDecoderCaps(&caps);

        gpu->decoders.known &= result != HWS_CUDA_OUT_OF_MEMORY;
        if (!result && caps.bIsSupported)
            gpu->decoders.names[count++] = codecs[i].name;
    }
    hws_cuda_leave(0, PROBLEMS(checkup));
    if (!gpu->decoders.known)
        hws_log(NOTES(checkup), HWS_ERROR, "GPU %d is too full to say what it decodes. Stop a job",
                gpu->gpu.device);
    else if (!count)
        hws_log(
            NOTES(checkup), HWS_ERROR,
            "GPU %d decodes no codec. If it should, see that libnvcuvid is of the driver's release",
            gpu->gpu.device);
}

static void check_encoders(Checkup *checkup, GpuCheckup *gpu, CUcontext context)
{
    HwsNvenc nvenc;
    int count = 0, ret = hws_nvenc_query(&nvenc, context, NOTES(checkup));

    gpu->encoders.known = ret != -ENOMEM && ret != -EIO && ret != HWS_ERROR_SESSION_CAP;
    for (int i = 0; i < HWS_NVENC_CODECS; i++)
        if (nvenc.codecs[i].supported)
            gpu->encoders.names[count++] = hws_nvenc_codec_names[i];
}

static void check_gpu(Checkup *checkup, GpuCheckup *gpu, const HwsOptions *options)
{
    HwsOptions untouched;
    HwsRequest request = { &gpu->gpu, &untouched, HWS_CONTEXT_OWN, 0, 0, true };
    HwsFootprint footprint;
    HwsContext *context;

    gpu->memory = hws_nvml_memory(&gpu->gpu);
    gpu->default_size = gpu->slim_size = gpu->slim_stack = gpu->server_size = HWS_UNKNOWN;
    if (gpu->memory.free == HWS_UNKNOWN)
        hws_log(NOTES(checkup), HWS_ERROR,
                "memory cannot be measured and min_free does not work, because %s",
                hws_nvml_why_unknown(&gpu->gpu));

    hws_options_init(&untouched);
    untouched.value[HWS_OPT_STACK_SIZE] = HWS_KEEP;
    if (hws_context_acquire(&context, &request, PROBLEMS(checkup)) < 0)
        return;
    if (hws_context_release(&context, &footprint, PROBLEMS(checkup)) == 0)
        gpu->default_size = footprint.size;

    request.options = options;
    if (hws_context_acquire(&context, &request, PROBLEMS(checkup)) < 0)
        return;
    gpu->has_room = true;
    hws_context_footprint(context, &footprint);
    gpu->slim_size = footprint.size;
    gpu->slim_stack = footprint.current[HWS_OPT_STACK_SIZE];
    check_decoders(checkup, gpu, hws_context_handle(context));
    check_encoders(checkup, gpu, hws_context_handle(context));
    hws_context_release(&context, NULL, PROBLEMS(checkup));
}

static void check_driver(Checkup *checkup, const HwsOptions *options)
{
    char path[PATH_MAX];
    bool has_mps = program_find(path, HWS_MPS_CONTROL) >= 0;
    int count;

    if (hws_driver_init(PROBLEMS(checkup)) < 0)
        return;
    hws_nvml_driver_version(checkup->driver);
    HWS_CU(PROBLEMS(checkup), cuDriverGetVersion, &checkup->cuda_version);
    if (hws_driver_load(HWS_NVDEC, NULL) >= 0 && !hws_release_grows_decoders(&hws_driver))
        hws_log(NOTES(checkup), HWS_ERROR,
                "decoders cannot grow on demand with this driver. Release 570 or later saves more");
    if (!has_mps)
        hws_log(NOTES(checkup), HWS_ERROR, HWS_MPS_MISSING);
    checkup->mps_running = hws_mps_check(NULL) >= 0;

    count = hws_gpu_count(PROBLEMS(checkup));
    for (int index = 0; index < HWS_MIN(count, MAX_GPUS); index++) {
        GpuCheckup *gpu = &checkup->gpus[checkup->gpu_count];

        if (hws_gpu_get(&gpu->gpu, index, PROBLEMS(checkup)) < 0)
            continue;
        checkup->gpu_count++;
        check_gpu(checkup, gpu, options);
        gpu->mps_usable = has_mps && gpu->gpu.capability >= HWS_MPS_MIN_CAPABILITY;
        if (gpu->gpu.capability < HWS_MPS_MIN_CAPABILITY)
            hws_log(NOTES(checkup), HWS_ERROR,
                    "GPU %d is too old for video under MPS. Run its jobs without mps=1", index);
    }
}

void run_checkup(Checkup *checkup, const char *ffmpeg, const HwsOptions *options)
{
    *checkup = (Checkup){ .works = true };
    check_driver(checkup, options);
    check_ffmpeg(checkup, ffmpeg);
}
