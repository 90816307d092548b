/* Running a helper program, and collecting what it writes. */
#ifndef TOOLS_LAUNCHER_CHILD_H
#define TOOLS_LAUNCHER_CHILD_H

#include <sys/types.h>

#include "core/base/util.h"

typedef struct Child {
    pid_t pid;
    int output; /* a file that gets its standard output and error */
} Child;

/* Start argv[0], a path, reading from the descriptor input. Returns 0 or -errno. */
int child_start(Child *child, const char *const *argv, int input);

/* Whether it has ended. It still has to be finished. */
bool child_has_ended(const Child *child);

/*
 * Wait for a started child. The start of what it wrote comes back in output. Returns its exit
 * status (128 and up for a signal), -ETIMEDOUT after killing it, or another -errno.
 */
int child_finish(Child *child, char *output, size_t size, int64_t timeout);

/* Start a child with this text as its input, and finish it. */
int child_run(const char *const *argv, const char *input, char *output, size_t size,
              int64_t timeout);

#endif
