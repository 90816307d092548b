/* Surface reuse, against a decoder whose surfaces hold the serial of their picture. */
#include "core/nvdec/reuse.h"
#include "tests/test.h"

enum { NUMBERS = 12 };

static int surfaces[HWS_MAX_SURFACES], highest, submitted, refused = -1;

/* Each picture's slice says which pictures it expects to find. */
typedef struct Slice {
    int serial, references[16];
} Slice;

static int submit(void *opaque, CUVIDPICPARAMS *picture)
{
    const int *references = picture->CodecSpecific.hevc.RefPicIdx;
    Slice slice;

    memcpy(&slice, picture->pBitstreamData + picture->pSliceDataOffsets[0], sizeof(slice));
    EQUAL(slice.serial, ++submitted);
    if (slice.serial == refused)
        return CUDA_ERROR_UNKNOWN;
    surfaces[picture->CurrPicIdx] = slice.serial;
    highest = HWS_MAX(highest, picture->CurrPicIdx);
    for (int i = 0; i < 16; i++)
        EQUAL(references[i] < 0 ? 0 : surfaces[references[i]], slice.references[i]);
    return 0;
}

/* FFmpeg's side. */
static HwsReuse *reuse;
static int serials[NUMBERS], decoded;

static void start(void)
{
    const CUVIDDECODECREATEINFO info = { .CodecType = cudaVideoCodec_HEVC };

    highest = submitted = decoded = 0;
    CHECK(reuse = hws_reuse_new(&info, submit, NULL));
}

static int decode(int number, uint32_t references)
{
    static Slice slice; /* overwritten for each picture, as FFmpeg's buffer is */
    const unsigned offset = 0;
    CUVIDPICPARAMS picture = { .CurrPicIdx = number,
                               .nBitstreamDataLen = sizeof(slice),
                               .pBitstreamData = (const unsigned char *)&slice,
                               .nNumSlices = 1,
                               .pSliceDataOffsets = &offset };

    slice.serial = serials[number] = ++decoded;
    for (int i = 0; i < 16; i++) {
        picture.CodecSpecific.hevc.RefPicIdx[i] = references >> i & 1 ? i : -1;
        slice.references[i] = references >> i & 1 ? serials[i] : 0;
    }
    return hws_reuse_decode(reuse, &picture);
}

/* Returns its surface. */
static int map(int number)
{
    int surface = number;

    OK(hws_reuse_locate(reuse, &surface));
    EQUAL(surfaces[surface], serials[number]);
    hws_reuse_mapped(reuse, surface, (CUdeviceptr)number + 1);
    return surface;
}

static void unmap(int number)
{
    hws_reuse_unmapped(reuse, (CUdeviceptr)number + 1);
}

static void show(int number)
{
    map(number);
    unmap(number);
}

TEST(no_order_of_calls_loses_a_picture_or_takes_more_than_ffmpeg)
{
    uint32_t seed = 1;
    int saved = 0;

    for (int round = 0; round < 300; round++) {
        uint32_t references = 0, unread = 0, mapped = 0, lingering = 0;
        int places[NUMBERS], named = 0;

        start();
        for (int step = 0; step < 400; step++) {
            int number = (int)(test_random(&seed) % NUMBERS),
                action = (int)(test_random(&seed) % 8);
            int next = __builtin_ctz(~(references | unread | mapped | lingering));
            uint32_t bit = 1U << number;

            if (action == 0 && next < NUMBERS) {
                references &= ~bit;
                OK(decode(next, references));
                named = HWS_MAX(named, next);
                references |= (test_random(&seed) & 1) << next;
                unread |= 1U << next;
                lingering |= 1U << next;
            } else if (action == 1) {
                lingering &= ~bit; /* a thread lets go of it */
                if (test_random(&seed) % 8 == 0)
                    unread &= ~bit; /* dropped unseen, as in a seek */
            } else if (unread & bit) {
                places[number] = map(number);
                unread ^= bit;
                mapped |= bit;
            } else if (mapped & bit) {
                EQUAL(surfaces[places[number]], serials[number]);
                unmap(number);
                mapped ^= bit;
            }
        }
        CHECK(highest <= named);
        saved += named - highest;
        hws_reuse_free(reuse);
    }
    CHECK(saved > 0);
}

/* Leaves the third picture deferred: the first is no reference any more, but has not been read. */
static void decode_ahead(void)
{
    start();
    OK(decode(0, 0));
    OK(decode(1, 1 << 0));
    OK(decode(2, 1 << 1));
    EQUAL(submitted, 2);
}

TEST(a_picture_waits_for_the_surface_of_one_that_is_due)
{
    decode_ahead();
    show(0);
    EQUAL(map(2), 0);
    EQUAL(highest, 1);
    hws_reuse_free(reuse);
}

TEST(it_takes_a_new_surface_if_that_one_stays_unread)
{
    decode_ahead();
    EQUAL(map(2), 2);
    show(0);
    hws_reuse_free(reuse);
}

TEST(a_picture_that_fails_after_it_was_put_off_cannot_be_read)
{
    int number = 2;

    refused = 3;
    decode_ahead();
    show(0);
    OK(decode(0, 1 << 1));
    EQUAL(hws_reuse_locate(reuse, &number), CUDA_ERROR_UNKNOWN);
    OK(decode(2, 1 << 1));
    show(2);
    hws_reuse_free(reuse);
}

TEST(a_picture_whose_surface_was_reused_cannot_be_mapped_again)
{
    int number = 0;

    decode_ahead();
    show(0);
    EQUAL(map(2), 0);
    EQUAL(hws_reuse_locate(reuse, &number), HWS_CUDA_INVALID_VALUE);
    show(1);
    show(1);
    hws_reuse_free(reuse);
}

/* FFmpeg 9.0 with unsafe_output gives a number to a new picture while the last one is mapped. */
TEST(a_late_unmap_does_not_free_the_next_picture_with_that_number)
{
    start();
    OK(decode(0, 0));
    map(0);
    OK(decode(0, 0));
    unmap(0);
    OK(decode(1, 0));
    show(1);
    show(0);
    hws_reuse_free(reuse);
}

TEST(other_codecs_and_the_cuvid_decoders_are_left_alone)
{
    const CUVIDDECODECREATEINFO vp9 = { .CodecType = cudaVideoCodec_VP9 };
    const CUVIDDECODECREATEINFO cuvid = { .CodecType = cudaVideoCodec_H264,
                                          .ulCreationFlags = cudaVideoCreate_PreferCUVID };

    CHECK(!hws_reuse_new(&vp9, submit, NULL));
    CHECK(!hws_reuse_new(&cuvid, submit, NULL));
}
