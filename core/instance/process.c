#include <stdlib.h>

#include "core/instance/process.h"

#define MAX_LISTED 256

void hws_process_init(HwsProcess *process, const HwsOptions *options)
{
    *process = (HwsProcess){ HWS_CONTEXT_POOL_EMPTY, HWS_REGISTRY_EMPTY,
                             .claims_lock = PTHREAD_MUTEX_INITIALIZER };
    if (*options->report)
        process->report = hws_report_new(options->report);
}

static int64_t whole_mib(int64_t bytes)
{
    return (bytes + HWS_MIB - 1) / HWS_MIB;
}

void hws_process_claim(HwsProcess *process, const HwsGpu *gpu, int64_t bytes)
{
    int index = gpu->device % HWS_MAX_GPUS;
    int64_t before;

    pthread_mutex_lock(&process->claims_lock);
    before = process->claimed[index];
    process->claimed[index] += bytes;
    if (whole_mib(before) != whole_mib(before + bytes))
        hws_claim_set(&process->claims[index], gpu, before + bytes, HWS_FOREVER);
    pthread_mutex_unlock(&process->claims_lock);
}

bool hws_process_finish(HwsProcess *process, const HwsLog *log)
{
    HwsFootprint *alive = calloc(MAX_LISTED, sizeof(*alive));
    int count = alive ? hws_context_list(&process->contexts, alive, MAX_LISTED) : 0;

    for (int i = 0; i < count; i++) {
        hws_describe_context_end(&alive[i], log);
        hws_report_context(process->report, &alive[i]);
    }
    free(alive);
    hws_report_save(process->report, log);
    return process->had_context;
}
