/* All the processes that this one has started, directly or not. Not thread-safe. */
#ifndef TOOLS_DESCENDANTS_H
#define TOOLS_DESCENDANTS_H

#include <sys/types.h>

#include "core/base/util.h"

typedef struct Descendant {
    pid_t pid, parent, group;
    pid_t child;      /* the child of ours that it descends from, or is */
    int64_t cpu_time; /* microseconds, with that of the children that it has waited for */
} Descendant;

/* Handle SIGINT, SIGTERM and SIGHUP, so as to end the descendants before exiting. */
void handle_stop_signals(void (*handler)(int));

/* From now on, an orphan becomes our child and not init's, so it stays a descendant. */
void descendants_adopt(void);

/* An array for the caller to free(). Returns its length, which is 0 if /proc cannot be read. */
int descendants_list(Descendant **list);

/* Whether a process has mapped a file with this text in its path. */
bool process_has_mapped(pid_t pid, const char *text);

/*
 * Send SIGTERM to each descendant, except those in the process groups of asked, which have had it.
 * Kill what is left after patience. Returns when all have ended and have been waited for.
 */
void descendants_end(const pid_t *asked, int asked_count, int64_t patience);

#endif
