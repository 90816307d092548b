#include <stdio.h>

#include "core/instance/admission.h"
#include "core/instance/context_use.h"
#include "core/instance/device.h"
#include "core/instance/failure.h"

/* The current context settles which GPU it is, so a device option can only agree with it. */
static int pin_to_current(HwsOptions *options, const HwsLog *log)
{
    CUcontext current = NULL;
    CUdevice device;
    HwsGpu named;
    int ret = HWS_CU(log, cuCtxGetCurrent, &current);

    if (ret >= 0 && !current)
        return hws_fail(log, -EINVAL, "context=current, but this thread has no current context");
    if (ret < 0 || (ret = HWS_CU(log, cuCtxGetDevice, &device)) < 0)
        return ret;
    if (*options->device && strcmp(options->device, "auto") != 0) {
        if ((ret = hws_gpu_find(&named, options->device, log)) < 0)
            return ret;
        if (named.device != device)
            return hws_fail(log, -EINVAL, "the current context is on GPU %d, not on GPU %d", device,
                            named.device);
    }
    snprintf(options->device, sizeof(options->device), "%d", device);
    return 0;
}

static int start_driver(HwsInstance *instance, HwsOptions *options, const HwsLog *log)
{
    HwsCapture capture;
    int ret = hws_driver_init(hws_capture_start(&capture, log));

    if (ret >= 0 && options->value[HWS_OPT_CONTEXT] == HWS_CONTEXT_CURRENT)
        ret = pin_to_current(options, &capture.log);
    if (ret < 0)
        hws_failure_record(instance, HWS_FAILURE_OTHER, ret, capture.cause);
    return ret;
}

int hws_device_instance_open(HwsInstance **instance, HwsContext **context, HwsSetup setup,
                             bool unseen, const HwsLog *log)
{
    HwsContextKind kind = (HwsContextKind)setup.options.value[HWS_OPT_CONTEXT];
    char name[HWS_NAME_SIZE];
    HwsSeat *seat;
    int ret;

    snprintf(name, sizeof(name), "%.100s#%u", program_invocation_short_name,
             ++setup.process->devices_made);
    setup.driver = &hws_driver;
    setup.default_name = name;
    setup.is_device = setup.may_fall_back = setup.may_deinterlace = true;
    setup.auto_stack = HWS_STACK_NVENC;
    *context = NULL;
    if (!(*instance = hws_instance_new(&setup)))
        return hws_fail(log, -ENOMEM, "out of host memory");
    (*instance)->unseen = unseen;
    if ((ret = start_driver(*instance, &setup.options, log)) < 0 ||
        (ret = hws_instance_admit(*instance, &seat, &setup.options, 0, false, log)) < 0 ||
        (ret = hws_instance_acquire(*instance, context, seat, &setup.options, kind,
                                    CU_CTX_SCHED_BLOCKING_SYNC, log)) < 0)
        hws_instance_close(instance);
    return ret;
}

void hws_device_instance_close(HwsInstance **instance, HwsContext **context, const HwsLog *log)
{
    if (*instance)
        hws_instance_release(*instance, context, log);
    hws_instance_close(instance);
}

void hws_device_instance_unseen(HwsInstance *instance)
{
    hws_instance_lock(instance);
    instance->unseen = true;
    hws_instance_publish_and_unlock(instance);
}
