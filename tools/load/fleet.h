/* The child processes of one trial, and what they report of their instances. */
#ifndef TOOLS_LOAD_FLEET_H
#define TOOLS_LOAD_FLEET_H

#include <sys/types.h>

#include "tools/load/load.h"

typedef struct Sample {
    int64_t time; /* 0 if there is none yet */
    int64_t frames, position;
} Sample;

typedef struct Instance {
    bool ended;
    Cause cause;
    char detail[240];
    Sample first, last; /* with at least one frame */
} Instance;

typedef struct Pipe {
    int fd; /* -1 once it has ended */
    char line[512];
    size_t length;
} Pipe;

typedef struct Child {
    pid_t pid; /* also its process group */
    Pipe progress, errors;
    Instance *instances, *subject; /* its own, and the one that it is reporting on */
    int count;
    Sample incoming;
    Cause cause;       /* the first thing known to have run out, */
    char message[240]; /* and the words for it; else its most telling message */
    bool reaped, settled, asked, killed;
    int status;
} Child;

typedef struct Fleet {
    Instance instances[MAX_INSTANCES];
    Child children[MAX_INSTANCES];
    int count, child_count;
    int64_t started, started_wall; /* on the monotonic clock, and since 1970 */
    bool under_hwslim, stopping;
    bool troubled; /* a child may have failed since the status records were read */
    char encoder[64];
} Fleet;

/* fleet.c */

/* Returns 0 or -errno. Either way, fleet_stop() must follow. */
int fleet_start(Fleet *fleet, const Settings *settings, const Meter *meter, Setup setup, int count);

/* Read reports for at most this long. */
void fleet_poll(Fleet *fleet, int64_t time);

/*
 * Ask the children to end, then whatever they have left behind, servers included, and wait for
 * that. Those that take longer than patience are killed.
 */
void fleet_stop(Fleet *fleet, int64_t patience);

/* How many running children have mapped a file with this text in its path, or have a descendant
 * that has. */
int fleet_count_mapping(const Fleet *fleet, const char *text);

/* reports.c */

void instance_fail(Instance *instance, Cause cause, const char *detail);

/* Take a line of a child's standard error, or of its progress. */
void take_message(Fleet *fleet, Child *child, const char *line);
void take_progress(Fleet *fleet, Child *child, const char *line);

/* Take the causes that jobs under hwslim have published for 'hwslim status'. */
void take_published_failures(Fleet *fleet);

/* How many jobs in the runtime folder use a server. */
int count_jobs_on_servers(void);

#endif
