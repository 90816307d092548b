/*
 * The layer for NVENC sessions: it names the cause when one cannot be set up, and counts an
 * estimate of its memory. Calls for one session must not overlap. All return an NVENCSTATUS.
 *
 * The fields of NVENC's structures that are read here have the same offsets from API 11.1 to 13.0.
 */
#ifndef CORE_INSTANCE_ENCODER_H
#define CORE_INSTANCE_ENCODER_H

#include <ffnvcodec/nvEncodeAPI.h>

#include "core/instance/instance.h"

typedef struct HwsEncoder {
    HwsInstance *instance;                    /* holds a reference */
    const NV_ENCODE_API_FUNCTION_LIST *below; /* must outlive the session */
    void *handle;
    CUcontext context;
    int64_t charged;
} HwsEncoder;

/*
 * Open a session on a CUDA context. *handle is as the driver sets it; *encoder is NULL on failure.
 */
NVENCSTATUS hws_encoder_open(HwsEncoder **encoder, HwsInstance *instance,
                             const NV_ENCODE_API_FUNCTION_LIST *below,
                             NV_ENC_OPEN_ENCODE_SESSION_EX_PARAMS *params, void **handle);

NVENCSTATUS hws_encoder_initialize(HwsEncoder *encoder, NV_ENC_INITIALIZE_PARAMS *params);
NVENCSTATUS hws_encoder_create_input(HwsEncoder *encoder, NV_ENC_CREATE_INPUT_BUFFER *params);

/* For another call's status: explain it if it is a lack of memory for what. Returns it. */
NVENCSTATUS hws_encoder_check(HwsEncoder *encoder, NVENCSTATUS status, const char *what);

/* Count the session toward another instance from now on, if it fits under that one's cap. */
NVENCSTATUS hws_encoder_transfer(HwsEncoder *encoder, HwsInstance *instance);

/* Close the session and free encoder. */
NVENCSTATUS hws_encoder_close(HwsEncoder *encoder);

#endif
