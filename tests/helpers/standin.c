/*
 * Stands in for a program with libav* linked statically: it loads the driver through
 * nv-codec-headers as FFmpeg does, and holds the message by which the plugin knows FFmpeg's code.
 * Each argument is a step, and prints what it finds.
 */
#include <dlfcn.h>
#include <ffnvcodec/dynlink_loader.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/util.h"

static CudaFunctions *cuda;
static void *driver;

static void check(bool condition, int line)
{
    if (!condition) {
        fprintf(stderr, "standin.c:%d: failed\n", line);
        exit(EXIT_FAILURE);
    }
}
#define MUST(condition) check(condition, __LINE__)

static void load(void)
{
    if (cuda)
        return;
    if (cuda_load_functions(&cuda, NULL) < 0) {
        fputs("Could not dynamically load CUDA\n", stderr);
        exit(EXIT_FAILURE);
    }
    driver = dlopen("libcuda.so.1", RTLD_LAZY);
    MUST(!cuda->cuInit(0));
}

static int stack_size(void)
{
    int (*get_limit)(size_t *, int) = dlsym(driver, "cuCtxGetLimit");
    size_t size;

    MUST(!get_limit(&size, CU_LIMIT_STACK_SIZE));
    return (int)size;
}

static CUcontext current(void)
{
    int (*get_current)(CUcontext *) = dlsym(driver, "cuCtxGetCurrent");
    CUcontext context;

    MUST(!get_current(&context));
    return context;
}

static CUcontext create(unsigned flags)
{
    CUcontext context, popped;
    CUdevice device;

    MUST(!cuda->cuDeviceGet(&device, 0));
    MUST(!cuda->cuCtxCreate(&context, flags, device) && !cuda->cuCtxPopCurrent(&popped) &&
         popped == context);
    return context;
}

static void as_ffmpeg(void)
{
    CUcontext context;

    MUST(!cuda->cuCtxCreate(&context, 0, 0));
    printf("ffmpeg stack=%d\n", stack_size());
    MUST(!cuda->cuCtxDestroy(context) && !current());
}

static void as_other_code(void)
{
    tcuCtxCreate_v2 *create_context = dlsym(driver, "cuCtxCreate_v2");
    CUcontext context;

    MUST(!create_context(&context, 0, 0));
    printf("other stack=%d\n", stack_size());
    MUST(!cuda->cuCtxDestroy(context));
}

static void use_primary(void)
{
    CUcontext context;

    MUST(!cuda->cuDevicePrimaryCtxRetain(&context, 0) && !cuda->cuCtxPushCurrent(context));
    printf("primary stack=%d\n", stack_size());
    MUST(!cuda->cuCtxPopCurrent(&context) && !cuda->cuDevicePrimaryCtxRelease(0));
}

/* A destroy pops what its own create pushed, and not what another user pushed. */
static void share(void)
{
    CUcontext first = create(CU_CTX_SCHED_BLOCKING_SYNC), second;

    MUST(!cuda->cuCtxCreate(&second, 0, 0) && second == first && current() == first);
    MUST(!cuda->cuCtxDestroy(second) && !current());
    second = create(0);
    MUST(!cuda->cuCtxPushCurrent(first) && !cuda->cuCtxDestroy(second));
    MUST(current() == first && !cuda->cuCtxPopCurrent(&second) && !cuda->cuCtxDestroy(first));
    puts("shared");
}

static void *churn(void *opaque)
{
    for (int i = 0; i < 25; i++) {
        CUcontext context = create(i % 2 ? CU_CTX_SCHED_BLOCKING_SYNC : 0);
        CUdeviceptr memory;

        MUST(!cuda->cuCtxPushCurrent(context) && !cuda->cuMemAlloc(&memory, 1) &&
             !cuda->cuMemFree(memory));
        MUST(!cuda->cuCtxPopCurrent(&context) && !cuda->cuCtxDestroy(context));
    }
    return NULL;
}

static void churn_on_threads(void)
{
    pthread_t threads[8];

    for (int i = 0; i < HWS_COUNT(threads); i++)
        MUST(!pthread_create(&threads[i], NULL, churn, NULL));
    for (int i = 0; i < HWS_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    puts("churned");
}

/* CUDA does not work in the child, which must find that out and end, not hang or write a report. */
static void fork_with_context(void)
{
    CUcontext context = create(0), other;
    int status;

    fflush(stdout);
    if (!fork())
        exit(!cuda->cuCtxCreate(&other, 0, 0));
    MUST(wait(&status) > 0 && !status && !cuda->cuCtxDestroy(context));
    puts("forked");
}

static void look_up(void)
{
    MUST(!dlerror() && dlsym(driver, "cuCtxDestroy_v2") && !dlerror());
    MUST(!dlsym(driver, "cuNoSuchFunction") && dlerror() && !dlerror());
    MUST(!dlsym(dlopen("libm.so.6", RTLD_LAZY), "cuInit") && dlerror());
    MUST(dlsym(RTLD_DEFAULT, "puts") && !dlerror());
    puts("looked up");
}

static bool is_in_plugin(const void *function)
{
    Dl_info object;
    return !function || !dladdr(function, &object) || strstr(object.dli_fname, "hwslim-plugin");
}

static void look_up_own_names(void)
{
    void *decoder = dlopen("libnvcuvid.so.1", RTLD_LAZY);
    CuvidFunctions *cuvid = NULL;

    MUST(!is_in_plugin(dlsym(driver, "cuDeviceGet")) &&
         !is_in_plugin(dlsym(driver, "cuMemAlloc_v2")));
    MUST(!is_in_plugin(dlsym(decoder, "cuvidDecodePicture")));
    MUST(!cuvid_load_functions(&cuvid, NULL) && is_in_plugin(cuvid->cuvidDecodePicture));
    MUST(!is_in_plugin(dlsym(decoder, "cuvidDecodePicture")));
    cuvid_free_functions(&cuvid);
    puts("own names");
}

/* Other code may well begin as FFmpeg's loader does. */
static void look_up_own_run(void)
{
    tcuInit *init = dlsym(driver, "cuInit");
    tcuDeviceGetCount *get_count = dlsym(driver, "cuDeviceGetCount");
    tcuDeviceGet *get = dlsym(driver, "cuDeviceGet");
    CUdevice device = -1;

    MUST(!is_in_plugin(dlsym(driver, "cuCtxCreate_v2")) && get_count);
    MUST(!init(0) && !get(&device, 0));
    printf("own gpu=%d\n", device);
}

static void print_context_gpu(const char *label, CUdevice device)
{
    CUcontext context;

    MUST(!cuda->cuCtxCreate(&context, 0, device) && !cuda->cuCtxGetDevice(&device));
    printf("%s gpu=%d\n", label, device);
    MUST(!cuda->cuCtxDestroy(context));
}

static void choose(void)
{
    CUdevice device = -1;

    MUST(!cuda->cuInit(0) && !cuda->cuDeviceGet(&device, 0));
    print_context_gpu("chosen", device);
}

/* As libavutil does for a Vulkan device, here one on the simulator's third GPU. */
static void derive(void)
{
    CUuuid uuid = { 0 };
    CUdevice device = 0;
    int count;

    MUST(!cuda->cuInit(0) && !cuda->cuDeviceGetCount(&count));
    for (int index = 0; (unsigned char)uuid.bytes[0] != 0xa2; index++)
        MUST(index < count && !cuda->cuDeviceGet(&device, index) &&
             !cuda->cuDeviceGetUuid(&uuid, device));
    print_context_gpu("derived", device);
}

static void hold(void)
{
    create(0);
    puts("holding");
    fflush(stdout);
    sleep(60);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } steps[] = {
        { "ffmpeg", as_ffmpeg },
        { "other", as_other_code },
        { "primary", use_primary },
        { "share", share },
        { "churn", churn_on_threads },
        { "fork", fork_with_context },
        { "dlerror", look_up },
        { "hold", hold },
        { "own_names", look_up_own_names },
        { "own_run", look_up_own_run },
        { "choose", choose },
        { "derive", derive },
    };

    for (int i = 1; i < argc; i++) {
        int step = 0;

        while (step < HWS_COUNT(steps) && strcmp(argv[i], steps[step].name) != 0)
            step++;
        if (step == HWS_COUNT(steps)) {
            puts(argv[i]); /* so that tests see what the launcher passed on */
        } else {
            load();
            steps[step].run();
        }
    }
    cuda_free_functions(&cuda);
    return EXIT_SUCCESS;
}
