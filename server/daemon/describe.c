#include "server/daemon/state.h"
#include "server/operations.h"

static int ask_driver(HwsDescription *d, int index)
{
    int result;

    if ((result = hws_driver.cuDriverGetVersion(&d->driver_version)) ||
        (result = hws_driver.cuDeviceGetCount(&d->gpu_count)))
        return result;
    if (hws_gpu_get(&d->gpu, index, &hws_stderr) < 0)
        return HWS_CUDA_INVALID_DEVICE;
    if ((result = hws_driver.cuDeviceGetName(d->name, sizeof(d->name), d->gpu.device)) ||
        (result = hws_driver.cuDeviceGetUuid(&d->card, d->gpu.device)))
        return result;
    d->slice = d->card;
    if (hws_driver.cuDeviceGetUuid_v2 &&
        (result = hws_driver.cuDeviceGetUuid_v2(&d->slice, d->gpu.device)))
        return result;
    for (int id = 0; id < HWS_ATTRIBUTE_COUNT; id++) {
        result = hws_driver.cuDeviceGetAttribute(&d->attributes[id].value, id, d->gpu.device);
        /* A driver calls an attribute that it does not know invalid. Nothing else may be kept. */
        if (result && result != HWS_CUDA_INVALID_VALUE && result != HWS_NOT_FORWARDED)
            return result;
        d->attributes[id].result = result;
    }
    return CUDA_SUCCESS;
}

/* Every job asks, and some attributes take the driver milliseconds. */
void hws_describe_gpu(HwsDescription *description, int start_result, int index)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static HwsDescription known[HWS_MAX_SERVER_GPUS];

    memset(description, 0, sizeof(*description));
    if (start_result || index < 0 || index >= HWS_COUNT(known)) {
        description->result = start_result ? start_result : HWS_CUDA_INVALID_DEVICE;
        return;
    }
    pthread_mutex_lock(&lock);
    if (!known[index].gpu_count || known[index].result)
        known[index].result = ask_driver(&known[index], index);
    *description = known[index];
    pthread_mutex_unlock(&lock);
}
