/* Running a helper program to its end. */
#ifndef TOOLS_LAUNCHER_CHILD_H
#define TOOLS_LAUNCHER_CHILD_H

#include <stddef.h>

#include "core/base/util.h"

/*
 * Run argv[0], a path, with input on its standard input. The start of what it writes to standard
 * output and error comes back in output. Returns its exit status (128 and up for a signal),
 * -ETIMEDOUT after killing it, or another -errno.
 */
int child_run(const char *const *argv, const char *input, char *output, size_t size,
              int64_t timeout);

#endif
