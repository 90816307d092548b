/* The plugin's side of core/instance/link.h. */
#include "core/instance/link.h"
#include "core/instance/device.h"
#include "core/instance/memory.h"
#include "plugin/job.h"
#include "plugin/owner.h"
#include "plugin/signals.h"

/* Gives a library's copy of core/ the functions of our back end. */
static const char *lend_functions(HwsDriver *table, HwsLibrary library)
{
    const char *error = hws_driver_error(library);

    for (const HwsCall *call = hws_calls; call < hws_calls + HWS_CALL_COUNT && !error; call++)
        if (call->library == library)
            hws_call_set(table, call, hws_call_get(&hws_driver, call));
    return error;
}

static const HwsBackEnd *lend_back_end(void)
{
    static const HwsBackEnd back_end = { .load = lend_functions };

    hws_job_choose_back_end();
    return &back_end;
}

static int open_device(HwsInstance **instance, HwsContext **context, const HwsOptions *options,
                       HwsLog lasting_log, const HwsLog *log)
{
    HwsPluginJob *job = hws_job();
    int ret;

    *instance = NULL;
    *context = NULL;
    if (job->error < 0 || !job->instance)
        return hws_fail(log, -EINVAL, "the options in " HWS_ENV_OPTIONS " cannot take effect");
    ret = hws_device_instance_open(instance, context,
                                   (HwsSetup){ .process = &job->process,
                                               .log = lasting_log,
                                               .options = *options,
                                               .interrupted = hws_signals_interrupted },
                                   false, log);
    hws_signals_unwatch();
    hws_job_report_at_exit();
    return ret;
}

static void close_device(HwsInstance **instance, HwsContext **context, const HwsLog *log)
{
    hws_owner_forget(*instance);
    hws_device_instance_close(instance, context, log);
}

static bool unbind(HwsInstance *instance)
{
    bool seen = hws_owner_unbind();

    if (!seen)
        hws_device_instance_unseen(instance);
    return seen;
}

__attribute__((visibility("default"))) const HwsLink hwslim_plugin_link = {
    .release = HWSLIM_VERSION,
    .instance_size = sizeof(HwsInstance),
    .back_end = lend_back_end,
    .open = open_device,
    .close = close_device,
    .bind = hws_owner_bind,
    .unbind = unbind,
    .push = hws_owner_push,
    .pop = hws_owner_pop,
    .footprint = hws_context_footprint,
    .summary = hws_instance_summary,
    .allocate = hws_memory_allocate,
    .free = hws_memory_free,
};
