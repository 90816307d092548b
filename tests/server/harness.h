/* For tests that act as jobs of a real server, which is ended with the test. */
#ifndef TESTS_SERVER_HARNESS_H
#define TESTS_SERVER_HARNESS_H

#include "server/client/call.h"
#include "server/control.h"
#include "server/operations.h"
#include "tests/test.h"

/* A kernel that inverts a plane: invert(pixels, pitch, width, height). The simulator knows it. */
extern const char test_invert_ptx[];

/* Make hws_driver forward, and join. Returns 0 with the context current, or -errno. */
int test_join(CUcontext *context, void (*lost)(const char *cause));

/* Join without the back end, to speak the wire format directly. Returns the control connection. */
int test_join_raw(void);

/* A new connection to the first server. */
int test_connect(void);

/* The first server's status; its pid is 0 if there is none. */
HwsServerStatus test_server_status(void);

/* Have the servers leave once they have cleaned up after their jobs, and wait for that. */
void test_stop_servers(void);

/* Wait up to a minute for a condition. */
#define EVENTUALLY(condition)                                                                      \
    for (int64_t until = hws_now() + 60 * HWS_SECOND; !(condition); hws_sleep(HWS_MILLISECOND))    \
    CHECK(hws_now() < until)

/* A small H.264 decoder's settings. */
CUVIDDECODECREATEINFO test_decoder_info(void);

#endif
