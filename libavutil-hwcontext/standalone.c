/* The table of core/instance/link.h for a process without the plugin. */
#include <stdlib.h>
#include <unistd.h>

#include "core/instance/device.h"
#include "core/instance/memory.h"
#include "libavutil-hwcontext/glue.h"
#include "libavutil-hwcontext/standalone.h"

static HwsProcess process;
static HwsOptions environment;

/*
 * A forked child inherits our exit handler, but writes a report only if it opens a device itself.
 */
static _Atomic pid_t reporter;

static void finish(void)
{
    if (reporter == getpid())
        hws_process_finish(&process, HWS_AV_LOG(NULL));
}

static void start_afresh(void)
{
    hws_process_init(&process, &environment);
}

static void start(void)
{
    hws_options_from_environment(&environment, NULL);
    start_afresh();
    pthread_atfork(NULL, NULL, start_afresh);
    /* Handlers run in reverse, and the report needs a driver that has not shut down yet. */
    if (process.report) {
        hws_driver_init(NULL);
        atexit(finish);
    }
}

static int open_device(HwsInstance **instance, HwsContext **context, const HwsOptions *options,
                       HwsLog lasting_log, const HwsLog *log)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, start);
    reporter = getpid();
    return hws_device_instance_open(
        instance, context,
        (HwsSetup){ .process = &process, .log = lasting_log, .options = *options }, true, log);
}

static void bind_nothing(HwsInstance *instance, CUstream stream)
{
}

static bool unbind_unseen(HwsInstance *instance)
{
    return false;
}

static int push(CUcontext context, HwsInstance *instance)
{
    return hws_driver.cuCtxPushCurrent(context);
}

static int pop(CUcontext *context)
{
    return hws_driver.cuCtxPopCurrent(context);
}

const HwsLink *hws_link(void)
{
    static const HwsLink own = {
        .open = open_device,
        .close = hws_device_instance_close,
        .bind = bind_nothing,
        .unbind = unbind_unseen,
        .push = push,
        .pop = pop,
        .footprint = hws_context_footprint,
        .summary = hws_instance_summary,
        .allocate = hws_memory_allocate,
        .free = hws_memory_free,
    };
    const HwsLink *plugin = hws_link_find();

    return plugin ? plugin : &own;
}
