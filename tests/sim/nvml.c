/*
 * libnvidia-ml. It sees every GPU, whatever CUDA_VISIBLE_DEVICES says. With HWSIM_MIG=1 each card
 * is one MIG slice, and as in a container only the slice's figures may be read.
 */
#include <stdio.h>

#include "tests/sim/sim.h"

enum { NVML_NO_PERMISSION = 4, NVML_NOT_FOUND = 6, MAX_LISTED = 1024 };

typedef struct Process {
    unsigned pid;
    unsigned long long memory;
    unsigned gpu_instance, compute_instance;
} Process;

/* A handle points to the GPU's number. */
static const int cards[MAX_GPUS] = { 0, 1, 2, 3, 4, 5, 6, 7 };
static const int slices[MAX_GPUS] = { 0, 1, 2, 3, 4, 5, 6, 7 };

/* What a slice's UUID has in place of its card's last byte. */
#define SLICE_BYTE 0x01

static bool has_slices(void)
{
    return sim_setting("HWSIM_MIG", 0);
}

static void format_uuid(char *text, size_t size, const int *device)
{
    bool slice = device == &slices[*device];
    unsigned char uuid[16];

    sim_gpu_uuid(*device, uuid);
    snprintf(text, size, "%s-%02x112233-4455-6677-8899-aabbccddee%02x", slice ? "MIG" : "GPU",
             uuid[0], slice ? SLICE_BYTE : uuid[15]);
}

int cuDeviceGetUuid(CUuuid *uuid, CUdevice device);

EXPORT int cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    int result = cuDeviceGetUuid(uuid, device);

    if (!result && has_slices())
        uuid->bytes[15] = SLICE_BYTE;
    return result;
}

EXPORT int nvmlInit_v2(void)
{
    ENTER();
    return 0;
}

EXPORT int nvmlSystemGetDriverVersion(char *version, unsigned size)
{
    const char *release = getenv("HWSIM_DRIVER_RELEASE");
    ENTER();
    snprintf(version, size, "%s", release ? release : "simulated");
    return 0;
}

EXPORT int nvmlDeviceGetCount_v2(unsigned *count)
{
    ENTER();
    *count = sim_gpu_count();
    return 0;
}

EXPORT int nvmlDeviceGetHandleByIndex_v2(unsigned index, const int **device)
{
    ENTER();
    if (index >= (unsigned)sim_gpu_count())
        return NVML_NOT_FOUND;
    *device = &cards[index];
    return 0;
}

EXPORT int nvmlDeviceGetMaxMigDeviceCount(const int *device, unsigned *count)
{
    ENTER();
    *count = 7;
    return 0;
}

EXPORT int nvmlDeviceGetMigDeviceHandleByIndex(const int *device, unsigned index, const int **slice)
{
    ENTER();
    if (!has_slices() || index != 2)
        return NVML_NOT_FOUND;
    *slice = &slices[*device];
    return 0;
}

EXPORT int nvmlDeviceGetUUID(const int *device, char *text, unsigned size)
{
    ENTER();
    format_uuid(text, size, device);
    return 0;
}

EXPORT int nvmlDeviceGetName(const int *device, char *name, unsigned size)
{
    ENTER();
    snprintf(name, size, "%s", getenv("HWSIM_NAME") ? getenv("HWSIM_NAME") : "Simulated GPU");
    return 0;
}

EXPORT int nvmlDeviceGetHandleByUUID(const char *text, const int **device)
{
    ENTER();
    for (int gpu = 0; gpu < sim_gpu_count(); gpu++) {
        char expected[48];

        *device = has_slices() && hws_starts_with(text, "MIG-") ? &slices[gpu] : &cards[gpu];
        format_uuid(expected, sizeof(expected), *device);
        if (!strcmp(text, expected))
            return 0;
    }
    return NVML_NOT_FOUND;
}

EXPORT int nvmlDeviceGetMemoryInfo(const int *device, unsigned long long total_free_used[3])
{
    ENTER();
    if (has_slices() && device == &cards[*device])
        return NVML_NO_PERMISSION;
    total_free_used[0] = sim_gpu_memory(*device);
    total_free_used[2] = sim_ledger_used(*device);
    total_free_used[1] = total_free_used[0] - total_free_used[2];
    return 0;
}

EXPORT int nvmlDeviceGetComputeRunningProcesses_v2(const int *device, unsigned *count,
                                                   Process *list)
{
    int pids[MAX_LISTED];
    int64_t bytes[MAX_LISTED];
    ENTER();

    *count = sim_ledger_processes(*device, pids, bytes, (int)HWS_MIN(*count, MAX_LISTED));
    for (unsigned i = 0; i < *count; i++)
        list[i] = (Process){ .pid = pids[i], .memory = bytes[i] };
    return 0;
}

EXPORT int nvmlDeviceGetDecoderUtilization(const int *device, unsigned *percent, unsigned *period)
{
    ENTER();
    *percent = (unsigned)sim_setting("HWSIM_DECODER_LOAD", 0);
    *period = 100000;
    return 0;
}
