/*
 * Moving an NVENC structure, with all that it points to, between a job and the server.
 *
 * Packed, it is the structure followed by the target of each carried pointer, depth first and each
 * aligned to 8. A packed pointer says only whether it is NULL. Both ends run the same checks.
 */
#ifndef SERVER_NVENC_MARSHAL_H
#define SERVER_NVENC_MARSHAL_H

#include "server/nvenc/layout.h"

/* The limits of one call: all its bytes, and its SEI messages or AV1 OBUs. */
#define HWS_PACKED_MAX (4 * HWS_MIB)
#define HWS_PAYLOADS_MAX 1024

/* The largest width or height. NVENC's own is 8192. */
#define HWS_ENCODE_SIZE_MAX 16384

#define HWS_WHY_SIZE 200

/* Set the first three fields and zero the rest. */
typedef struct HwsMarshal {
    HwsApi api;
    HwsCodec codec; /* the session's; initialization parameters replace it with theirs */
    uint8_t *packed;

    size_t position;
    bool unpacking;
    void *copies;           /* what unpacking has allocated */
    char why[HWS_WHY_SIZE]; /* after a failure: what was refused */
} HwsMarshal;

/* Check and pack a structure. Returns an NVENCSTATUS. */
int hws_marshal_pack(HwsMarshal *marshal, HwsStruct type, const void *params);

/*
 * Make a checked copy of a packed structure, reading each byte once, since the job may be changing
 * them. Results' pointers are NULL in it. Returns an NVENCSTATUS; call hws_marshal_free() anyway.
 */
int hws_marshal_unpack(HwsMarshal *marshal, HwsStruct type, void **params);
void hws_marshal_free(HwsMarshal *marshal);

/*
 * After the call, take what the driver wrote into the structure and its configuration from the
 * server's copy to the packed one, and from there to the caller's. No pointer is changed.
 */
void hws_marshal_put_results(const HwsMarshal *marshal, HwsStruct type, void *params);
void hws_marshal_take_results(const HwsMarshal *marshal, HwsStruct type, void *params);

#endif
