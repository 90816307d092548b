/* The parts of the forwarding back end. Each sets its entries in the driver table. */
#ifndef SERVER_CLIENT_PARTS_H
#define SERVER_CLIENT_PARTS_H

#include "server/client/forwarding.h"
#include "server/client/link.h"
#include "server/control.h"
#include "server/operations.h"

/* device.c: answers from the servers' descriptions. Returns the number of GPUs, or -errno. */
int hws_remote_learn_devices(const HwsForwarding *job, const HwsLog *log);
void hws_remote_add_devices(HwsDriver *table);

/* context.c: joining and leaving, the threads' context stacks, streams and events. */
void hws_remote_configure(const HwsForwarding *forwarding);
int hws_remote_join(CUcontext *handle, CUdevice device, const int64_t *limits,
                    const HwsOptions *options, const HwsLog *log);
void hws_remote_add_contexts(HwsDriver *table);

void hws_remote_add_memory(HwsDriver *table);
void hws_remote_add_modules(HwsDriver *table);
void hws_remote_add_textures(HwsDriver *table);
void hws_remote_add_decoders(HwsDriver *table);

/* Destroy the textures that were kept for reuse. Call it before any GPU memory goes. */
void hws_remote_drop_textures(void);

/* The same for all textures and without telling the server, once the job has left it. */
void hws_remote_forget_textures(void);

#endif
