/* What the installed release of the driver can do. */
#ifndef CORE_DRIVER_RELEASE_H
#define CORE_DRIVER_RELEASE_H

#include "core/driver/driver.h"

/*
 * Whether a decoder keeps its pictures when it is given more surfaces. libcuda and libnvcuvid must
 * be loaded. Thread-safe.
 */
bool hws_release_grows_decoders(const HwsDriver *driver);

#endif
