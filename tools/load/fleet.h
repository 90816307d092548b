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
    pid_t pid; /* 0 once it has been reaped */
    Pipe progress, errors;
    Instance *instances, *subject; /* its own, and the one that it is reporting on */
    int count;
    Sample incoming;
    Cause cause;       /* the first that its messages have named, */
    char message[240]; /* in this line; else its first or last one */
    bool killed;
} Child;

typedef struct Fleet {
    Instance instances[MAX_INSTANCES];
    Child children[MAX_INSTANCES];
    int count, child_count;
    int64_t started;
    bool stopping;
    char encoder[64];
} Fleet;

/* Returns 0 or -errno. Either way, fleet_stop() must follow. */
int fleet_start(Fleet *fleet, const Settings *settings, const Meter *meter, Setup setup, int count);

/* Read reports for at most this long. */
void fleet_poll(Fleet *fleet, int64_t time);

/* Ask the children to end, and wait for that. Those that take longer than patience are killed. */
void fleet_stop(Fleet *fleet, int64_t patience);

/* The children's proportional set sizes, added up, or HWS_UNKNOWN. */
int64_t fleet_host_memory(const Fleet *fleet);

void instance_fail(Instance *instance, Cause cause, const char *detail);

/* spawn.c */

bool reports_progress(const Settings *settings);

/* In a new child: become instance number, or the worker of count instances. Does not return. */
_Noreturn void become_instance(const Settings *settings, const Meter *meter, Setup setup,
                               int number, int count);

#endif
