/* hwslim doctor's examination of ffmpeg: by itself, with the plugin and with a server. */
#include <stdio.h>
#include <stdlib.h>

#include "tools/launcher/child.h"
#include "tools/launcher/doctor.h"
#include "tools/program.h"

/* It makes a device and nothing else, so it needs no codec. ffmpeg then finds no output. */
#define DEVICE_ONLY "-init_hw_device cuda"

static void try_server(Checkup *checkup, GpuCheckup *gpu)
{
    Outcome outcome;

    probe_run(&outcome, &(Probe){ checkup->ffmpeg, &gpu->gpu, WAY_SERVER, DEVICE_ONLY });
    gpu->server_tried = true;
    if ((gpu->server_works = outcome.on_server))
        gpu->server_size = outcome.memory;
    else
        hws_log(NOTES(checkup), HWS_ERROR, "the server does not work on GPU %d: %s",
                gpu->gpu.device, outcome.cause);
}

/* On a full card the plugin shows itself by reporting why it made no context. */
static void try_plugin(Checkup *checkup)
{
    Outcome outcome;

    probe_run(&outcome,
              &(Probe){ checkup->ffmpeg, &checkup->gpus[0].gpu, WAY_HWSLIM, DEVICE_ONLY });
    if (!(checkup->ffmpeg_reached = outcome.reached)) {
        hws_log(PROBLEMS(checkup), HWS_ERROR,
                "the plugin did not reach ffmpeg. If that is a script or a snap, name the real "
                "program with --ffmpeg. It said: %s",
                outcome.cause);
        return;
    }
    for (int i = 0; i < checkup->gpu_count && !probes_interrupted; i++)
        if (checkup->gpus[i].has_room)
            try_server(checkup, &checkup->gpus[i]);
}

/*
 * Replaces a script of 'hwslim wrap' with its program, as the script's options would override ours.
 */
static void unwrap(char path[PATH_MAX])
{
    char **words = program_is_wrapper(path) ? program_read_wrapper(path) : NULL;

    for (char **word = words; word && *word; word++) {
        if (!word[1])
            snprintf(path, PATH_MAX, "%s", *word);
        free(*word);
    }
    free((void *)words);
}

void check_ffmpeg(Checkup *checkup, const char *name)
{
    const char *path = checkup->ffmpeg, *obstacle;
    char output[4096];
    Program program;

    if (program_find(checkup->ffmpeg, name) < 0) {
        *checkup->ffmpeg = '\0';
        hws_log(PROBLEMS(checkup), HWS_ERROR,
                "cannot find %s. Install ffmpeg, or name it with --ffmpeg", name);
        return;
    }
    unwrap(checkup->ffmpeg);
    program = program_inspect(path);
    checkup->ffmpeg_shared = program.shared_libavutil;
    if (child_run((const char *[]){ path, "-version", NULL }, "", output, sizeof(output),
                  PROBE_PATIENCE) ||
        sscanf(output, "ffmpeg version %63s", checkup->ffmpeg_version) != 1) {
        output[strcspn(output, "\n")] = '\0';
        hws_log(PROBLEMS(checkup), HWS_ERROR,
                "%s does not run as ffmpeg (%.200s). Name one with --ffmpeg", path, output);
        return;
    }
    child_run((const char *[]){ path, "-hide_banner", "-hwaccels", NULL }, "", output,
              sizeof(output), PROBE_PATIENCE);
    if (!(checkup->ffmpeg_has_cuda = strstr(output, "\ncuda\n")))
        hws_log(PROBLEMS(checkup), HWS_ERROR,
                "%s was built without CUDA. Use a build with it, such as Debian's or conda-forge's",
                path);
    else if ((obstacle = program_obstacle(program)))
        hws_log(
            PROBLEMS(checkup), HWS_ERROR,
            "%s %s, so it cannot take the plugin. Use one that is linked against a shared glibc",
            path, obstacle);
    else if (checkup->gpu_count)
        try_plugin(checkup);
}
