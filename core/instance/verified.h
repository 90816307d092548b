/*
 * Remembered passes of 'hwslim doctor --verify': where NVENC has given the same packets through the
 * server as without it. Needs no driver library. Thread-safe.
 *
 * A pass is a small text file. It is kept in the user's state folder, which survives a reboot, and
 * in the runtime folder, which containers share; either copy counts. A file that is damaged, has
 * another format version, or belongs to anyone but this user or root counts as none.
 */
#ifndef CORE_INSTANCE_VERIFIED_H
#define CORE_INSTANCE_VERIFIED_H

#include "core/base/log.h"

/* Overrides the state folder, which is $XDG_STATE_HOME/hwslim or ~/.local/state/hwslim. */
#define HWS_ENV_STATE_DIR "HWSLIM_STATE_DIR"

typedef struct HwsPass {
    const char *gpu_uuid; /* as in HwsGpu */
    const char *driver;   /* as hws_nvml_driver_version() gives it; "" never passes */
    int nvenc_api;        /* that ffmpeg was built for, as 16 * major + minor */
} HwsPass;

bool hws_pass_exists(const HwsPass *pass);

/* Returns 0 if a copy was written, else -errno. Warns if none will survive a reboot. */
int hws_pass_remember(const HwsPass *pass, const HwsLog *log);

/* Remove this user's copies, if there are any. */
void hws_pass_forget(const HwsPass *pass);

#endif
