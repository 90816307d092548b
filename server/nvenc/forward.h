/* In a job: the NVENC functions that go to the server. */
#ifndef SERVER_NVENC_FORWARD_H
#define SERVER_NVENC_FORWARD_H

#include <ffnvcodec/nvEncodeAPI.h>

/* Set their entries in a list of any known version, and leave the others. */
void hws_nvenc_forward(NV_ENCODE_API_FUNCTION_LIST *list);

#endif
