/* libnvidia-ml. It sees every GPU, whatever CUDA_VISIBLE_DEVICES says. */
#include <stdio.h>

#include "tests/sim/sim.h"

enum { NVML_NOT_FOUND = 6, MAX_LISTED = 1024 };

typedef struct Process {
    unsigned pid;
    unsigned long long memory;
    unsigned gpu_instance, compute_instance;
} Process;

static const int handles[MAX_GPUS] = { 0, 1, 2, 3, 4, 5, 6, 7 };

EXPORT int nvmlInit_v2(void)
{
    ENTER();
    return 0;
}

EXPORT int nvmlSystemGetDriverVersion(char *version, unsigned size)
{
    ENTER();
    snprintf(version, size, "simulated");
    return 0;
}

EXPORT int nvmlDeviceGetHandleByUUID(const char *text, const int **device)
{
    ENTER();
    for (int gpu = 0; gpu < sim_gpu_count(); gpu++) {
        unsigned char uuid[16];
        char expected[48];

        sim_gpu_uuid(gpu, uuid);
        snprintf(expected, sizeof(expected), "GPU-%02x112233-4455-6677-8899-aabbccddeeff", uuid[0]);
        if (!strcmp(text, expected)) {
            *device = &handles[gpu];
            return 0;
        }
    }
    return NVML_NOT_FOUND;
}

EXPORT int nvmlDeviceGetMemoryInfo(const int *device, unsigned long long total_free_used[3])
{
    ENTER();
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
