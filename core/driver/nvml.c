#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/driver/nvml.h"

#define MAX_PROCESSES 4096

enum { NVML_NO_PERMISSION = 4, NVML_INSUFFICIENT_SIZE = 7 };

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
    bool installed, started;
    int (*count)(unsigned *);
    int (*by_index)(unsigned, void **);
    int (*by_uuid)(const char *, void **);
    int (*slice_count)(void *, unsigned *);
    int (*slice_by_index)(void *, unsigned, void **);
    int (*uuid)(void *, char *, unsigned);
    int (*name)(void *, char *, unsigned);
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

    nvml.installed = init;
    if (!init || init())
        return;
    nvml.started = true;
    nvml.count = dlsym(library, "nvmlDeviceGetCount_v2");
    nvml.by_index = dlsym(library, "nvmlDeviceGetHandleByIndex_v2");
    nvml.slice_count = dlsym(library, "nvmlDeviceGetMaxMigDeviceCount");
    nvml.slice_by_index = dlsym(library, "nvmlDeviceGetMigDeviceHandleByIndex");
    nvml.uuid = dlsym(library, "nvmlDeviceGetUUID");
    nvml.name = dlsym(library, "nvmlDeviceGetName");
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

HwsMemory hws_host_memory(void)
{
    HwsMemory memory = { HWS_UNKNOWN, HWS_UNKNOWN };
    FILE *file = fopen("/proc/meminfo", "re");
    char line[128];

    while (file && fgets(line, sizeof(line), file)) {
        int64_t bytes = strtoll(line + strcspn(line, " "), NULL, 10) * HWS_KIB;

        if (hws_starts_with(line, "MemTotal:"))
            memory.total = bytes;
        else if (hws_starts_with(line, "MemAvailable:"))
            memory.free = bytes;
    }
    if (file)
        fclose(file);
    return memory;
}

static HwsMemory device_memory(void *device)
{
    NvmlMemory memory;

    if (!device || !nvml.memory || nvml.memory(device, &memory))
        return (HwsMemory){ HWS_UNKNOWN, HWS_UNKNOWN };
    return (HwsMemory){ (int64_t)memory.free, (int64_t)memory.total };
}

HwsMemory hws_nvml_memory(const HwsGpu *gpu)
{
    return gpu->integrated ? hws_host_memory() : device_memory(find_device(gpu));
}

const char *hws_nvml_why_unknown(const HwsGpu *gpu)
{
    void *device = find_device(gpu);
    NvmlMemory memory;

    if (gpu->integrated)
        return "an integrated GPU uses the host's memory, and /proc/meminfo cannot be read. Mount "
               "/proc";
    if (!nvml.installed)
        return "NVML is missing. " HWS_NVML_REMEDY;
    if (!nvml.started)
        return "NVML does not start. See whether nvidia-smi works; after an update of the driver, "
               "reboot";
    if (!device && hws_gpu_is_slice(gpu))
        return "NVML does not find this MIG slice by its UUID. Update the driver to release 470 or "
               "later";
    if (device && nvml.memory && nvml.memory(device, &memory) == NVML_NO_PERMISSION)
        return "NVML does not let this user read it, as on a card that is split by MIG. Use a "
               "slice that 'nvidia-smi -L' lists";
    return "NVML is installed, but has no memory figures for this GPU. See what nvidia-smi shows";
}

static bool describe(HwsNvmlGpu *gpu, void *device, unsigned index)
{
    char uuid[96];

    *gpu = (HwsNvmlGpu){ .index = (int)index, .memory = device_memory(device) };
    if (nvml.uuid(device, uuid, sizeof(uuid)))
        return false;
    snprintf(gpu->uuid, sizeof(gpu->uuid), "%.40s", uuid);
    if (nvml.name(device, gpu->name, sizeof(gpu->name)))
        *gpu->name = '\0';
    return true;
}

static int list_slices(HwsNvmlGpu *gpus, int max, void *card, unsigned index)
{
    unsigned places = 0;
    int count = 0;
    void *slice;

    if (!nvml.slice_count || !nvml.slice_by_index || nvml.slice_count(card, &places))
        return 0;
    for (unsigned place = 0; place < places && count < max; place++)
        if (!nvml.slice_by_index(card, place, &slice))
            count += describe(&gpus[count], slice, index);
    return count;
}

int hws_nvml_list(HwsNvmlGpu *gpus, int max)
{
    unsigned cards = 0;
    int count = 0;

    load_once();
    if (!nvml.count || !nvml.by_index || !nvml.uuid || !nvml.name || nvml.count(&cards))
        return HWS_ERROR_NO_DRIVER;
    for (unsigned index = 0; index < cards && count < max; index++) {
        void *card;
        int slices;

        /* A container may be denied some of the cards that NVML counts. */
        if (nvml.by_index(index, &card))
            continue;
        slices = list_slices(gpus + count, max - count, card, index);
        count += slices ? slices : describe(&gpus[count], card, index);
    }
    return count;
}

int hws_nvml_process_list(const HwsGpu *gpu, HwsProcessUse **list)
{
    void *device = find_device(gpu);
    NvmlProcess *found = malloc(MAX_PROCESSES * sizeof(*found));
    unsigned count = MAX_PROCESSES;
    int ret = -ENOMEM;

    *list = NULL;
    if (found && (!device || !nvml.processes || nvml.processes(device, &count, found)))
        ret = -ENOSYS;
    else if (found && (*list = calloc(count + 1, sizeof(**list))))
        ret = (int)count;
    for (int i = 0; i < ret; i++) {
        (*list)[i].pid = found[i].pid;
        (*list)[i].memory = found[i].memory > INT64_MAX ? HWS_UNKNOWN : (int64_t)found[i].memory;
    }
    free(found);
    return ret;
}

HwsProcesses hws_nvml_processes(const HwsGpu *gpu)
{
    HwsProcessUse *list;
    int count = hws_nvml_process_list(gpu, &list);
    HwsProcesses result = { count, HWS_UNKNOWN, 0 };

    if (count < 0)
        return (HwsProcesses){ HWS_UNKNOWN, HWS_UNKNOWN, HWS_UNKNOWN };
    for (int i = 0; i < count && result.all_memory != HWS_UNKNOWN; i++) {
        result.all_memory =
            list[i].memory == HWS_UNKNOWN ? HWS_UNKNOWN : result.all_memory + list[i].memory;
        if (list[i].pid == getpid())
            result.own_memory = list[i].memory;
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
