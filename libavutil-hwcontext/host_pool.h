#ifndef LIBAVUTIL_HWCONTEXT_HOST_POOL_H
#define LIBAVUTIL_HWCONTEXT_HOST_POOL_H

#include "libavutil-hwcontext/glue.h"

#include <hwslim/transfer.h>

/* Another reference, to drop with hwslim_transfer_pool_free(). */
HwslimHostPool *hws_host_pool_ref(HwslimHostPool *pool);

/* hwslim_transfer_pool_get(), with a choice of log. Returns core's codes. */
int hws_host_pool_get(HwslimHostPool *pool, AVFrame *frame, const HwsLog *log);

#endif
