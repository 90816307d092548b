#ifndef TOOLS_LAUNCHER_SERVER_H
#define TOOLS_LAUNCHER_SERVER_H

#include "core/options/options.h"

/* hwslim server. It gets the arguments from its own name on, and returns an exit status. */
int server_main(int argc, char **argv, const HwsOptions *options);

/* The actions that become a server. They return only an exit status. */
int server_run(void);
int server_detach(const char *slot, const char *name);

#endif
