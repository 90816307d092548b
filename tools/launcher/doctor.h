/* What hwslim doctor finds out, and then prints. */
#ifndef TOOLS_LAUNCHER_DOCTOR_H
#define TOOLS_LAUNCHER_DOCTOR_H

#include "core/driver/nvenc.h"
#include "core/driver/nvml.h"
#include "core/options/options.h"
#include "tools/launcher/probe.h"

#define MAX_GPUS 32
#define MAX_FINDINGS 32
#define MAX_CODECS 12
#define MAX_CHECKS (2 + 2 * HWS_NVENC_CODECS)

typedef enum Verdict {
    VERDICT_SAME,
    VERDICT_ABSENT,       /* this ffmpeg was built without what the check needs */
    VERDICT_UNREPEATABLE, /* stock does not repeat its own output, so a difference proves nothing */
    VERDICT_NOT_RUN,      /* there was no room, or stock itself fails */
    VERDICT_FAILED,       /* stock runs, and hwslim or the server does not */
    VERDICT_DIFFERENT,
    VERDICT_COUNT
} Verdict;

extern const char *const verdict_names[VERDICT_COUNT];

/* One job of --verify, run in each way. Figures may be HWS_UNKNOWN. */
typedef struct Check {
    char name[32];
    Verdict verdict;
    char detail[1200]; /* "" if it is the same */
    int64_t memory[WAY_COUNT];
    int64_t stack; /* what the driver grows it to from 0, for an encoder */
} Check;

typedef struct Verification {
    Check checks[MAX_CHECKS];
    int count; /* 0 if this GPU was not verified */
    int nvenc_api;
    bool passed, remembered;
} Verification;

typedef struct Codecs {
    bool known;                    /* false if the GPU was too full to be asked */
    const char *names[MAX_CODECS]; /* ends with NULL */
} Codecs;

typedef struct GpuCheckup {
    HwsGpu gpu;
    HwsMemory memory;
    int64_t default_size, slim_size, slim_stack, server_size; /* of a context */
    Codecs decoders, encoders;
    bool has_room, mps_usable, server_tried, server_works;
    Verification verification;
} GpuCheckup;

/* Something amiss, with its remedy. A fatal one means that hwslim cannot work here. */
typedef struct Finding {
    bool fatal;
    char text[1280];
} Finding;

typedef struct Checkup {
    char driver[80];
    int cuda_version;
    GpuCheckup gpus[MAX_GPUS];
    int gpu_count;
    bool mps_running;

    char ffmpeg[PATH_MAX], ffmpeg_version[64];
    bool ffmpeg_has_cuda, ffmpeg_shared, ffmpeg_reached;

    Finding findings[MAX_FINDINGS];
    int finding_count;
    bool works;
    bool verifying, verified; /* --verify was given, and has passed on every GPU that it tried */
} Checkup;

/* checkup.c */

/* Logs whose messages become findings. */
void checkup_write_problem(void *checkup, HwsLevel level, const char *line);
void checkup_write_note(void *checkup, HwsLevel level, const char *line);
#define PROBLEMS(checkup) (&(const HwsLog){ checkup_write_problem, checkup })
#define NOTES(checkup) (&(const HwsLog){ checkup_write_note, checkup })

void run_checkup(Checkup *checkup, const char *ffmpeg, const HwsOptions *options);

/* checkup_ffmpeg.c: tries the program of this name, with the plugin and with a server. */
void check_ffmpeg(Checkup *checkup, const char *name);

/* verify.c: follows run_checkup(), for the GPU that options name, or else for each. */
void run_verification(Checkup *checkup, const HwsOptions *options);

/* doctor_json.c. With --verify, it leaves out UUIDs and paths. */
void print_checkup_json(const Checkup *checkup);

#endif
