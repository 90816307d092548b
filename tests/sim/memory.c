/* libcuda: allocations, arrays and copies. */
#include <search.h>
#include <sys/mman.h>

#include "tests/sim/sim.h"

/* Added to make a GPU address, so that reading one from the host crashes as it should. */
#define DEVICE_TAG (UINT64_C(1) << 54)

struct Memory {
    Object object;
    uint8_t *data;
    size_t size;
    bool registered; /* the program's own pages */
};

typedef struct Array {
    Object object;
    CUDA_ARRAY3D_DESCRIPTOR format;
    CUdeviceptr address;
    size_t pitch;
} Array;

static void *ranges;

static int compare_ranges(const void *left, const void *right)
{
    const Memory *a = left, *b = right;

    if ((uintptr_t)a->data + a->size <= (uintptr_t)b->data)
        return -1;
    return (uintptr_t)a->data >= (uintptr_t)b->data + b->size;
}

static uint8_t *to_pointer(CUdeviceptr address)
{
    return (uint8_t *)(uintptr_t)address;
}

static Memory *find_range(Kind kind, const void *start, size_t size)
{
    Memory key = { .data = (uint8_t *)start, .size = 1 };
    Memory **found = tfind(&key, &ranges, compare_ranges);

    if (!found || (*found)->object.kind != kind ||
        size > (*found)->size - (size_t)(key.data - (*found)->data))
        return NULL;
    return *found;
}

uint8_t *sim_memory_at(CUdeviceptr address, size_t size)
{
    uint8_t *data = to_pointer(address - DEVICE_TAG);
    return find_range(MEMORY, data, size) ? data : NULL;
}

const Context *sim_memory_context(CUdeviceptr address)
{
    const Memory *memory = find_range(MEMORY, to_pointer(address - DEVICE_TAG), 1);
    return memory ? memory->object.context : NULL;
}

static void finish_memory(Object *object)
{
    Memory *memory = (Memory *)object;

    tdelete(memory, &ranges, compare_ranges);
    if (!memory->registered)
        munmap(memory->data, memory->size);
}

static Memory *allocate(Kind kind, void *parent, size_t size)
{
    Memory *memory = sim_new(kind, sizeof(*memory), parent);
    int64_t granule = size > HWS_MIB ? 2 * HWS_MIB : 64 * HWS_KIB;

    if ((kind == MEMORY && sim_charge(memory, ALIGN((int64_t)size, granule))) ||
        (memory->data = mmap(NULL, size, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) == MAP_FAILED) {
        sim_delete(memory);
        return NULL;
    }
    memory->size = size;
    memory->object.finish = finish_memory;
    tsearch(memory, &ranges, compare_ranges);
    return memory;
}

Memory *sim_memory_new(void *parent, size_t size, CUdeviceptr *address)
{
    Memory *memory = allocate(MEMORY, parent, size);

    if (memory)
        *address = (uintptr_t)memory->data + DEVICE_TAG;
    return memory;
}

static int release(Kind kind, const void *data)
{
    Memory *memory = find_range(kind, data, 1);

    if (!memory || memory->data != data || memory->object.parent->kind != CONTEXT)
        return VIOLATION(INVALID_VALUE, "not allocated, or freed twice");
    sim_context_finish(memory->object.context);
    sim_delete(memory);
    return 0;
}

EXPORT int cuMemGetInfo_v2(size_t *free, size_t *total)
{
    ENTER();
    NEED_CONTEXT(context);
    *total = sim_gpu_memory(context->gpu);
    *free = *total - sim_ledger_used(context->gpu);
    return 0;
}

EXPORT int cuMemAlloc_v2(CUdeviceptr *address, size_t size)
{
    ENTER_OR(OUT_OF_MEMORY);
    NEED_CONTEXT(context);
    if (!size)
        return VIOLATION(INVALID_VALUE, "no size");
    return sim_memory_new(context, size, address) ? 0 : OUT_OF_MEMORY;
}

EXPORT int cuMemAllocPitch_v2(CUdeviceptr *address, size_t *pitch, size_t width, size_t height,
                              unsigned element)
{
    ENTER_OR(OUT_OF_MEMORY);
    NEED_CONTEXT(context);
    *pitch = ALIGN(width, PITCH_ALIGNMENT);
    return sim_memory_new(context, *pitch * height, address) ? 0 : OUT_OF_MEMORY;
}

EXPORT int cuMemFree_v2(CUdeviceptr address)
{
    int result;
    ENTER_RELEASING(UNKNOWN);
    result = address ? release(MEMORY, to_pointer(address - DEVICE_TAG)) : 0;
    return result ? result : injected;
}

EXPORT int cuMemHostAlloc(void **data, size_t size, unsigned flags)
{
    Memory *memory;
    ENTER_OR(OUT_OF_MEMORY);
    NEED_CONTEXT(context);
    if (!(memory = allocate(PINNED, context, size)))
        return OUT_OF_MEMORY;
    *data = memory->data;
    return 0;
}

EXPORT int cuMemFreeHost(void *data)
{
    int result;
    ENTER_RELEASING(UNKNOWN);
    result = release(PINNED, data);
    return result ? result : injected;
}

EXPORT int cuMemHostRegister_v2(void *data, size_t size, unsigned flags)
{
    Memory key = { .data = data, .size = size }, *memory;
    ENTER_OR(OUT_OF_MEMORY);
    NEED_CONTEXT(context);

    if (!size || tfind(&key, &ranges, compare_ranges))
        return VIOLATION(INVALID_VALUE, "no size, or pages that are locked already");
    memory = sim_new(PINNED, sizeof(*memory), context);
    memory->object.finish = finish_memory;
    memory->data = data;
    memory->size = size;
    memory->registered = true;
    tsearch(memory, &ranges, compare_ranges);
    return 0;
}

EXPORT int cuMemHostUnregister(void *data)
{
    int result;
    ENTER_RELEASING(UNKNOWN);
    result = release(PINNED, data);
    return result ? result : injected;
}

EXPORT int cuPointerGetAttributes(unsigned count, int *attributes, void **values,
                                  CUdeviceptr address)
{
    enum { MEMORY_TYPE = 2 };
    ENTER_OR(INVALID_VALUE);

    if (count != 1 || attributes[0] != MEMORY_TYPE)
        return NOT_SUPPORTED;
    if (find_range(MEMORY, to_pointer(address - DEVICE_TAG), 1))
        *(unsigned *)values[0] = CU_MEMORYTYPE_DEVICE;
    else
        *(unsigned *)values[0] =
            find_range(PINNED, to_pointer(address), 1) ? CU_MEMORYTYPE_HOST : 0;
    return 0;
}

EXPORT int cuArray3DCreate_v2(CUarray *handle, const CUDA_ARRAY3D_DESCRIPTOR *format)
{
    static const size_t sizes[] = { [1] = 1, 2, 4, [8] = 1, 2, 4, [0x10] = 2, [0x20] = 4 };
    Array *array;
    ENTER_OR(OUT_OF_MEMORY);
    NEED_CONTEXT(context);

    if (format->Format > 0x20 || !sizes[format->Format] || format->NumChannels == 3)
        return INVALID_VALUE;
    array = sim_new(ARRAY, sizeof(*array), context);
    array->format = *format;
    array->pitch = format->Width * format->NumChannels * sizes[format->Format];
    if (!sim_memory_new(array, array->pitch * HWS_MAX(format->Height, 1), &array->address)) {
        sim_delete(array);
        return OUT_OF_MEMORY;
    }
    *handle = (CUarray)array;
    return 0;
}

EXPORT int cuArray3DGetDescriptor_v2(CUDA_ARRAY3D_DESCRIPTOR *format, CUarray handle)
{
    ENTER();
    NEED_CONTEXT(context);
    NEED(Array, array, ARRAY, handle);
    *format = array->format;
    return 0;
}

EXPORT int cuArrayDestroy(CUarray handle)
{
    ENTER_RELEASING(UNKNOWN);
    NEED(Array, array, ARRAY, handle);
    sim_context_finish(array->object.context);
    sim_delete(array);
    return injected;
}

typedef struct Side {
    uint8_t *data;
    size_t pitch;
    bool pageable;
} Side;

typedef struct Copy {
    Side from, to;
    size_t width, height;
    uint8_t *staging;
} Copy;

static void run_copy(void *data)
{
    const Copy *copy = data;

    for (size_t y = 0; y < copy->height; y++)
        memmove(copy->to.data + y * copy->to.pitch, copy->from.data + y * copy->from.pitch,
                copy->width);
    free(copy->staging);
}

/* Completes a side whose pitch is set. False if the rectangle is not within it. */
static bool resolve(Side *side, const Copy *copy, CUmemorytype type, const void *host,
                    CUdeviceptr address, CUarray handle, size_t x, size_t y)
{
    const Array *array = type == CU_MEMORYTYPE_ARRAY ? sim_get(ARRAY, handle) : NULL;
    size_t extent;

    if (array) {
        side->pitch = array->pitch;
        address = array->address;
    }
    if (side->pitch < x + copy->width)
        return false;
    extent = (copy->height - 1) * side->pitch + copy->width;
    if (type == CU_MEMORYTYPE_HOST) {
        side->data = (uint8_t *)host + y * side->pitch + x;
        side->pageable = !find_range(PINNED, side->data, 1);
        return host && (side->pageable || find_range(PINNED, side->data, extent));
    }
    side->data = sim_memory_at(address + y * side->pitch + x, extent);
    return side->data && (array || type == CU_MEMORYTYPE_DEVICE);
}

/* As in the driver: pageable memory is read at once, and a copy into it is waited for. */
static int queue_copy(const CUDA_MEMCPY2D *c, CUstream stream)
{
    Copy copy = { { .pitch = c->srcPitch }, { .pitch = c->dstPitch }, c->WidthInBytes, c->Height };
    int result;

    if (!copy.width || !copy.height)
        return 0;
    if (!resolve(&copy.from, &copy, c->srcMemoryType, c->srcHost, c->srcDevice, c->srcArray,
                 c->srcXInBytes, c->srcY) ||
        !resolve(&copy.to, &copy, c->dstMemoryType, c->dstHost, c->dstDevice, c->dstArray,
                 c->dstXInBytes, c->dstY))
        return VIOLATION(INVALID_VALUE, "a bad pitch, or out of bounds");
    if (copy.from.pageable || copy.to.pageable)
        sim_log("pageable: %s", copy.to.pageable ? "download" : "upload");
    if (copy.from.pageable) {
        Copy early = {
            copy.from, { malloc(copy.width * copy.height), copy.width }, copy.width, copy.height
        };
        run_copy(&early);
        copy.from = early.to;
        copy.staging = early.to.data;
    }
    if ((result = sim_enqueue(stream, run_copy, &copy, sizeof(copy))))
        free(copy.staging);
    return !result && copy.to.pageable ? sim_stream_finish(stream) : result;
}

EXPORT int cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D *copy, CUstream stream)
{
    ENTER();
    NEED_CONTEXT(context);
    if (sim_setting("HWSIM_COPY_US", 0)) {
        sim_unlock();
        hws_sleep(sim_setting("HWSIM_COPY_US", 0));
        sim_lock();
    }
    return queue_copy(copy, stream);
}

static int queue_flat_copy(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    const CUDA_MEMCPY2D copy = {
        .srcMemoryType = from & DEVICE_TAG ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST,
        .dstMemoryType = to & DEVICE_TAG ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST,
        .srcDevice = from,
        .dstDevice = to,
        .srcHost = to_pointer(from),
        .dstHost = to_pointer(to),
        .srcPitch = size,
        .dstPitch = size,
        .WidthInBytes = size,
        .Height = 1,
    };
    return queue_copy(&copy, stream);
}

EXPORT int cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    ENTER();
    NEED_CONTEXT(context);
    return queue_flat_copy(to, from, size, stream);
}

EXPORT int cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size)
{
    int result;
    ENTER();
    NEED_CONTEXT(context);
    result = queue_flat_copy(to, (uintptr_t)from, size, NULL);
    return result ? result : sim_stream_finish(NULL);
}

typedef struct Fill {
    uint8_t *data;
    size_t size;
    int value;
} Fill;

static void run_fill(void *data)
{
    const Fill *fill = data;
    memset(fill->data, fill->value, fill->size);
}

EXPORT int cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t size, CUstream stream)
{
    Fill fill = { NULL, size, value };
    ENTER();
    NEED_CONTEXT(context);
    if (!(fill.data = sim_memory_at(address, size)))
        return VIOLATION(INVALID_VALUE, "out of bounds");
    return sim_enqueue(stream, run_fill, &fill, sizeof(fill));
}
