/* How an instance gets a GPU. Thread-safe. */
#ifndef CORE_INSTANCE_ADMISSION_H
#define CORE_INSTANCE_ADMISSION_H

#include "core/instance/instance.h"

/*
 * Choose a GPU by the device option, or else by index, and wait until min_free is met. An instance
 * is admitted to a GPU once, unless again is set, and device=auto chooses once. options are the
 * instance's, with those of one device laid over them. Returns 0, or -errno having logged and
 * recorded the failure.
 */
int hws_instance_admit(HwsInstance *instance, HwsSeat **seat, const HwsOptions *options, int index,
                       bool again, const HwsLog *log);

/* There is a context now: the claim made at admission shrinks by what it took, and soon lapses. */
void hws_seat_settle(HwsInstance *instance, HwsSeat *seat, int64_t used);

#endif
