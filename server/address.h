/*
 * Where servers listen: in a folder of the user's alone, inside the runtime folder.
 *
 * A socket's name has the release, the process's view of the GPUs, and a slot. So a job meets only
 * servers that speak its wire format and number the GPUs as it would. Each slot's server has one
 * context: further slots are for other GPUs, other limits, and jobs that find a server full.
 */
#ifndef SERVER_ADDRESS_H
#define SERVER_ADDRESS_H

#include <limits.h>

#include "core/base/log.h"

#define HWS_SERVER_SLOTS 64
#define HWS_SOCKET_SUFFIX ".sock"
#define HWS_SOCKET_NAME_SIZE 80

/* The folder's absolute path, after making it if asked to. Returns 0 or -errno. */
int hws_server_folder(char path[PATH_MAX], bool make, const HwsLog *log);

/* The name of a slot's socket. Returns name. */
const char *hws_server_name(char name[HWS_SOCKET_NAME_SIZE], int slot);

/* Returns a connection to a server of this user's, or -errno. */
int hws_server_connect(const char *folder, const char *name);

/*
 * Returns a listening socket, in place of a stale one; -EADDRINUSE if a server has it; or -errno.
 */
int hws_server_listen(const char *folder, const char *name);

/* Whether the other end of a connection has this process's effective user id. */
bool hws_peer_is_same_user(int socket);

#endif
