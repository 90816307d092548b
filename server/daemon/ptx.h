/* The sizes of a kernel's parameters, read from its PTX. cuFuncGetParamInfo() needs CUDA 12.4. */
#ifndef SERVER_DAEMON_PTX_H
#define SERVER_DAEMON_PTX_H

#include "server/operations.h"

/*
 * Fill in all of a signature but its id. text is untrusted: size bytes, of which the last is 0.
 * Returns 0, -ENOENT if there is no such kernel, or -EINVAL if its parameters are not understood or
 * are past the limits in operations.h.
 */
int hws_ptx_signature(HwsSignature *signature, const char *text, size_t size, const char *name);

#endif
