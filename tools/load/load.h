/*
 * hwslim load. A trial runs some instances in child processes, under one setup, and watches them;
 * a series is the trials of one setup.
 */
#ifndef TOOLS_LOAD_LOAD_H
#define TOOLS_LOAD_LOAD_H

#include <signal.h>
#include <stdio.h>

#include "core/driver/nvml.h"
#include "core/options/options.h"
#include "tools/program.h"

#define MAX_INSTANCES 1024
#define MAX_TRIALS 64

/* Children report on this descriptor, in the format of ffmpeg's -progress. */
#define PROGRESS_FD 3

typedef enum Setup { SETUP_STOCK, SETUP_TUNED, SETUP_HWSLIM, SETUP_COUNT } Setup;

typedef enum Cause {
    CAUSE_NONE,
    CAUSE_MEMORY,
    CAUSE_SESSIONS,
    CAUSE_DECODER,
    CAUSE_ENCODER,
    CAUSE_CPU,
    CAUSE_HOST_MEMORY,
    CAUSE_SPEED, /* behind real time, with nothing seen to be saturated */
    CAUSE_NO_NVENC,
    CAUSE_TIMEOUT,
    CAUSE_CRASH,
    CAUSE_OTHER,
    CAUSE_COUNT
} Cause;

extern const char *const setup_names[SETUP_COUNT], *const cause_names[CAUSE_COUNT];

typedef struct Settings {
    HwsOptions options;
    int instances;
    int64_t duration, timeout;
    int64_t free;    /* what --free leaves, or 0 */
    unsigned setups; /* a bit for each one to run */
    bool max, force, json, paced;
    const char *svg;

    char **command; /* NULL for instances on threads, which the rest describes */
    const char *input, *encoder;
    int width, height;
    int worker; /* the Setup to run as a child, or -1 */
} Settings;

/* Sizes are bytes and times microseconds; those and the loads may be HWS_UNKNOWN, and rates NaN. */
typedef struct Trial {
    int instances, failed;
    struct {
        int count;
        char example[240];
    } failures[CAUSE_COUNT];
    int64_t steady, peak, host_memory;
    int64_t first_frame_median, first_frame_slowest;
    double total_fps, slowest_fps;
    double total_speed, slowest_speed; /* seconds of video a second */
    bool timed, real_time;
    bool overlapped; /* all the instances were running while it was measured */
    bool disturbed;
    int64_t cpu_load, decoder_load, encoder_load;
    char encoder[64];
} Trial;

typedef struct Series {
    Setup setup;
    Trial trials[MAX_TRIALS];
    int count;
    int headline; /* the trial to show, or -1 */
    int max;      /* with --max: how many fit, */
    Cause limit;  /* and what ran out with one more */
} Series;

/* The GPU under test. */
typedef struct Meter {
    HwsGpu gpu;
    char driver[80];
    bool has_nvml;
    CUcontext context; /* to hold memory, or to ask CUDA in place of NVML */
    HwsMemory baseline;
    int64_t other_processes;
} Meter;

typedef struct Report {
    const Settings *settings;
    const Meter *meter;
    Series series[SETUP_COUNT];
    int count;
} Report;

extern volatile sig_atomic_t interrupted;

/* arguments.c: returns -1 to go on, or an exit status. */
int parse_arguments(Settings *settings, int argc, char **argv);

/* meter.c. Those that return int give 0 or -errno, having said why. */
int meter_open(Meter *meter, const Settings *settings);
int meter_start(Meter *meter, const Settings *settings);
int64_t meter_used(const Meter *meter);
void meter_close(Meter *meter);
/* The bytes on the line of a file in /proc that starts with key, or HWS_UNKNOWN. */
int64_t meter_read_host(const char *path, const char *key);

/* trial.c: fails only if it could not be run at all. */
int run_trial(Trial *trial, const Settings *settings, const Meter *meter, Setup setup,
              int instances);

/* series.c */
int run_series(Series *series, const Settings *settings, const Meter *meter, Setup setup);

/* source.c: sets settings->input, if need be, and checks it and the encoder. */
int prepare_pipeline(Settings *settings, const Meter *meter);

/* worker.c: the child that runs instances on threads. Returns an exit status. */
int run_worker(const Settings *settings);

/* output.c and chart.c */
void print_table(const Report *report);
void print_json(const Report *report);
void write_chart(FILE *file, const Report *report);

#endif
