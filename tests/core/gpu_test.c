/* Naming GPUs, reading their memory, and why NVENC refuses one. */
#include <sys/sysinfo.h>

#include "core/driver/nvenc.h"
#include "core/driver/nvml.h"
#include "tests/test.h"

#define CARD_0 "GPU-a0112233-4455-6677-8899-aabbccddeeff"
#define SLICE_0 "MIG-a0112233-4455-6677-8899-aabbccddee01"

static HwsGpu first_gpu(void)
{
    HwsGpu gpu;

    OK(hws_driver_init(&test_log));
    OK(hws_gpu_get(&gpu, 0, &test_log));
    return gpu;
}

TEST(nvml_lists_the_gpu_that_cuda_sees)
{
    HwsNvmlGpu list[64];
    int count = hws_nvml_list(list, HWS_COUNT(list)), matches = 0;
    HwsGpu gpu = first_gpu();

    for (int i = 0; i < count; i++)
        matches +=
            !strcmp(list[i].uuid, gpu.uuid) && list[i].memory.total == hws_nvml_memory(&gpu).total;
    EQUAL(matches, 1);
}

TEST(nvml_lists_every_gpu_without_cuda)
{
    HwsNvmlGpu list[3];

    need_simulator();
    setenv("HWSIM_GPUS", "2", 1);
    setenv("HWSIM_MEMORY_MIB", "1000,2000", 1);
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    EQUAL(hws_nvml_list(list, 1), 1);
    EQUAL(hws_nvml_list(list, 3), 2);
    CHECK(!strcmp(list[0].uuid, CARD_0));
    CHECK(!strcmp(list[1].name, "Simulated GPU"));
    EQUAL(list[1].index, 1);
    EQUAL(list[1].memory.free, 2000 * HWS_MIB);
    EQUAL(sim_count("cuInit"), 0);
}

TEST(an_ordinary_gpu_keeps_its_uuid)
{
    need_simulator();
    CHECK(!strcmp(first_gpu().uuid, CARD_0));
}

TEST(a_mig_slice_has_its_own_uuid_and_memory)
{
    HwsNvmlGpu listed;
    HwsGpu gpu;

    need_simulator();
    setenv("HWSIM_MIG", "1", 1);
    setenv("HWSIM_MEMORY_MIB", "9984", 1);
    gpu = first_gpu();
    CHECK(!strcmp(gpu.uuid, SLICE_0));
    EQUAL(hws_nvml_memory(&gpu).free, 9984 * HWS_MIB);
    OK(hws_gpu_find(&gpu, "MIG-a011", &test_log));
    OK(hws_gpu_find(&gpu, CARD_0, &test_log));
    EQUAL(hws_gpu_find(&gpu, "MIG-b", &test_log), -ENODEV);
    EQUAL(hws_nvml_list(&listed, 1), 1);
    CHECK(!strcmp(listed.uuid, SLICE_0));
    EQUAL(listed.memory.total, 9984 * HWS_MIB);
}

TEST(an_integrated_gpu_has_the_memory_of_the_host)
{
    HwsGpu gpu = first_gpu();
    struct sysinfo host;
    HwsMemory memory;

    gpu.integrated = true;
    memory = hws_nvml_memory(&gpu);
    OK(sysinfo(&host));
    EQUAL(memory.total, (int64_t)host.totalram * host.mem_unit);
    CHECK(memory.free > 0 && memory.free < memory.total);
}

static void expect_unknown_memory(const char *failing, const char *cause)
{
    HwsGpu gpu;

    need_simulator();
    gpu = first_gpu();
    sim_fail(failing);
    EQUAL(hws_nvml_memory(&gpu).free, HWS_UNKNOWN);
    CHECK(strstr(hws_nvml_why_unknown(&gpu), cause));
    CHECK(!strstr(hws_nvml_why_unknown(&gpu), "Install"));
}

TEST(nvml_that_does_not_start_is_not_called_missing)
{
    expect_unknown_memory("nvmlInit_v2=18", "does not start");
}

TEST(nvml_without_figures_is_not_called_missing)
{
    expect_unknown_memory("nvmlDeviceGetMemoryInfo=3", "has no memory figures");
    expect_unknown_memory("nvmlDeviceGetMemoryInfo=4", "does not let this user");
    setenv("HWSIM_MIG", "1", 1);
    expect_unknown_memory("nvmlDeviceGetHandleByUUID=6", "MIG slice");
}
