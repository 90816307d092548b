/* Serving allocations and copies. */
#include <stdlib.h>

#include "server/daemon/serve.h"

#define MIN_LOCKED ((size_t)256 << 10)

typedef struct Allocation {
    HwsObject object;
    HwsBlock block;
} Allocation;

static void destroy_allocation(HwsJob *job, HwsObject *object)
{
    hws_job_drain(job);
    hws_heap_free(&job->shared->heap, &((Allocation *)object)->block);
    free(object);
}

static const HwsObjectType allocation_type = { "allocation", destroy_allocation };

static int get_info(HwsServing *call)
{
    size_t *reply = call->reply;
    return hws_driver.cuMemGetInfo(&reply[0], &reply[1]);
}

static int allocate(HwsServing *call)
{
    uint64_t size = *(uint64_t *)call->arguments;
    HwsJob *job = call->job;
    Allocation *allocation;
    HwsBlock *block;
    int result;

    if (!size)
        return HWS_CUDA_INVALID_VALUE;
    if (size > HWS_MAX_ALLOCATION || !(allocation = calloc(1, sizeof(*allocation))))
        return HWS_CUDA_OUT_OF_MEMORY;
    block = &allocation->block;
    result = hws_heap_allocate(&job->shared->heap, block, size);
    if (result == HWS_CUDA_OUT_OF_MEMORY && hws_job_await_room(job))
        result = hws_heap_allocate(&job->shared->heap, block, size);
    if (result) {
        free(allocation);
        return result;
    }
    /*
     * It may hold another job's pictures. Whatever this job does with it comes later in the stream.
     */
    if ((result = hws_driver.cuMemsetD8Async(block->address, 0, block->size, job->stream))) {
        destroy_allocation(job, &allocation->object);
        return result;
    }
    allocation->object = (HwsObject){ &allocation_type, NULL, block->address, block->size };
    *(uint64_t *)call->reply = block->address;
    return hws_object_add(job, &allocation->object) ? 0 : HWS_ENDED;
}

static int release(HwsServing *call)
{
    uint64_t address = *(uint64_t *)call->arguments;
    HwsObject *object = hws_object_hold_range(call->job, address, 1);

    if (object && object->type == &allocation_type && object->address == address) {
        hws_object_remove(call->job, object);
        return 0;
    }
    hws_object_release(call->job, object);
    return hws_job_end(call->job, "it freed what is not an allocation");
}

static int fill(HwsServing *call)
{
    const HwsFill *fill = call->arguments;
    HwsObject *object = hws_object_hold_range(call->job, fill->address, fill->size);
    int result;

    if (!object)
        return HWS_ENDED;
    result = hws_driver.cuMemsetD8Async(fill->address, (uint8_t)fill->value, fill->size,
                                        call->job->stream);
    hws_object_release(call->job, object);
    return result;
}

HwsObject *hws_hold_rectangle(HwsJob *job, const HwsRectangle *r)
{
    uint64_t size;

    if (r->width && r->height && r->width <= r->pitch &&
        !__builtin_mul_overflow(r->height - 1, r->pitch, &size) &&
        !__builtin_add_overflow(size, r->width, &size))
        return hws_object_hold_range(job, r->address, size);
    hws_job_end(job, "it named a rectangle that is empty, too large, or wider than its pitch");
    return NULL;
}

/* A two-dimensional copy has a limit on its pitch, and a flat one has none. */
static int queue_copy(const HwsCopy *copy, CUstream stream)
{
    const CUDA_MEMCPY2D parameters = {
        .srcMemoryType = CU_MEMORYTYPE_DEVICE,
        .srcDevice = copy->from.address,
        .srcPitch = copy->from.pitch,
        .dstMemoryType = CU_MEMORYTYPE_DEVICE,
        .dstDevice = copy->to,
        .dstPitch = copy->to_pitch,
        .WidthInBytes = copy->from.width,
        .Height = copy->from.height,
    };

    if (copy->from.height == 1)
        return hws_driver.cuMemcpyAsync(copy->to, copy->from.address, copy->from.width, stream);
    return hws_driver.cuMemcpy2DAsync(&parameters, stream);
}

static int copy(HwsServing *call)
{
    const HwsCopy *copy = call->arguments;
    const HwsRectangle target = { copy->to, copy->to_pitch, copy->from.width, copy->from.height };
    HwsObject *from = hws_hold_rectangle(call->job, &copy->from);
    HwsObject *to = hws_hold_rectangle(call->job, &target);
    int result = from && to ? queue_copy(copy, call->job->stream) : HWS_ENDED;

    hws_object_release(call->job, from);
    hws_object_release(call->job, to);
    return result;
}

/*
 * Page-locks as much of bulk as the job's copies need. A copy from ordinary memory works too, but
 * holds up the context's other threads. Returns false if the memory is left partly locked.
 */
static bool lock_pages(HwsServing *call, size_t size)
{
    size = hws_align(size, MIN_LOCKED);
    if (size <= *call->locked || !hws_driver.cuMemHostRegister)
        return true;
    if (*call->locked && HWS_CU(&hws_stderr, cuMemHostUnregister, call->bulk) < 0)
        return false;
    *call->locked = hws_driver.cuMemHostRegister(call->bulk, size, 0) ? 0 : size;
    return true;
}

static int transfer(HwsServing *call, bool upload)
{
    const HwsRectangle *band = call->arguments;
    const CUDA_MEMCPY2D parameters = {
        .srcMemoryType = upload ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE,
        .srcHost = upload ? call->bulk : NULL,
        .srcDevice = upload ? 0 : band->address,
        .srcPitch = upload ? band->width : band->pitch,
        .dstMemoryType = upload ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST,
        .dstHost = upload ? NULL : call->bulk,
        .dstDevice = upload ? band->address : 0,
        .dstPitch = upload ? band->pitch : band->width,
        .WidthInBytes = band->width,
        .Height = band->height,
    };
    HwsJob *job = call->job;
    HwsObject *object = hws_hold_rectangle(job, band);
    int result;

    if (!object)
        return HWS_ENDED;
    if (band->width * band->height > HWS_MAX_BAND)
        result = hws_job_end(job, "it sent a copy of more than one band");
    else if (!lock_pages(call, band->width * band->height))
        result = CUDA_ERROR_UNKNOWN;
    else if (!(result = hws_driver.cuMemcpy2DAsync(&parameters, job->stream)))
        result = hws_driver.cuStreamSynchronize(job->stream);
    hws_object_release(job, object);
    return result;
}

static int upload(HwsServing *call)
{
    return transfer(call, true);
}

static int download(HwsServing *call)
{
    return transfer(call, false);
}

const HwsHandler hws_memory_handlers[HWS_OP_COUNT] = {
    [HWS_OP_MEMORY_INFO] = { "cuMemGetInfo", get_info, 0, 2 * sizeof(uint64_t) },
    [HWS_OP_ALLOCATE] = { "cuMemAlloc", allocate, sizeof(uint64_t), sizeof(uint64_t) },
    [HWS_OP_FREE] = { "cuMemFree", release, sizeof(uint64_t) },
    [HWS_OP_FILL] = { "cuMemsetD8Async", fill, sizeof(HwsFill), 0, HWS_DEFERRABLE },
    [HWS_OP_COPY] = { "a copy on the GPU", copy, sizeof(HwsCopy), 0, HWS_DEFERRABLE },
    [HWS_OP_UPLOAD] = { "an upload", upload, sizeof(HwsRectangle), 0, HWS_VITAL },
    [HWS_OP_DOWNLOAD] = { "a download", download, sizeof(HwsRectangle), 0, HWS_VITAL },
};
