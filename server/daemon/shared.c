#include <stdio.h>
#include <stdlib.h>

#include "server/daemon/shared.h"

int hws_shared_open(HwsShared **result, int device, const HwsJoining *joining, const HwsLog *log)
{
    HwsShared *shared = calloc(1, sizeof(*shared));
    HwsFootprint footprint;
    HwsOptions options;
    HwsRequest request = { .options = &options,
                           .kind = HWS_CONTEXT_OWN,
                           .auto_stack = joining->limits[HWS_OPT_STACK_SIZE],
                           .flags = CU_CTX_SCHED_BLOCKING_SYNC,
                           .measure = true };
    int ret;

    if (!shared)
        return hws_fail(log, -ENOMEM, "the server is out of host memory");
    hws_options_init(&options);
    options.value[HWS_OPT_SHARE] = 0;
    options.value[HWS_OPT_WAIT] = HWS_MIN(joining->wait, hws_option_table[HWS_OPT_WAIT].max);
    for (int id = joining->auto_stack ? 1 : 0; id < HWS_LIMIT_COUNT; id++)
        options.value[id] = joining->limits[id] < 0 ? HWS_KEEP : joining->limits[id];
    request.gpu = &shared->gpu;
    if ((ret = hws_gpu_get(&shared->gpu, device, log)) < 0 ||
        (ret = hws_context_acquire(&shared->context, &request, log)) < 0) {
        free(shared);
        return ret;
    }
    hws_context_footprint(shared->context, &footprint);
    shared->size = footprint.size;
    shared->handle = hws_context_handle(shared->context);
    shared->settings = *joining;
    *result = shared;
    return 0;
}

void hws_shared_close(HwsShared **shared)
{
    if (!*shared)
        return;
    if (hws_cuda_enter((*shared)->handle, NULL) >= 0 ||
        hws_cuda_enter((*shared)->handle, &hws_stderr) >= 0) {
        hws_heap_trim(&(*shared)->heap, 0, INT_MAX);
        hws_modules_trim(&(*shared)->modules, 0);
        hws_cuda_leave(0, &hws_stderr);
    }
    hws_context_release(&(*shared)->context, NULL, &hws_stderr);
    free(*shared);
    *shared = NULL;
}

bool hws_shared_suits(const HwsShared *shared, int device, const HwsJoining *joining)
{
    const HwsJoining *own = &shared->settings;

    for (int id = joining->auto_stack ? 1 : 0; id < HWS_LIMIT_COUNT; id++)
        if (joining->limits[id] != own->limits[id])
            return false;
    return device == shared->gpu.device && !joining->auto_stack == !own->auto_stack;
}

void hws_shared_fit_stack(HwsShared *shared, const HwsJoining *joining)
{
    int64_t wanted = joining->limits[HWS_OPT_STACK_SIZE];
    HwsFootprint footprint;
    size_t size;

    if (!joining->auto_stack || wanted <= 0)
        return;
    /* If this fails, the driver still grows the stack for a kernel that needs it. */
    pthread_mutex_lock(&shared->slow_lock);
    if (!hws_driver.cuCtxGetLimit(&size, CU_LIMIT_STACK_SIZE) && size < (size_t)wanted &&
        HWS_CU(&hws_stderr, cuCtxSetLimit, CU_LIMIT_STACK_SIZE, wanted) >= 0) {
        hws_context_footprint(shared->context, &footprint);
        shared->size = footprint.size;
    }
    pthread_mutex_unlock(&shared->slow_lock);
}

static int probe(const HwsShared *shared)
{
    int result = hws_driver.cuCtxPushCurrent(shared->handle);

    if (result)
        return result;
    result = hws_driver.cuStreamQuery(NULL);
    hws_cuda_leave(0, NULL);
    return result == CUDA_ERROR_NOT_READY ? 0 : result;
}

bool hws_shared_has_faulted(HwsShared *shared, char cause[HWS_CAUSE_SIZE])
{
    int result;

    /* After a fault every call fails, so one that fails only once is something else. */
    if (!shared->fault && probe(shared) && (result = probe(shared)))
        shared->fault = result;
    if (!shared->fault)
        return false;
    snprintf(cause, HWS_CAUSE_SIZE,
             "the server's context on GPU %d has faulted (%s), which ends all its jobs. Start the "
             "job again, and it will start a new server",
             shared->gpu.device, hws_cuda_error_name(shared->fault));
    return true;
}
