/*
 * What FFmpeg calls in place of the driver. A wrapper finds the instance that a call belongs to,
 * and hands it to that instance's layers in core/.
 */
#ifndef PLUGIN_WRAPPERS_H
#define PLUGIN_WRAPPERS_H

#include "core/driver/driver.h"

/* Each has entries for one library's calls. A call without one goes straight to the back end. */
extern const HwsDriver hws_cuda_wrappers, hws_nvdec_wrappers, hws_nvenc_wrappers;

#endif
