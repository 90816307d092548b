/* The NVENC functions that go to the server. */
#ifndef SERVER_CLIENT_NVENC_FORWARD_H
#define SERVER_CLIENT_NVENC_FORWARD_H

#include <ffnvcodec/nvEncodeAPI.h>

#include "core/driver/driver.h"

/* Set the table's NVENC entry points. Returns NULL, or why it cannot. */
const char *hws_nvenc_forward_load(HwsDriver *table);

/* Set the forwarded functions in a list of any known version, and leave the others. */
void hws_nvenc_forward(NV_ENCODE_API_FUNCTION_LIST *list);

#endif
