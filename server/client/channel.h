/* The job's end of a channel. The link owns them, and hands them out. */
#ifndef SERVER_CLIENT_CHANNEL_H
#define SERVER_CLIENT_CHANNEL_H

#include "server/client/call.h"

struct HwsChannel {
    bool taken;
    int socket;
    uint8_t *bulk;
    uint8_t request[HWS_MAX_REQUEST];
};

/* Make a channel, and send its other end to the server. Never blocks. Returns 0 or -errno. */
int hws_channel_open(HwsChannel **channel, int control);

/* Sets *channel to NULL, and accepts that. */
void hws_channel_close(HwsChannel **channel);

/* Give back the pages behind the first size bytes of bulk, after a large transfer that is rare. */
void hws_channel_trim(HwsChannel *channel, size_t size);

#endif
