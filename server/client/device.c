/* The calls that come before a context, answered from what a server said of each GPU. */
#include <stdio.h>
#include <stdlib.h>

#include "server/client/back_end.h"
#include "server/client/find.h"
#include "server/client/parts.h"

/* Written once, before the back end is in use. */
static HwsDescription *gpus;
static int gpu_count;

static int describe(HwsDescription *gpu, int index, const HwsForwarding *job, const HwsLog *log)
{
    int ret = hws_find_description(gpu, index, job, log);

    if (ret < 0 || !gpu->result)
        return ret;
    if (gpu->result == HWS_CUDA_NO_DEVICE)
        return hws_fail(log, -ENODEV, "the server sees no GPU. Check CUDA_VISIBLE_DEVICES");
    return hws_fail(log, HWS_ERROR_NO_DRIVER,
                    "the NVIDIA driver does not start in the server (CUDA error %d). See 'hwslim "
                    "doctor'",
                    gpu->result);
}

int hws_remote_learn_devices(const HwsForwarding *job, const HwsLog *log)
{
    HwsDescription first;
    int ret = describe(&first, 0, job, log), count;

    if (ret < 0)
        return ret;
    count = HWS_MAX(HWS_MIN(first.gpu_count, HWS_MAX_SERVER_GPUS), 1);
    if (!(gpus = calloc(count, sizeof(*gpus))))
        return hws_fail(log, -ENOMEM, "out of host memory");
    gpus[0] = first;
    for (int index = 1; index < count; index++)
        if ((ret = describe(&gpus[index], index, job, log)) < 0)
            return ret;
    return gpu_count = count;
}

bool hws_forwarding_all_gpus(const char *device, bool (*test)(const char *uuid))
{
    bool by_index = *device >= '0' && *device <= '9', by_uuid = strchr(device, '-');

    for (int index = 0; index < gpu_count; index++) {
        const HwsGpu *gpu = &gpus[index].gpu;

        if ((by_index && strtol(device, NULL, 10) != index) ||
            (by_uuid && !hws_starts_with(gpu->uuid, device) && !hws_starts_with(gpu->card, device)))
            continue;
        if (!test(gpu->uuid))
            return false;
    }
    return true;
}

static int check(CUdevice device)
{
    return device >= 0 && device < gpu_count ? CUDA_SUCCESS : HWS_CUDA_INVALID_DEVICE;
}

static int init(unsigned flags)
{
    return hws_link_is_lost() ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
}

static int get_version(int *version)
{
    *version = gpus->driver_version;
    return CUDA_SUCCESS;
}

static int get_count(int *count)
{
    *count = gpu_count;
    return CUDA_SUCCESS;
}

static int get(CUdevice *device, int index)
{
    if (!check(index))
        *device = index;
    return check(index);
}

static int get_name(char *name, int size, CUdevice device)
{
    if (!check(device) && size > 0)
        snprintf(name, size, "%s", gpus[device].name);
    return check(device);
}

static int get_card_uuid(CUuuid *uuid, CUdevice device)
{
    if (!check(device))
        *uuid = gpus[device].card;
    return check(device);
}

static int get_slice_uuid(CUuuid *uuid, CUdevice device)
{
    if (!check(device))
        *uuid = gpus[device].slice;
    return check(device);
}

static int get_attribute(int *value, int attribute, CUdevice device)
{
    if (check(device))
        return check(device);
    if (attribute < 0 || attribute >= HWS_ATTRIBUTE_COUNT)
        return hws_remote_refuse("cuDeviceGetAttribute for so new an attribute");
    *value = gpus[device].attributes[attribute].value;
    return gpus[device].attributes[attribute].result;
}

static int get_capability(int *major, int *minor, CUdevice device)
{
    int result = get_attribute(major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);

    return result ? result
                  : get_attribute(minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
}

void hws_remote_add_devices(HwsDriver *table)
{
    table->cuInit = init;
    table->cuDriverGetVersion = get_version;
    table->cuDeviceGetCount = get_count;
    table->cuDeviceGet = get;
    table->cuDeviceGetName = get_name;
    table->cuDeviceGetUuid = get_card_uuid;
    table->cuDeviceGetUuid_v2 = get_slice_uuid;
    table->cuDeviceGetAttribute = get_attribute;
    table->cuDeviceComputeCapability = get_capability;
}
