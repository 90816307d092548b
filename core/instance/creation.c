#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/driver/cost.h"
#include "core/driver/nvml.h"
#include "core/instance/creation.h"

void hws_limits_read(int64_t limits[HWS_LIMIT_COUNT])
{
    for (int id = 0; id < HWS_LIMIT_COUNT; id++) {
        size_t value;
        limits[id] = hws_driver.cuCtxGetLimit(&value, id) ? HWS_UNKNOWN : (int64_t)value;
    }
}

int hws_limits_apply(HwsFootprint *made, const int64_t *wanted, const HwsOptions *options,
                     const HwsLog *log)
{
    const int64_t *initial = made->initial;

    hws_limits_read(made->initial);
    for (int id = 0; id < HWS_LIMIT_COUNT; id++) {
        int result = wanted[id] < 0 ? 0 : hws_driver.cuCtxSetLimit(id, (size_t)wanted[id]);
        bool asked = options->value[id] >= 0;

        if (!result)
            continue;
        hws_log(log, asked ? HWS_ERROR : HWS_VERBOSE,
                "the driver refuses %s=%" PRId64 " on GPU %d: %s", hws_option_table[id].name,
                wanted[id], made->gpu.device, hws_cuda_error_name(result));
        if (!asked)
            continue;
        for (int earlier = 0; earlier < id; earlier++)
            if (wanted[earlier] >= 0 && initial[earlier] != HWS_UNKNOWN)
                hws_driver.cuCtxSetLimit(earlier, (size_t)initial[earlier]);
        return result == HWS_CUDA_OUT_OF_MEMORY ? -ENOMEM : -EINVAL;
    }
    hws_limits_read(made->applied);
    return 0;
}

int hws_creation_explain(const HwsGpu *gpu, int result, const HwsLog *log)
{
    int stack = hws_mib(gpu->threads * HWS_DRIVER_STACK);
    /* A whole context is about twice its stack on large GPUs; the rest is for a first codec. */
    int advice = (2 * stack + 199) / 100 * 100;
    HwsMemory memory;

    if (result >= HWS_CUDA_MPS_FIRST_ERROR && result <= HWS_CUDA_MPS_LAST_ERROR)
        return hws_fail(log, -EIO,
                        "MPS refuses a context on GPU %d (%s). See 'hwslim mps status', or run "
                        "this job without MPS",
                        gpu->device, hws_cuda_error_name(result));
    if (result != HWS_CUDA_OUT_OF_MEMORY)
        return hws_cuda_check(log, result, "cuCtxCreate");
    if ((memory = hws_nvml_memory(gpu)).free == HWS_UNKNOWN)
        return hws_fail(log, -ENOMEM,
                        "GPU %d is out of memory for a new context, whose stack alone needs %d MiB "
                        "while it starts. Stop a job",
                        gpu->device, stack);
    return hws_fail(log, -ENOMEM,
                    "GPU %d is out of memory: it has %d MiB free of %d, and a new context needs %d "
                    "MiB of stack on top of its own size while it starts. Stop a job, or let this "
                    "one wait: -o min_free=%dMiB,wait=60s",
                    gpu->device, hws_mib(memory.free), hws_mib(memory.total), stack, advice);
}

/* The GPU's processes before a context is made, and after. */
typedef struct Census {
    HwsProcessUse *lists[2];
    int counts[2]; /* negative if NVML cannot tell */
} Census;

static const HwsProcessUse *find_process(const Census *census, int which, int64_t pid)
{
    for (int i = 0; i < census->counts[which]; i++)
        if (census->lists[which][i].pid == pid)
            return &census->lists[which][i];
    return NULL;
}

/*
 * In a container, NVML may list this process under the host's id for it. It is then the only
 * process there is, or the only one that is new: other jobs wait for their turn meanwhile.
 */
static const HwsProcessUse *find_self(const Census *census)
{
    const HwsProcessUse *self = find_process(census, 1, getpid());

    if (self || census->counts[1] == 1)
        return self ? self : census->lists[1];
    for (int i = 0; i < census->counts[1]; i++) {
        if (find_process(census, 0, census->lists[1][i].pid))
            continue;
        if (self)
            return NULL;
        self = &census->lists[1][i];
    }
    return self;
}

/* How much this process's use has grown. The GPU's total would count other jobs' doings too. */
static int64_t growth(const Census *census)
{
    const HwsProcessUse *after = census->counts[0] >= 0 ? find_self(census) : NULL;
    const HwsProcessUse *before = after ? find_process(census, 0, after->pid) : NULL;
    int64_t earlier = before ? before->memory : 0;

    if (!after || earlier == HWS_UNKNOWN || after->memory <= earlier)
        return HWS_UNKNOWN;
    return after->memory - earlier;
}

static int join_remote(CUcontext *handle, HwsFootprint *made, const int64_t *wanted,
                       const HwsOptions *options, const HwsLog *log)
{
    int ret = hws_back_end()->join_context(handle, made->gpu.device, wanted, options, log);

    if (ret < 0)
        return ret;
    made->remote = true;
    made->size = 0;
    hws_limits_read(made->applied);
    memcpy(made->initial, made->applied, sizeof(made->initial));
    made->initial[HWS_OPT_STACK_SIZE] = HWS_DRIVER_STACK;
    if ((ret = hws_cuda_leave(0, log)) < 0)
        HWS_CU(log, cuCtxDestroy, *handle);
    return ret;
}

int hws_creation_try(CUcontext *handle, HwsFootprint *made, const int64_t *wanted, unsigned flags,
                     const HwsRequest *request, const HwsLog *log)
{
    Census census = { .counts = { -1, -1 } };
    int ret;

    if (hws_back_end()->join_context)
        return join_remote(handle, made, wanted, request->options, log);
    if (request->measure)
        census.counts[0] = hws_nvml_process_list(&made->gpu, &census.lists[0]);
    ret = hws_driver.cuCtxCreate(handle, flags, made->gpu.device);
    if (ret)
        ret = ret == HWS_CUDA_OUT_OF_MEMORY ? -EAGAIN : hws_creation_explain(&made->gpu, ret, log);
    else if ((ret = hws_cuda_leave(hws_limits_apply(made, wanted, request->options, log), log)) < 0)
        HWS_CU(log, cuCtxDestroy, *handle);
    if (ret >= 0 && request->measure) {
        census.counts[1] = hws_nvml_process_list(&made->gpu, &census.lists[1]);
        made->size = growth(&census);
    }
    free(census.lists[0]);
    free(census.lists[1]);
    return ret;
}
