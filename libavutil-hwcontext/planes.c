/* Frames as planes of pitched memory, and the reverse. */
#include "libavutil-hwcontext/planes.h"

#include <libavutil/imgutils.h>
#include <libavutil/mem.h>
#include <libavutil/pixdesc.h>

static const struct {
    int size;
    const char *name;
} elements[] = {
    [HWSLIM_ELEMENT_U8] = { 1, "8-bit" },   [HWSLIM_ELEMENT_S8] = { 1, "signed 8-bit" },
    [HWSLIM_ELEMENT_U16] = { 2, "16-bit" }, [HWSLIM_ELEMENT_S16] = { 2, "signed 16-bit" },
    [HWSLIM_ELEMENT_U32] = { 4, "32-bit" }, [HWSLIM_ELEMENT_S32] = { 4, "signed 32-bit" },
    [HWSLIM_ELEMENT_HALF] = { 2, "half" },  [HWSLIM_ELEMENT_FLOAT] = { 4, "float" },
};

int hws_element_size(HwslimElement element)
{
    return (unsigned)element < FF_ARRAY_ELEMS(elements) ? elements[element].size : 0;
}

const char *hws_plane_name(char text[64], const HwslimPlane *plane)
{
    snprintf(text, 64, "%dx%d, %d x %s", plane->width, plane->height, plane->channels,
             hws_element_size(plane->element) ? elements[plane->element].name : "unknown type");
    return text;
}

bool hws_planes_alike(const HwslimPlane *a, const HwslimPlane *b)
{
    return a->width == b->width && a->height == b->height && a->channels == b->channels &&
           a->element == b->element;
}

int hws_plane_check(const HwslimPlane *plane, const HwsLog *log)
{
    int size = hws_element_size(plane->element);
    char name[64];

    if (!plane->data || !size || plane->width < 1 || plane->height < 1 || plane->channels < 1 ||
        plane->channels > 4)
        return hws_fail(log, AVERROR(EINVAL), "that is no valid plane: %s at %p",
                        hws_plane_name(name, plane), plane->data);
    if (plane->pitch < hws_plane_row_size(plane) || plane->pitch > INT_MAX ||
        (plane->pitch | (uintptr_t)plane->data) % size)
        return hws_fail(
            log, AVERROR(EINVAL),
            "a pitch of %zu does not suit %s: it is in bytes, a row has %zu, and it and "
            "the address must be multiples of %d",
            plane->pitch, hws_plane_name(name, plane), hws_plane_row_size(plane), size);
    return 0;
}

static HwslimElement element_of(const AVPixFmtDescriptor *format, int plane, int step)
{
    int size = 0, components = 0;

    for (int i = 0; i < format->nb_components; i++) {
        if (format->comp[i].plane == plane) {
            size = (format->comp[i].depth + 7) / 8;
            components++;
        }
    }
    if (format->flags & AV_PIX_FMT_FLAG_FLOAT)
        return size == 2 ? HWSLIM_ELEMENT_HALF : HWSLIM_ELEMENT_FLOAT;
    if (size * components > step) /* packed into one word, as in x2rgb10 */
        size = step;
    return size == 1 ? HWSLIM_ELEMENT_U8 : size == 2 ? HWSLIM_ELEMENT_U16 : HWSLIM_ELEMENT_U32;
}

int hws_planes_describe(HwslimPlane planes[4], enum AVPixelFormat format, int width, int height)
{
    const AVPixFmtDescriptor *descriptor = av_pix_fmt_desc_get(format);
    int steps[4], rows[4], count = av_pix_fmt_count_planes(format);

    if (!descriptor || width < 1 || height < 1 ||
        av_image_fill_linesizes(rows, format, width) < 0 ||
        descriptor->flags & (AV_PIX_FMT_FLAG_PAL | AV_PIX_FMT_FLAG_BITSTREAM))
        return AVERROR(EINVAL);
    av_image_fill_max_pixsteps(steps, NULL, descriptor);
    for (int i = 0; i < count; i++) {
        HwslimElement element = element_of(descriptor, i, steps[i]);
        planes[i] = (HwslimPlane){
            .width = rows[i] / steps[i],
            .height = i == 1 || i == 2 ? AV_CEIL_RSHIFT(height, descriptor->log2_chroma_h) : height,
            .channels = steps[i] / elements[element].size,
            .element = element,
        };
    }
    return count;
}

int hwslim_interop_view(const AVFrame *frame, HwslimPlane planes[4])
{
    const AVHWFramesContext *frames = hws_cuda_frames(frame);
    const HwsLog *log = HWS_AV_LOG(NULL);
    int count = frames ? hws_planes_describe(planes, frames->sw_format, frame->width, frame->height)
                       : AVERROR(EINVAL);

    if (count < 0)
        return hws_fail(log, count, "that is not a CUDA frame");
    for (int i = 0; i < count; i++) {
        planes[i].data = frame->data[i];
        planes[i].pitch = (size_t)frame->linesize[i];
        if (hws_plane_check(&planes[i], log) < 0)
            return AVERROR(EINVAL);
    }
    return count;
}

typedef struct Loan {
    void (*release)(void *opaque);
    void *opaque;
    AVBufferRef *device; /* so that release can still free memory in its context */
} Loan;

static void end_loan(void *opaque, uint8_t *data)
{
    Loan *loan = opaque;

    if (loan->release)
        loan->release(loan->opaque);
    av_buffer_unref(&loan->device);
    av_free(loan);
}

static int check_planes(enum AVPixelFormat format, const HwslimPlane *planes, const HwsLog *log)
{
    HwslimPlane expected[4];
    int count = hws_planes_describe(expected, format, planes->width, planes->height);
    char given[64], wanted[64];

    if (count < 0)
        return hws_fail(log, count, "that is no valid format and size");
    for (int i = 0; i < count; i++) {
        if (!hws_planes_alike(&planes[i], &expected[i]))
            return hws_fail(log, AVERROR(EINVAL), "plane %d is %s, where %s has %s", i,
                            hws_plane_name(given, &planes[i]), av_get_pix_fmt_name(format),
                            hws_plane_name(wanted, &expected[i]));
        if (hws_plane_check(&planes[i], log) < 0)
            return AVERROR(EINVAL);
    }
    return count;
}

int hwslim_interop_wrap(AVFrame *frame, AVBufferRef *device, enum AVPixelFormat format,
                        const HwslimPlane *planes, void (*release)(void *opaque), void *opaque)
{
    const HwsLog *log = HWS_AV_LOG(NULL);
    int ret,
        count = hws_cuda_device(device, log) ? check_planes(format, planes, log) : AVERROR(EINVAL);
    Loan *loan;

    av_frame_unref(frame);
    if (count < 0)
        return count;
    ret = hws_frames_create(&frame->hw_frames_ctx, device, format, planes->width, planes->height);
    if (ret < 0)
        return ret;
    if (!(loan = av_mallocz(sizeof(*loan))) || !(loan->device = av_buffer_ref(device)) ||
        !(frame->buf[0] =
              av_buffer_create(planes->data, planes->pitch * planes->height, end_loan, loan, 0))) {
        if (loan)
            end_loan(loan, NULL);
        av_frame_unref(frame);
        return AVERROR(ENOMEM);
    }
    loan->release = release;
    loan->opaque = opaque;
    frame->format = AV_PIX_FMT_CUDA;
    frame->width = planes->width;
    frame->height = planes->height;
    for (int i = 0; i < count; i++) {
        frame->data[i] = planes[i].data;
        frame->linesize[i] = (int)planes[i].pitch;
    }
    return 0;
}
