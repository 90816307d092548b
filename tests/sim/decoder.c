/*
 * libnvcuvid: decoders. Nothing is really decoded. A picture is noise, seeded by its bitstream and
 * by the pictures it refers to, so a surface that is lost or overwritten shows in the output.
 */
#include "tests/sim/sim.h"

#include <ffnvcodec/dynlink_nvcuvid.h>

#define MAX_SURFACES 32
#define MAX_OUTPUTS 64
#define BARE_DECODER (10 * HWS_MIB)
#define NOISE_SIZE 65536

typedef struct Decoder {
    Object object;
    CUVIDDECODECREATEINFO info;
    uint32_t seeds[MAX_SURFACES];
    struct {
        CUdeviceptr address;
        bool mapped;
    } outputs[MAX_OUTPUTS];
    int mapping; /* calls that are under way */
} Decoder;

typedef struct Output {
    uint8_t *data;
    size_t pitch, rows;
    uint32_t seed;
} Output;

static size_t output_pitch(const Decoder *decoder)
{
    return ALIGN(decoder->info.ulTargetWidth * (decoder->info.bitDepthMinus8 ? 2 : 1),
                 PITCH_ALIGNMENT);
}

static size_t output_rows(const Decoder *decoder)
{
    return ALIGN(decoder->info.ulTargetHeight, 2) * 3 / 2;
}

static int set_surfaces(Decoder *decoder, unsigned long count)
{
    int64_t size = (int64_t)(output_pitch(decoder) * ALIGN(decoder->info.ulHeight, 32) * 3 / 2);
    int result;

    if (count < 1 || count > MAX_SURFACES)
        return INVALID_VALUE;
    if (!(result = sim_charge(decoder,
                              BARE_DECODER +
                                  (int64_t)count * ALIGN(size, size > HWS_MIB ? 2 * HWS_MIB : 1))))
        decoder->info.ulNumDecodeSurfaces = count;
    return result;
}

EXPORT int cuvidGetDecoderCaps(CUVIDDECODECAPS *caps)
{
    ENTER();
    NEED_CONTEXT(context);
    caps->bIsSupported = caps->eChromaFormat == cudaVideoChromaFormat_420 &&
                         caps->eCodecType != cudaVideoCodec_JPEG &&
                         (!caps->nBitDepthMinus8 || caps->eCodecType != cudaVideoCodec_H264);
    caps->nNumNVDECs = 1;
    caps->nOutputFormatMask = 1 << cudaVideoSurfaceFormat_NV12 | 1 << cudaVideoSurfaceFormat_P016;
    caps->nMinWidth = 48;
    caps->nMinHeight = 16;
    caps->nMaxWidth = caps->nMaxHeight = 4096;
    caps->nMaxMBCount = 65536;
    return 0;
}

EXPORT int cuvidCreateDecoder(CUvideodecoder *handle, CUVIDDECODECREATEINFO *info)
{
    Decoder *decoder;
    int result;
    ENTER();
    NEED_CONTEXT(context);

    if (info->ulNumOutputSurfaces > MAX_OUTPUTS)
        return INVALID_VALUE;
    decoder = sim_new(DECODER, sizeof(*decoder), context);
    decoder->info = *info;
    result = set_surfaces(decoder, info->ulNumDecodeSurfaces);
    for (unsigned long i = 0; i < info->ulNumOutputSurfaces && !result; i++)
        if (!sim_memory_new(decoder, output_pitch(decoder) * output_rows(decoder),
                            &decoder->outputs[i].address))
            result = OUT_OF_MEMORY;
    if (result) {
        sim_delete(decoder);
        return result;
    }
    sim_log("decoder: surfaces=%lu outputs=%lu", info->ulNumDecodeSurfaces,
            info->ulNumOutputSurfaces);
    *handle = decoder;
    return 0;
}

EXPORT int cuvidDestroyDecoder(CUvideodecoder handle)
{
    ENTER_RELEASING(UNKNOWN);
    NEED(Decoder, decoder, DECODER, handle);
    sim_context_finish(decoder->object.context);
    sim_delete(decoder);
    return injected;
}

/* libnvcuvid is of the kernel module's release, whatever libcuda's is. */
static bool is_old_release(void)
{
    int64_t release = sim_setting("HWSIM_DRIVER_RELEASE", 0);
    return release && release < 570;
}

EXPORT int cuvidReconfigureDecoder(CUvideodecoder handle, CUVIDRECONFIGUREDECODERINFO *format)
{
    ENTER_OR(OUT_OF_MEMORY);
    NEED_CONTEXT(context);
    NEED(Decoder, decoder, DECODER, handle);

    if (decoder->mapping)
        return VIOLATION(UNKNOWN, "while another thread maps a frame");
    if (format->ulWidth != decoder->info.ulWidth || format->ulHeight != decoder->info.ulHeight ||
        format->ulTargetWidth != decoder->info.ulTargetWidth ||
        format->ulTargetHeight != decoder->info.ulTargetHeight ||
        memcmp(&format->display_area, &decoder->info.display_area, sizeof(format->display_area)) !=
            0 ||
        format->ulNumDecodeSurfaces < decoder->info.ulNumDecodeSurfaces)
        return VIOLATION(INVALID_VALUE, "anything but more surfaces");
    /* The worst that an old driver might do. */
    if (sim_setting("HWSIM_DRIVER_VERSION", 13000) < 12080 || is_old_release())
        memset(decoder->seeds, 0, sizeof(decoder->seeds));
    sim_log("reconfigure: surfaces=%u", format->ulNumDecodeSurfaces);
    return set_surfaces(decoder, format->ulNumDecodeSurfaces);
}

static bool has_surface(const Decoder *decoder, int surface)
{
    return surface >= 0 && surface < (int)decoder->info.ulNumDecodeSurfaces;
}

static int reference_of(const Decoder *decoder, const CUVIDPICPARAMS *picture, int i)
{
    if (decoder->info.CodecType == cudaVideoCodec_H264)
        return picture->CodecSpecific.h264.dpb[i].PicIdx;
    /* FFmpeg lists an HEVC picture among its own references. */
    if (decoder->info.CodecType == cudaVideoCodec_HEVC &&
        picture->CodecSpecific.hevc.RefPicIdx[i] != picture->CurrPicIdx)
        return picture->CodecSpecific.hevc.RefPicIdx[i];
    return -1;
}

EXPORT int cuvidDecodePicture(CUvideodecoder handle, CUVIDPICPARAMS *picture)
{
    uint32_t seed = sim_hash(1, picture->pBitstreamData, picture->nBitstreamDataLen);
    ENTER();
    NEED_CONTEXT(context);
    NEED(Decoder, decoder, DECODER, handle);

    if (!has_surface(decoder, picture->CurrPicIdx))
        return VIOLATION(INVALID_VALUE, "a surface out of range");
    for (int i = 0; i < 16; i++) {
        int reference = reference_of(decoder, picture, i);

        if (reference >= 0 && !has_surface(decoder, reference))
            return VIOLATION(INVALID_VALUE, "a reference out of range");
        if (reference >= 0 && !picture->intra_pic_flag)
            seed = sim_hash(seed, &decoder->seeds[reference], sizeof(seed));
    }
    decoder->seeds[picture->CurrPicIdx] = seed;
    return 0;
}

static void run_output(void *data)
{
    static uint8_t noise[2 * NOISE_SIZE];
    static uint32_t state;
    const Output *output = data;

    if (!state)
        for (uint32_t i = 0; i < sizeof(noise); i++)
            noise[i] = (uint8_t)((state = sim_hash(state, &i, sizeof(i))) >> 16);
    for (size_t y = 0; y < output->rows; y++)
        memcpy(output->data + y * output->pitch,
               noise + sim_hash(output->seed, &y, sizeof(y)) % NOISE_SIZE, output->pitch);
}

EXPORT int cuvidMapVideoFrame64(CUvideodecoder handle, int surface, CUdeviceptr *address,
                                unsigned *pitch, CUVIDPROCPARAMS *params)
{
    Output output;
    unsigned long i = 0;
    ENTER();
    NEED_CONTEXT(context);
    NEED(Decoder, decoder, DECODER, handle);

    if (!has_surface(decoder, surface))
        return VIOLATION(INVALID_VALUE, "a surface out of range");
    /* The real call waits for the picture, and other threads run meanwhile. */
    decoder->mapping++;
    sim_unlock();
    hws_sleep(sim_setting("HWSIM_MAP_US", 0));
    sim_lock();
    decoder->mapping--;

    output = (Output){ NULL, output_pitch(decoder), output_rows(decoder), decoder->seeds[surface] };
    while (i < decoder->info.ulNumOutputSurfaces && decoder->outputs[i].mapped)
        i++;
    if (i == decoder->info.ulNumOutputSurfaces)
        return VIOLATION(CANNOT_MAP, "more frames mapped than there are output surfaces");
    decoder->outputs[i].mapped = true;
    *address = decoder->outputs[i].address;
    *pitch = (unsigned)output.pitch;
    output.data = sim_memory_at(*address, 1);
    return sim_enqueue(params->output_stream, run_output, &output, sizeof(output));
}

EXPORT int cuvidUnmapVideoFrame64(CUvideodecoder handle, CUdeviceptr address)
{
    ENTER_RELEASING(UNKNOWN);
    NEED(Decoder, decoder, DECODER, handle);
    for (int i = 0; i < MAX_OUTPUTS; i++) {
        if (decoder->outputs[i].address == address && decoder->outputs[i].mapped) {
            decoder->outputs[i].mapped = false;
            return injected;
        }
    }
    return VIOLATION(INVALID_VALUE, "not mapped");
}
