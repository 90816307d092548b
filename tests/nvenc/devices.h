/* The two ways to the simulated encoder that the tests compare. */
#ifndef TESTS_NVENC_DEVICES_H
#define TESTS_NVENC_DEVICES_H

#include "tests/nvenc/client.h"

/* A context of this process's own. */
const Device *own_device(void);

/* Run "hwslim server run" as a child. Skips the test on a real GPU. */
void start_server(void);

/* Make this process a job of that server. */
const Device *served_device(void);

/* Why the server ended this job. Waits until it has. */
const char *cause_of_end(void);

/* Leave the server, and stop it. It must exit cleanly, with nothing left in the driver. */
void stop_server(void);

/* How many lines of the simulator's log start with this. */
int logged(const char *start);

#endif
