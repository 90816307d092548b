/* Naming and describing GPUs. All of it needs hws_driver_init(). */
#ifndef CORE_DRIVER_GPU_H
#define CORE_DRIVER_GPU_H

#include "core/driver/driver.h"

typedef struct HwsGpu {
    CUdevice device; /* also its index, as CUDA numbers them */
    char uuid[41];   /* "GPU-...", or "MIG-..." for a slice: the name that CUDA and NVML agree on */
    char card[41];   /* "GPU-...": the same, or for a MIG slice the UUID of the whole card */
    char name[96];
    bool integrated; /* it has no memory of its own, and uses the host's */
    int capability;  /* 10 * major + minor */
    int64_t threads; /* how many can be resident: a context reserves a stack for each */
} HwsGpu;

/* These return 0 or -errno; -ENODEV if there is no such GPU. */
int hws_gpu_get(HwsGpu *gpu, int index, const HwsLog *log);

/* name is an index or a UUID prefix, as HwsOptions.device holds them. */
int hws_gpu_find(HwsGpu *gpu, const char *name, const HwsLog *log);

static inline bool hws_gpu_is_slice(const HwsGpu *gpu)
{
    return hws_starts_with(gpu->uuid, "MIG-");
}

/* The number of GPUs, or -errno. */
int hws_gpu_count(const HwsLog *log);

#endif
