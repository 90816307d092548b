#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/driver/nvml.h"

#define MAX_PROCESSES 4096
#define NVML_INSUFFICIENT_SIZE 7

typedef struct NvmlMemory {
    unsigned long long total, free, used;
} NvmlMemory;

typedef struct NvmlProcess {
    unsigned pid;
    unsigned long long memory; /* all ones if it is not known */
    unsigned gpu_instance, compute_instance;
} NvmlProcess;

typedef int LoadFunction(void *device, unsigned *percent, unsigned *period);

static struct {
    int (*by_uuid)(const char *, void **);
    int (*memory)(void *, NvmlMemory *);
    int (*processes)(void *, unsigned *, NvmlProcess *);
    int (*graphics_processes)(void *, unsigned *, NvmlProcess *);
    int (*version)(char *, unsigned);
    LoadFunction *decoder_load, *encoder_load;
} nvml;

static void load(void)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
    int (*init)(void) = library ? dlsym(library, "nvmlInit_v2") : NULL;

    if (!init || init())
        return;
    nvml.by_uuid = dlsym(library, "nvmlDeviceGetHandleByUUID");
    nvml.memory = dlsym(library, "nvmlDeviceGetMemoryInfo");
    nvml.processes = dlsym(library, "nvmlDeviceGetComputeRunningProcesses_v2");
    nvml.graphics_processes = dlsym(library, "nvmlDeviceGetGraphicsRunningProcesses_v2");
    nvml.version = dlsym(library, "nvmlSystemGetDriverVersion");
    nvml.decoder_load = dlsym(library, "nvmlDeviceGetDecoderUtilization");
    nvml.encoder_load = dlsym(library, "nvmlDeviceGetEncoderUtilization");
}

static void load_once(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
}

static void *find_device(const HwsGpu *gpu)
{
    void *device;

    load_once();
    return nvml.by_uuid && !nvml.by_uuid(gpu->uuid, &device) ? device : NULL;
}

HwsMemory hws_nvml_memory(const HwsGpu *gpu)
{
    void *device = find_device(gpu);
    NvmlMemory memory;

    if (!device || !nvml.memory || nvml.memory(device, &memory))
        return (HwsMemory){ HWS_UNKNOWN, HWS_UNKNOWN };
    return (HwsMemory){ (int64_t)memory.free, (int64_t)memory.total };
}

HwsProcesses hws_nvml_processes(const HwsGpu *gpu)
{
    HwsProcesses result = { HWS_UNKNOWN, HWS_UNKNOWN, HWS_UNKNOWN };
    void *device = find_device(gpu);
    NvmlProcess *list = malloc(MAX_PROCESSES * sizeof(*list));
    unsigned count = MAX_PROCESSES;

    if (list && device && nvml.processes && !nvml.processes(device, &count, list)) {
        result.count = count;
        result.all_memory = 0;
        for (unsigned i = 0; i < count; i++) {
            if (list[i].memory > INT64_MAX) {
                result.all_memory = HWS_UNKNOWN;
                break;
            }
            result.all_memory += (int64_t)list[i].memory;
            if (list[i].pid == (unsigned)getpid())
                result.own_memory = (int64_t)list[i].memory;
        }
    }
    free(list);
    return result;
}

int64_t hws_nvml_graphics_processes(const HwsGpu *gpu)
{
    void *device = find_device(gpu);
    unsigned count = 0;
    int status =
        device && nvml.graphics_processes ? nvml.graphics_processes(device, &count, NULL) : -1;

    return !status || status == NVML_INSUFFICIENT_SIZE ? count : HWS_UNKNOWN;
}

static int64_t engine_load(const HwsGpu *gpu, LoadFunction *const *function)
{
    void *device = find_device(gpu);
    unsigned percent, period;

    return device && *function && !(*function)(device, &percent, &period) ? percent : HWS_UNKNOWN;
}

int64_t hws_nvml_decoder_load(const HwsGpu *gpu)
{
    return engine_load(gpu, &nvml.decoder_load);
}

int64_t hws_nvml_encoder_load(const HwsGpu *gpu)
{
    return engine_load(gpu, &nvml.encoder_load);
}

void hws_nvml_driver_version(char version[80])
{
    load_once();
    if (!nvml.version || nvml.version(version, 80))
        *version = '\0';
}
