#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "plugin/reuse.h"

struct HwsReuse {
    cudaVideoCodec codec;
    HwsSubmit *submit;
    void *opaque;

    pthread_mutex_t order_lock; /* held while submitting, and taken before the other */
    CUVIDPICPARAMS *put_off;
    atomic_int put_off_number;            /* -1 once it has been submitted */
    atomic_int results[HWS_MAX_SURFACES]; /* of pictures that were put off, by FFmpeg's number */

    pthread_mutex_t lock;
    uint32_t listed; /* a bit for each of FFmpeg's numbers in the last picture */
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
                         .put_off_number = -1,
                         .lock = PTHREAD_MUTEX_INITIALIZER };
    return reuse;
}

void hws_reuse_free(HwsReuse *reuse)
{
    if (reuse)
        free(reuse->put_off);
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
 * The surface that a number has, or else the lowest that is free. No number has two, so there
 * always is one, and it is never higher than FFmpeg's own highest.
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

/* For the valid number of a picture that is about to be written or read. */
static int take(HwsReuse *reuse, int number)
{
    int surface = place(reuse, number);

    reuse->surfaces[surface].read = false;
    return surface;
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
    picture.CurrPicIdx = take(reuse, picture.CurrPicIdx);
    hws_picture_visit(&picture, reuse->codec, place, reuse);
    pthread_mutex_unlock(&reuse->lock);
    return reuse->submit(reuse->opaque, &picture);
}

static void catch_up(HwsReuse *reuse)
{
    if (!reuse->put_off)
        return;
    reuse->results[reuse->put_off_number] = renumber_and_submit(reuse, *reuse->put_off);
    reuse->put_off_number = -1;
    free(reuse->put_off);
    reuse->put_off = NULL;
}

int hws_reuse_decode(HwsReuse *reuse, CUVIDPICPARAMS *picture)
{
    int number = picture->CurrPicIdx, result = CUDA_SUCCESS;

    if (!is_valid(number))
        return HWS_CUDA_INVALID_VALUE;
    pthread_mutex_lock(&reuse->order_lock);
    catch_up(reuse);
    if (!(picture->field_pic_flag && picture->second_field))
        reuse->results[number] = CUDA_SUCCESS;
    if (gains_by_waiting(reuse, picture) && (reuse->put_off = hws_picture_copy(picture)))
        reuse->put_off_number = number;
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
    if (*number == reuse->put_off_number) {
        pthread_mutex_lock(&reuse->order_lock);
        catch_up(reuse);
        pthread_mutex_unlock(&reuse->order_lock);
    }
    result = reuse->results[*number];
    pthread_mutex_lock(&reuse->lock);
    *number = take(reuse, *number);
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
