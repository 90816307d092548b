/* What is collected while a trial runs. trial.c fills it in, and figures.c adds it up. */
#ifndef TOOLS_LOAD_WATCH_H
#define TOOLS_LOAD_WATCH_H

#include "tools/load/fleet.h"

#define MAX_READINGS 4096

typedef struct Readings {
    int64_t values[MAX_READINGS]; /* the latest ones */
    int64_t count;
} Readings;

typedef struct Watch {
    const Settings *settings;
    const Meter *meter;
    Setup setup;
    Trial *trial;
    Fleet fleet;
    int64_t opens, closes; /* the window; 0 until the warm-up's end is known */
    bool open, closed;
    bool all_on_gpu;          /* for a command that reports no frames, */
    int64_t next_look, level; /* when to look at that again, and its memory since it last grew */
    Sample begin[MAX_INSTANCES], end[MAX_INSTANCES];
    Readings memory, decoder_load, encoder_load, first_frames;
    CpuTime cpu;
} Watch;

/* Ignores HWS_UNKNOWN. */
void readings_add(Readings *readings, int64_t value);

/* Call it before the fleet is stopped, as stopping disturbs the last reports. */
void add_up_speed(const Watch *watch, Trial *trial);

/* Call it after the fleet is stopped, when every failure is known. */
void add_up_instances(Watch *watch, Trial *trial);

#endif
