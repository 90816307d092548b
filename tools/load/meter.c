/* Reading the GPU's memory, and holding what --free keeps back. */
#include <stdlib.h>

#include "core/instance/mps.h"
#include "tools/load/load.h"

static int64_t count_processes(const Meter *meter, const Settings *settings)
{
    int64_t count = hws_nvml_processes(&meter->gpu).count;

    if (count == HWS_UNKNOWN)
        return count;
    /* The daemons that the jobs are to join may each have an idle server. */
    for (int daemon = 0; daemon < HWS_MPS_MAX_DAEMONS && settings->options.value[HWS_OPT_MPS];
         daemon++)
        count -= count > 0 && hws_mps_state(daemon) == HWS_MPS_RUNNING && !hws_mps_use(daemon).jobs;
    return count + HWS_MAX(hws_nvml_graphics_processes(&meter->gpu), 0);
}

int meter_open(Meter *meter, const Settings *settings)
{
    const char *name = *settings->options.device ? settings->options.device : "0";
    int ret;

    if ((ret = hws_driver_init(&hws_stderr)) < 0 ||
        (ret = hws_gpu_find(&meter->gpu, name, &hws_stderr)) < 0)
        return ret;
    hws_nvml_driver_version(meter->driver);
    meter->has_nvml = hws_nvml_memory(&meter->gpu).free != HWS_UNKNOWN;
    meter->other_processes = count_processes(meter, settings);
    if (!meter->other_processes || settings->force || !(settings->max || settings->free))
        return 0;
    return hws_fail(&hws_stderr, -EBUSY,
                    "%s GPU %d, and %s could starve them. Stop them, or give --force",
                    meter->other_processes == HWS_UNKNOWN
                        ? "without NVML there is no telling whether other programs use"
                        : "other programs are using",
                    meter->gpu.device, settings->max ? "--max" : "--free");
}

static HwsMemory read_memory(const Meter *meter)
{
    size_t free, total;

    if (meter->has_nvml)
        return hws_nvml_memory(&meter->gpu);
    if (hws_driver.cuMemGetInfo(&free, &total))
        return (HwsMemory){ HWS_UNKNOWN, HWS_UNKNOWN };
    return (HwsMemory){ (int64_t)free, (int64_t)total };
}

/* The allocation goes with the context. */
static int hold_memory(int64_t leave)
{
    CUdeviceptr held;
    size_t free, total;
    int ret = HWS_CU(&hws_stderr, cuMemGetInfo, &free, &total);

    if (ret < 0)
        return ret;
    if ((int64_t)free < leave)
        return hws_fail(&hws_stderr, -ENOMEM, "--free asks for %d MiB, and only %d MiB is free",
                        hws_mib(leave), hws_mib((int64_t)free));
    free = (free - (size_t)leave) / HWS_GRANULE * HWS_GRANULE;
    return free ? HWS_CU(&hws_stderr, cuMemAlloc, &held, free) : 0;
}

int meter_start(Meter *meter, const Settings *settings)
{
    int ret = 0;

    /* It stays current on this thread. */
    if (settings->free || !meter->has_nvml)
        ret = HWS_CU(&hws_stderr, cuCtxCreate, &meter->context, CU_CTX_SCHED_BLOCKING_SYNC,
                     meter->gpu.device);
    if (ret < 0 || (settings->free && (ret = hold_memory(settings->free)) < 0))
        return ret;
    meter->baseline = read_memory(meter);
    if (meter->baseline.free == HWS_UNKNOWN)
        return hws_fail(&hws_stderr, -EIO, "cannot read the memory of GPU %d", meter->gpu.device);
    return 0;
}

int64_t meter_used(const Meter *meter)
{
    int64_t free = read_memory(meter).free;
    return free == HWS_UNKNOWN ? free : meter->baseline.free - free;
}

void meter_close(Meter *meter)
{
    if (meter->context)
        HWS_CU(&hws_stderr, cuCtxDestroy, meter->context);
    meter->context = NULL;
}
