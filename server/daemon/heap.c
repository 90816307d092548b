#include <stdlib.h>

#include "server/daemon/heap.h"
#include "server/wire.h"

#define ALIGNMENT 512
#define MIN_GUARD 4096
#define SLAB_SIZE ((size_t)16 << 20)

/* With less free, a slab's unused part could be what a decoder is counting on to grow. */
#define AMPLE_ROOM ((size_t)256 << 20)

struct HwsSlab {
    CUdeviceptr address;
    size_t size;
    bool single; /* made for one large block: a small one must not keep it alive */
    HwsBlock *blocks;
    int64_t emptied;
    HwsSlab *next;
};

typedef struct Gap {
    HwsSlab *slab;
    HwsBlock **link;
    CUdeviceptr address;
    size_t size;
} Gap;

static bool is_large(size_t size)
{
    return size > SLAB_SIZE / 2;
}

/* Replaces best with the slab's smallest gap that holds size, if that is smaller. */
static void search_slab(Gap *best, HwsSlab *slab, size_t size)
{
    CUdeviceptr start = slab->address;

    if (slab->single && (slab->blocks || hws_align(size, HWS_GRANULE) != slab->size))
        return;
    for (HwsBlock **link = &slab->blocks;; link = &(*link)->next) {
        size_t room = (*link ? (*link)->address : slab->address + slab->size) - start;

        if (room >= size && (!best->slab || room <= best->size))
            *best = (Gap){ slab, link, start, room };
        if (!*link)
            return;
        start = (*link)->address + (*link)->size;
    }
}

static bool has_ample_room(void)
{
    size_t free, total;
    return !hws_driver.cuMemGetInfo(&free, &total) && free >= AMPLE_ROOM;
}

/* A slab is a whole number of such blocks, since more of the same size usually follow. */
static int add_slab(HwsHeap *heap, Gap *gap, size_t size)
{
    const size_t least = hws_align(size, HWS_GRANULE);
    HwsSlab *slab = calloc(1, sizeof(*slab));
    int result;

    if (!slab)
        return HWS_CUDA_OUT_OF_MEMORY;
    slab->single = is_large(size);
    slab->size = least;
    if (!slab->single && has_ample_room())
        slab->size = hws_align(SLAB_SIZE / size * size, HWS_GRANULE);
    result = hws_driver.cuMemAlloc(&slab->address, slab->size);
    if (result == HWS_CUDA_OUT_OF_MEMORY && slab->size > least)
        result = hws_driver.cuMemAlloc(&slab->address, slab->size = least);
    if (result) {
        free(slab);
        return result;
    }
    slab->next = heap->slabs;
    heap->slabs = slab;
    heap->bytes += (int64_t)slab->size;
    *gap = (Gap){ slab, &slab->blocks, slab->address, slab->size };
    return CUDA_SUCCESS;
}

int hws_heap_allocate(HwsHeap *heap, HwsBlock *block, size_t size)
{
    size_t guarded = hws_align(size + HWS_MAX(size / 128, MIN_GUARD), ALIGNMENT);
    int result = CUDA_SUCCESS;
    Gap gap = { NULL };

    /* The driver would give a large block no more than its last granule, and neither do we. */
    size = is_large(size) ? HWS_MIN(guarded, hws_align(size, HWS_GRANULE)) : guarded;
    pthread_mutex_lock(&heap->lock);
    for (HwsSlab *slab = heap->slabs; slab; slab = slab->next)
        search_slab(&gap, slab, size);
    if (gap.slab || !(result = add_slab(heap, &gap, size))) {
        *block = (HwsBlock){ gap.address, size, gap.slab, *gap.link };
        *gap.link = block;
    }
    pthread_mutex_unlock(&heap->lock);
    return result;
}

void hws_heap_free(HwsHeap *heap, HwsBlock *block)
{
    HwsBlock **link = &block->slab->blocks;

    pthread_mutex_lock(&heap->lock);
    while (*link != block)
        link = &(*link)->next;
    *link = block->next;
    block->slab->emptied = hws_now();
    pthread_mutex_unlock(&heap->lock);
}

static HwsSlab *take_empty(HwsHeap *heap, int64_t emptied_by)
{
    HwsSlab **link = &heap->slabs, *slab;

    pthread_mutex_lock(&heap->lock);
    while ((slab = *link) && (slab->blocks || slab->emptied > emptied_by))
        link = &slab->next;
    if (slab)
        *link = slab->next;
    pthread_mutex_unlock(&heap->lock);
    return slab;
}

int hws_heap_trim(HwsHeap *heap, int64_t age, int limit)
{
    HwsSlab *slab;
    int count = 0;

    for (; count < limit && (slab = take_empty(heap, hws_now() - age)); count++) {
        HWS_CU(&hws_stderr, cuMemFree, slab->address);
        heap->bytes -= (int64_t)slab->size;
        free(slab);
    }
    return count;
}
