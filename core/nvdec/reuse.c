#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "core/nvdec/reuse.h"

struct HwsReuse {
    cudaVideoCodec codec;
    HwsSubmit *submit;
    void *opaque;

    pthread_mutex_t order_lock; /* keeps pictures in order; taken before lock */
    CUVIDPICPARAMS *deferred;
    atomic_int deferred_number;           /* -1 once it has been submitted */
    atomic_int results[HWS_MAX_SURFACES]; /* of pictures that were deferred, by FFmpeg's number */

    pthread_mutex_t lock; /* guards the rest */
    uint32_t listed;      /* a bit for each of FFmpeg's numbers in the last picture */
    struct {
        int owner;          /* FFmpeg's number plus 1, or 0 if it has never been used */
        CUdeviceptr mapped; /* where FFmpeg is reading it */
        bool read;
    } surfaces[HWS_MAX_SURFACES];
};

HwsReuse *hws_reuse_new(const CUVIDDECODECREATEINFO *info, HwsSubmit *submit, void *opaque)
{
    HwsReuse *reuse;

    /* The *_cuvid decoders pass cudaVideoCreate_PreferCUVID. */
    if (info->ulCreationFlags != cudaVideoCreate_Default ||
        (info->CodecType != cudaVideoCodec_H264 && info->CodecType != cudaVideoCodec_HEVC) ||
        !(reuse = malloc(sizeof(*reuse))))
        return NULL;
    *reuse = (HwsReuse){ info->CodecType,
                         submit,
                         opaque,
                         PTHREAD_MUTEX_INITIALIZER,
                         .deferred_number = -1,
                         .lock = PTHREAD_MUTEX_INITIALIZER };
    return reuse;
}

void hws_reuse_free(HwsReuse *reuse)
{
    if (reuse)
        free(reuse->deferred);
    free(reuse);
}

static bool is_valid(int number)
{
    return number >= 0 && number < HWS_MAX_SURFACES;
}

static int add_bit(void *opaque, int number)
{
    if (is_valid(number))
        *(uint32_t *)opaque |= UINT32_C(1) << number;
    return number;
}

static uint32_t numbers_in(const HwsReuse *reuse, CUVIDPICPARAMS *picture)
{
    uint32_t bits = 0;

    add_bit(&bits, picture->CurrPicIdx);
    hws_picture_visit(picture, reuse->codec, add_bit, &bits);
    return bits;
}

static bool is_listed(const HwsReuse *reuse, int surface, uint32_t listed)
{
    int owner = reuse->surfaces[surface].owner;
    return owner && listed >> (owner - 1) & 1;
}

/*
 * The surface that a number already has, or else the lowest free one. A number owns at most one
 * surface, so a free one always exists, and no more are used than FFmpeg would have used.
 */
static int choose(const HwsReuse *reuse, int number, uint32_t listed)
{
    int surface, lowest = -1;

    for (surface = 0; surface < HWS_MAX_SURFACES && reuse->surfaces[surface].owner; surface++) {
        if (reuse->surfaces[surface].owner == number + 1)
            return surface;
        if (lowest < 0 && reuse->surfaces[surface].read && !is_listed(reuse, surface, listed))
            lowest = surface;
    }
    return lowest < 0 ? surface : lowest;
}

/* Assigns a surface to a number, also to a reference that a damaged stream never delivered. */
static int place(void *opaque, int number)
{
    HwsReuse *reuse = opaque;
    int surface;

    if (!is_valid(number))
        return number;
    surface = choose(reuse, number, reuse->listed);
    reuse->surfaces[surface].owner = number + 1;
    return surface;
}

/* The surface that holds the picture with this number, or -1. */
static int look_up(const HwsReuse *reuse, int number)
{
    for (int surface = 0; surface < HWS_MAX_SURFACES; surface++)
        if (reuse->surfaces[surface].owner == number + 1)
            return surface;
    return -1;
}

/* Whether a picture would take a new surface, while an old one waits only to be read. */
static bool gains_by_waiting(HwsReuse *reuse, CUVIDPICPARAMS *picture)
{
    uint32_t listed = numbers_in(reuse, picture);
    bool gains = false;
    int chosen;

    pthread_mutex_lock(&reuse->lock);
    chosen = choose(reuse, picture->CurrPicIdx, listed);
    for (int surface = 0; surface < chosen && !reuse->surfaces[chosen].owner; surface++)
        gains |= !is_listed(reuse, surface, listed);
    pthread_mutex_unlock(&reuse->lock);
    return gains;
}

static int renumber_and_submit(HwsReuse *reuse, CUVIDPICPARAMS picture)
{
    pthread_mutex_lock(&reuse->lock);
    reuse->listed = numbers_in(reuse, &picture);
    picture.CurrPicIdx = place(reuse, picture.CurrPicIdx);
    reuse->surfaces[picture.CurrPicIdx].read = false;
    /* FFmpeg 9.0 reuses a number while its last picture is mapped. That unmap must not count. */
    reuse->surfaces[picture.CurrPicIdx].mapped = 0;
    hws_picture_visit(&picture, reuse->codec, place, reuse);
    pthread_mutex_unlock(&reuse->lock);
    return reuse->submit(reuse->opaque, &picture);
}

/* Submits the deferred picture, if there is one. The caller holds order_lock. */
static void submit_deferred(HwsReuse *reuse)
{
    if (!reuse->deferred)
        return;
    reuse->results[reuse->deferred_number] = renumber_and_submit(reuse, *reuse->deferred);
    reuse->deferred_number = -1;
    free(reuse->deferred);
    reuse->deferred = NULL;
}

int hws_reuse_decode(HwsReuse *reuse, CUVIDPICPARAMS *picture)
{
    int number = picture->CurrPicIdx, result = CUDA_SUCCESS;

    if (!is_valid(number))
        return HWS_CUDA_INVALID_VALUE;
    pthread_mutex_lock(&reuse->order_lock);
    submit_deferred(reuse);
    if (!(picture->field_pic_flag && picture->second_field))
        reuse->results[number] = CUDA_SUCCESS;
    if (gains_by_waiting(reuse, picture) && (reuse->deferred = hws_picture_copy(picture)))
        reuse->deferred_number = number;
    else
        result = renumber_and_submit(reuse, *picture);
    pthread_mutex_unlock(&reuse->order_lock);
    return result;
}

int hws_reuse_locate(HwsReuse *reuse, int *number)
{
    int result;

    if (!is_valid(*number))
        return HWS_CUDA_INVALID_VALUE;
    if (*number == reuse->deferred_number) {
        pthread_mutex_lock(&reuse->order_lock);
        submit_deferred(reuse);
        pthread_mutex_unlock(&reuse->order_lock);
    }
    result = reuse->results[*number];
    pthread_mutex_lock(&reuse->lock);
    if ((*number = look_up(reuse, *number)) < 0)
        result = HWS_CUDA_INVALID_VALUE;
    else
        reuse->surfaces[*number].read = false;
    pthread_mutex_unlock(&reuse->lock);
    return result;
}

void hws_reuse_mapped(HwsReuse *reuse, int surface, CUdeviceptr pixels)
{
    pthread_mutex_lock(&reuse->lock);
    reuse->surfaces[surface].mapped = pixels;
    pthread_mutex_unlock(&reuse->lock);
}

void hws_reuse_unmapped(HwsReuse *reuse, CUdeviceptr pixels)
{
    pthread_mutex_lock(&reuse->lock);
    for (int surface = 0; surface < HWS_MAX_SURFACES; surface++) {
        if (reuse->surfaces[surface].mapped == pixels) {
            reuse->surfaces[surface].mapped = 0;
            reuse->surfaces[surface].read = true;
            break;
        }
    }
    pthread_mutex_unlock(&reuse->lock);
}
