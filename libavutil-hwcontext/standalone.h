#ifndef LIBAVUTIL_HWCONTEXT_STANDALONE_H
#define LIBAVUTIL_HWCONTEXT_STANDALONE_H

#include "core/instance/link.h"

/* The plugin's copy of core/ if it is in the process, and otherwise our own. Thread-safe. */
const HwsLink *hws_link(void);

#endif
