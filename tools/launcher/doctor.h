/* What hwslim doctor finds out, and then prints. */
#ifndef TOOLS_LAUNCHER_DOCTOR_H
#define TOOLS_LAUNCHER_DOCTOR_H

#include "core/driver/nvenc.h"
#include "core/driver/nvml.h"
#include "core/options/options.h"

#define MAX_GPUS 32
#define MAX_FINDINGS 32
#define MAX_CODECS 12

typedef struct GpuCheckup {
    HwsGpu gpu;
    HwsMemory memory;
    int64_t default_size, slim_size, slim_stack;             /* of a context */
    const char *decoders[MAX_CODECS], *encoders[MAX_CODECS]; /* each ends with NULL */
    bool mps_usable;
} GpuCheckup;

/* Something amiss, with its remedy. A fatal one means that hwslim cannot work here. */
typedef struct Finding {
    bool fatal;
    char text[512];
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
} Checkup;

void run_checkup(Checkup *checkup, const char *ffmpeg, const HwsOptions *options);

#endif
