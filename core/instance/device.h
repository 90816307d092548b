/* The instance of a library device: admitted to one GPU, with one context. Thread-safe. */
#ifndef CORE_INSTANCE_DEVICE_H
#define CORE_INSTANCE_DEVICE_H

#include "core/instance/instance.h"

/*
 * setup needs its process, log and options, and may have interrupted. unseen is as in HwsInstance.
 * log gets the messages of this call. Returns 0, or -errno with both results NULL.
 */
int hws_device_instance_open(HwsInstance **instance, HwsContext **context, HwsSetup setup,
                             bool unseen, const HwsLog *log);

/* Clears both, which may already be NULL. */
void hws_device_instance_close(HwsInstance **instance, HwsContext **context, const HwsLog *log);

/* Note that FFmpeg's calls for an instance do not pass through its layers. */
void hws_device_instance_unseen(HwsInstance *instance);

#endif
