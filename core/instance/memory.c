#include <stdlib.h>

#include "core/driver/cost.h"
#include "core/instance/failure.h"
#include "core/instance/memory.h"

/* The pitch that the driver is expected to choose; the one it does choose is what gets counted. */
#define PITCH_ALIGNMENT 512

typedef struct Allocation {
    HwsInstance *owner;
    int64_t cost;
} Allocation;

bool hws_memory_reserve(HwsInstance *instance, HwsKind kind, int64_t bytes, const char *what)
{
    bool fits;

    pthread_mutex_lock(&instance->lock);
    if ((fits = bytes <= hws_account_room(&instance->account)))
        instance->account.reserved += bytes;
    pthread_mutex_unlock(&instance->lock);
    if (!fits)
        hws_failure_capped(instance, kind, bytes, what);
    return fits;
}

void hws_memory_settle(HwsInstance *instance, HwsKind kind, int64_t reserved, int64_t bytes)
{
    hws_instance_lock(instance);
    instance->account.reserved -= reserved;
    hws_account_add(&instance->account, kind, bytes);
    hws_instance_publish_and_unlock(instance);
}

void hws_memory_promise(HwsInstance *instance, HwsSeat *seat, int64_t bytes)
{
    if (!bytes)
        return;
    hws_instance_lock(instance);
    seat->promised += bytes;
    hws_instance_publish_and_unlock(instance);
}

void hws_memory_mark_estimated(HwsInstance *instance, HwsKind kind)
{
    pthread_mutex_lock(&instance->lock);
    instance->account.usage.estimated |= 1U << kind;
    pthread_mutex_unlock(&instance->lock);
}

int64_t hws_memory_cost(size_t size)
{
    int64_t bytes = (int64_t)HWS_MIN(size, (size_t)1 << 50);

    /* A server packs its jobs' allocations, so none of them pays for the rest of a granule. */
    return hws_back_end()->join_context ? bytes : hws_cost_allocation(bytes);
}

static void refund(Allocation *allocation)
{
    if (!allocation)
        return;
    hws_memory_settle(allocation->owner, HWS_KIND_FRAMES, 0, -allocation->cost);
    hws_instance_unref(allocation->owner);
    free(allocation);
}

static bool begin(HwsInstance *instance, int64_t cost)
{
    if (hws_memory_reserve(instance, HWS_KIND_FRAMES, cost, "a frame or buffer"))
        return true;
    hws_instance_stop(instance);
    return false;
}

/* Ends a reservation, given the driver's result. Returns the result for the caller. */
static int end(HwsInstance *instance, int64_t reserved, int result, const CUdeviceptr *address,
               int64_t cost)
{
    Allocation *allocation = result ? NULL : malloc(sizeof(*allocation));
    void *stale = NULL;

    if (allocation)
        *allocation = (Allocation){ instance, cost };
    if (!result && !(allocation && hws_registry_add(&instance->setup.process->allocations, *address,
                                                    allocation, &stale))) {
        free(allocation);
        instance->setup.driver->cuMemFree(*address);
        result = CUDA_ERROR_UNKNOWN;
    }
    if (!result)
        hws_instance_ref(instance);
    /* The address was in use when its context was destroyed. */
    refund(stale);
    hws_memory_settle(instance, HWS_KIND_FRAMES, reserved, result ? 0 : cost);
    if (result == HWS_CUDA_OUT_OF_MEMORY)
        hws_failure_out_of_memory(instance, HWS_KIND_FRAMES, reserved, "a frame or buffer");
    return result;
}

int hws_memory_allocate(HwsInstance *instance, CUdeviceptr *address, size_t size)
{
    int64_t cost = hws_memory_cost(size);

    if (!begin(instance, cost))
        return HWS_CUDA_OUT_OF_MEMORY;
    return end(instance, cost, instance->setup.driver->cuMemAlloc(address, size), address, cost);
}

int hws_memory_allocate_pitched(HwsInstance *instance, CUdeviceptr *address, size_t *pitch,
                                size_t width, size_t height, unsigned element_size)
{
    int64_t expected =
        hws_memory_cost((width + PITCH_ALIGNMENT - 1) / PITCH_ALIGNMENT * PITCH_ALIGNMENT * height);
    int result;

    if (!begin(instance, expected))
        return HWS_CUDA_OUT_OF_MEMORY;
    result = instance->setup.driver->cuMemAllocPitch(address, pitch, width, height, element_size);
    return end(instance, expected, result, address, result ? 0 : hws_memory_cost(*pitch * height));
}

int hws_memory_free(HwsInstance *instance, CUdeviceptr address)
{
    /* First, since another thread may be given the same address as soon as it is free. */
    Allocation *allocation = hws_registry_remove(&instance->setup.process->allocations, address);
    int result = instance->setup.driver->cuMemFree(address);

    refund(allocation);
    return result;
}
