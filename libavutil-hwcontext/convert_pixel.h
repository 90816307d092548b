/*
 * The conversion kernel's work for one pixel. It includes nothing, so that clang can compile it
 * to PTX without a CUDA toolkit, and it is plain C, so that the simulated driver can run it.
 */
#ifndef LIBAVUTIL_HWCONTEXT_CONVERT_PIXEL_H
#define LIBAVUTIL_HWCONTEXT_CONVERT_PIXEL_H

#ifndef HWS_ON_GPU
#define HWS_ON_GPU
#endif

enum { HWS_SAMPLE_U8, HWS_SAMPLE_HALF, HWS_SAMPLE_FLOAT };

typedef struct HwsConversion {
    unsigned long long from, to; /* addresses; from has four channels */
    unsigned long long from_pitch, to_pitch;
    int width, height;
    int from_type, to_type; /* to_type is not HWS_SAMPLE_HALF */
    int to_channels;
    int swap; /* exchange the first and third channel */
} HwsConversion;

static inline HWS_ON_GPU float hws_half_to_float(unsigned half)
{
    unsigned exponent = half >> 10 & 31, mantissa = half & 1023;
    union {
        unsigned bits;
        float value;
    } result;

    if (exponent)
        result.bits = (exponent == 31 ? 255 : exponent + 112) << 23 | mantissa << 13;
    else
        result.value = (float)mantissa * (1.0F / 16777216);
    result.bits |= (half & 0x8000) << 16;
    return result.value;
}

/* Each step is one correctly rounded operation, so that every compiler gives the same bytes. */
static inline HWS_ON_GPU unsigned char hws_float_to_byte(float value)
{
    if (!(value > 0))
        return 0;
    return value >= 1 ? 255 : (unsigned char)(((unsigned)(value * 510) + 1) >> 1);
}

static inline HWS_ON_GPU void hws_convert_pixel(const HwsConversion *job, int x, int y)
{
    const unsigned char *from = (const unsigned char *)(job->from + y * job->from_pitch);
    unsigned char *to = (unsigned char *)(job->to + y * job->to_pitch);

    for (int channel = 0; channel < job->to_channels; channel++) {
        int source = 4 * x + (job->swap && !(channel & 1) ? 2 - channel : channel);
        int target = job->to_channels * x + channel;
        float value;

        if (job->from_type == HWS_SAMPLE_U8 && job->to_type == HWS_SAMPLE_U8) {
            to[target] = from[source];
            continue;
        }
        if (job->from_type == HWS_SAMPLE_U8)
            value = (float)from[source] / 255;
        else if (job->from_type == HWS_SAMPLE_HALF)
            value = hws_half_to_float(((const unsigned short *)from)[source]);
        else
            value = ((const float *)from)[source];
        if (job->to_type == HWS_SAMPLE_U8)
            to[target] = hws_float_to_byte(value);
        else
            ((float *)to)[target] = value;
    }
}

#endif
