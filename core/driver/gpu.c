#include <stdio.h>
#include <stdlib.h>

#include "core/driver/gpu.h"

int hws_gpu_count(const HwsLog *log)
{
    int count = 0, ret = HWS_CU(log, cuDeviceGetCount, &count);
    return ret < 0 ? ret : count;
}

#define ATTRIBUTE_INTEGRATED 18

static void format_uuid(char *text, const char *prefix, const CUuuid *uuid)
{
    text = stpcpy(text, prefix);
    for (int i = 0; i < 16; i++) {
        bool dash = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        text += snprintf(text, 4, "%s%02x", dash ? "-" : "", (unsigned char)uuid->bytes[i]);
    }
}

/* The first version of the call names the card, and the second the MIG slice if there is one. */
static int get_uuids(HwsGpu *gpu, const HwsLog *log)
{
    CUuuid card, slice;
    int ret = HWS_CU(log, cuDeviceGetUuid, &card, gpu->device);

    if (ret < 0)
        return ret;
    slice = card;
    if (hws_driver.cuDeviceGetUuid_v2 &&
        (ret = HWS_CU(log, cuDeviceGetUuid_v2, &slice, gpu->device)) < 0)
        return ret;
    format_uuid(gpu->card, "GPU", &card);
    format_uuid(gpu->uuid, memcmp(&card, &slice, sizeof(card)) ? "MIG" : "GPU", &slice);
    return 0;
}

int hws_gpu_get(HwsGpu *gpu, int index, const HwsLog *log)
{
    static const int attributes[] = { CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                                      CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                                      CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                                      HWS_ATTRIBUTE_THREADS_PER_MULTIPROCESSOR,
                                      ATTRIBUTE_INTEGRATED };
    int values[HWS_COUNT(attributes)], ret = hws_gpu_count(log);

    if (ret < 0)
        return ret;
    if (index < 0 || index >= ret)
        return hws_fail(log, -ENODEV, "there is no GPU %d: CUDA sees %d, numbered from 0", index,
                        ret);
    if ((ret = HWS_CU(log, cuDeviceGet, &gpu->device, index)) < 0 ||
        (ret = get_uuids(gpu, log)) < 0 ||
        (ret = HWS_CU(log, cuDeviceGetName, gpu->name, sizeof(gpu->name), gpu->device)) < 0)
        return ret;
    for (int i = 0; i < HWS_COUNT(attributes); i++)
        if ((ret = HWS_CU(log, cuDeviceGetAttribute, &values[i], attributes[i], gpu->device)) < 0)
            return ret;
    gpu->integrated = values[4];
    gpu->capability = 10 * values[0] + values[1];
    gpu->threads = (int64_t)values[2] * values[3];
    return 0;
}

int hws_gpu_find(HwsGpu *gpu, const char *name, const HwsLog *log)
{
    int count, matches = 0;

    if (!hws_starts_with(name, "GPU-") && !hws_starts_with(name, "MIG-"))
        return hws_gpu_get(gpu, (int)strtol(name, NULL, 10), log);
    if ((count = hws_gpu_count(log)) < 0)
        return count;
    for (int index = 0; index < count; index++) {
        HwsGpu candidate;
        int ret = hws_gpu_get(&candidate, index, log);
        if (ret < 0)
            return ret;
        if (hws_starts_with(candidate.uuid, name) || hws_starts_with(candidate.card, name)) {
            *gpu = candidate;
            matches++;
        }
    }
    if (matches != 1)
        return hws_fail(log, -ENODEV, "%s GPU that CUDA sees has the UUID %s. See 'hwslim doctor'",
                        matches ? "more than one" : "no", name);
    return 0;
}
