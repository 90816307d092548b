#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

#include "core/driver/driver.h"

HwsCuda hws_cuda;

static char load_error[256];

static void *find(void *library, const char *name)
{
    void *function = dlsym(library, name);
    if (!function)
        snprintf(load_error, sizeof(load_error), "libcuda.so.1 lacks %s", name);
    return function;
}

static void load(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_LAZY);

    if (!library) {
        snprintf(load_error, sizeof(load_error), "%s", dlerror());
        return;
    }
#define LOAD(name, suffix, parameters)                                                             \
    hws_cuda.name = (__typeof__(hws_cuda.name))find(library, #name suffix);
    HWS_CUDA_FUNCTIONS(LOAD)
}

int hws_driver_load(const HwsLog *log)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load);
    if (*load_error)
        return hws_fail(log, HWS_ERROR_NO_DRIVER,
                        "no usable NVIDIA driver (%s). Install it, or give the container the GPU "
                        "with NVIDIA_DRIVER_CAPABILITIES=compute,video,utility",
                        load_error);
    return 0;
}

int hws_driver_init(const HwsLog *log)
{
    int ret = hws_driver_load(log);

    if (ret < 0)
        return ret;
    ret = hws_cuda.cuInit(0);
    if (ret == HWS_CUDA_NO_DEVICE)
        return hws_fail(log, -ENODEV, "the NVIDIA driver sees no GPU. Check CUDA_VISIBLE_DEVICES");
    if (ret)
        return hws_fail(log, HWS_ERROR_NO_DRIVER,
                        "the NVIDIA driver does not start (%s). See whether nvidia-smi works",
                        hws_cuda_error_name(ret));
    return 0;
}

const char *hws_cuda_error_name(int result)
{
    const char *name = NULL;
    return hws_cuda.cuGetErrorName(result, &name) == 0 && name ? name : "unknown CUDA error";
}

int hws_cuda_check(const HwsLog *log, int result, const char *call)
{
    if (!result)
        return 0;
    return hws_fail(log, result == HWS_CUDA_OUT_OF_MEMORY ? -ENOMEM : -EIO, "%s failed: %s", call,
                    hws_cuda_error_name(result));
}
