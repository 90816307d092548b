/*
 * hwslim load. A trial runs some instances in child processes, under one setup, and watches them;
 * a series is the trials of one setup.
 */
#ifndef TOOLS_LOAD_LOAD_H
#define TOOLS_LOAD_LOAD_H

#include <signal.h>
#include <stdio.h>

#include "core/command/command.h"
#include "core/driver/nvml.h"
#include "core/options/options.h"
#include "tools/program.h"

#define MAX_INSTANCES 1024
#define MAX_TRIALS 64

/* Children report on this descriptor, in the format of ffmpeg's -progress. */
#define PROGRESS_FD 3

typedef enum Setup { SETUP_STOCK, SETUP_TUNED, SETUP_HWSLIM, SETUP_SERVER, SETUP_COUNT } Setup;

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
    int64_t free;     /* what --free leaves, or 0 */
    unsigned setups;  /* a bit for each one to run */
    bool compare_all; /* --compare was given without a list */
    bool max, force, json, paced;
    const char *svg;

    char **given_command; /* as it was typed */
    char **command;       /* without hwslim; NULL for instances on threads */
    bool is_ffmpeg;
    HwsCommand ffmpeg; /* the command, if it is ffmpeg's */

    /* These describe instances on threads. */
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
    bool not_stock;   /* it should have run without hwslim, but a process had the plugin */
    int on_server;    /* how many instances used a server */
    double cpu_cores; /* that the instances and their servers kept busy */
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

/* host.c. Sizes are bytes, or HWS_UNKNOWN. */

typedef struct CpuTime {
    int64_t when;
    int64_t busy, total; /* the machine's, in ticks */
    int64_t ours;        /* microseconds that our descendants have used */
    int processes;       /* how many descendants there are */
} CpuTime;

/* What can still be taken, of the machine's memory and within a container's limit. */
int64_t host_available_memory(void);
/* The proportional set sizes of our descendants, added up. */
int64_t host_used_memory(void);
CpuTime host_cpu_time(void);

/* guard.c */

/* Returns 0 or -errno in a new process. The calling one waits for it, and exits with its status. */
int guard_start(void);

/*
 * unwrap.c: moves the options of a launcher or wrapper in settings->command to settings->options.
 */
void unwrap_command(Settings *settings);

/* spawn.c */

bool reports_progress(const Settings *settings);
/* A setup's value of the server option. */
int64_t server_choice(const Settings *settings, Setup setup);
/* What an instance is called in 'hwslim status', unless the options name it. */
void instance_name(char name[HWS_NAME_SIZE], pid_t measurer, int number);
/* In a new child: become instance number, or the worker of count instances. Does not return. */
_Noreturn void become_instance(const Settings *settings, const Meter *meter, Setup setup,
                               int number, int count);

/* trial.c: fails only if it could not be run at all. */
int run_trial(Trial *trial, const Settings *settings, const Meter *meter, Setup setup,
              int instances);

/* series.c: returns 0, -errno, or 1 having said why the setup cannot be measured. */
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
