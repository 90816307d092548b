/* hwslim doctor: its arguments and its output. */
#include <getopt.h>
#include <stdlib.h>

#include "core/base/json.h"
#include "tools/launcher/doctor.h"
#include "tools/launcher/launcher.h"

static const char usage[] =
    "Usage: hwslim doctor [--ffmpeg PATH] [--json]\n"
    "\n"
    "Say what each GPU, the driver and ffmpeg can do, and what hwslim saves.\n"
    "It makes a context on each GPU for a moment.\n"
    "\n"
    "  --ffmpeg PATH  the ffmpeg to try (default: the one on PATH)\n"
    "  --json         print the findings as JSON\n";

static const char *in_mib(char text[32], int64_t bytes)
{
    if (bytes == HWS_UNKNOWN)
        return "unknown";
    snprintf(text, 32, "%d MiB", hws_mib(bytes));
    return text;
}

static void print_codecs(const char *label, const char *const *names)
{
    printf("  %-8s%s", label, *names ? "" : " none");
    for (; *names; names++)
        printf(" %s", *names);
    putchar('\n');
}

static void print_gpu(const Checkup *checkup, const GpuCheckup *gpu)
{
    char a[32], b[32];

    printf("GPU %d: %s, compute capability %d.%d\n", gpu->gpu.device, gpu->gpu.name,
           gpu->gpu.capability / 10, gpu->gpu.capability % 10);
    printf("  UUID     %s\n", gpu->gpu.uuid);
    printf("  memory   %s free of %s\n", in_mib(a, gpu->memory.free), in_mib(b, gpu->memory.total));
    printf("  context  %s by default, %s under hwslim", in_mib(a, gpu->default_size),
           in_mib(b, gpu->slim_size));
    if (gpu->slim_stack != HWS_UNKNOWN)
        printf(" (stack_size=%d)", (int)gpu->slim_stack);
    putchar('\n');
    print_codecs("NVDEC", gpu->decoders);
    print_codecs("NVENC", gpu->encoders);
    printf("  MPS      %s\n", !gpu->mps_usable       ? "not usable"
                              : checkup->mps_running ? "usable, and running"
                                                     : "usable; 'hwslim mps start' starts it");
}

static void print_text(const Checkup *checkup)
{
    if (checkup->cuda_version)
        printf("Driver: %s, CUDA %d.%d\n", *checkup->driver ? checkup->driver : "release unknown",
               checkup->cuda_version / 1000, checkup->cuda_version % 1000 / 10);
    for (int i = 0; i < checkup->gpu_count; i++)
        print_gpu(checkup, &checkup->gpus[i]);
    if (*checkup->ffmpeg_version) {
        printf("ffmpeg: %s, version %s\n", checkup->ffmpeg, checkup->ffmpeg_version);
        printf("  CUDA     %s\n", checkup->ffmpeg_has_cuda ? "yes" : "no");
        printf("  plugin   %s\n", !checkup->ffmpeg_reached ? "not seen to reach it"
                                  : checkup->ffmpeg_shared
                                      ? "reaches it"
                                      : "reaches it; options go in -o, not on devices");
    }
    for (int i = 0; i < checkup->finding_count; i++)
        printf("%s: %s.\n", checkup->findings[i].fatal ? "Problem" : "Note",
               checkup->findings[i].text);
    puts(checkup->works ? "hwslim works here."
                        : "hwslim cannot work here until the problems are solved.");
}

static void write_codecs(HwsJson *json, const char *key, const char *const *names)
{
    hws_json_open(json, key, '[');
    for (; *names; names++)
        hws_json_string(json, NULL, *names);
    hws_json_close(json, ']');
}

static void write_gpu(HwsJson *json, const GpuCheckup *gpu)
{
    hws_json_open(json, NULL, '{');
    hws_json_integer(json, "index", gpu->gpu.device);
    hws_json_string(json, "name", gpu->gpu.name);
    hws_json_string(json, "uuid", gpu->gpu.uuid);
    hws_json_integer(json, "compute_capability", gpu->gpu.capability);
    hws_json_integer(json, "free_bytes", gpu->memory.free);
    hws_json_integer(json, "total_bytes", gpu->memory.total);
    hws_json_integer(json, "default_context_bytes", gpu->default_size);
    hws_json_integer(json, "hwslim_context_bytes", gpu->slim_size);
    hws_json_integer(json, "stack_size", gpu->slim_stack);
    write_codecs(json, "nvdec", gpu->decoders);
    write_codecs(json, "nvenc", gpu->encoders);
    hws_json_bool(json, "mps_usable", gpu->mps_usable);
    hws_json_close(json, '}');
}

static void print_json(const Checkup *checkup)
{
    HwsJson json = { .file = stdout };

    hws_json_open(&json, NULL, '{');
    hws_json_integer(&json, "format_version", 1);
    hws_json_bool(&json, "works", checkup->works);
    hws_json_string(&json, "driver", *checkup->driver ? checkup->driver : NULL);
    hws_json_integer(&json, "cuda_version",
                     checkup->cuda_version ? checkup->cuda_version : HWS_UNKNOWN);
    hws_json_bool(&json, "mps_running", checkup->mps_running);
    hws_json_open(&json, "gpus", '[');
    for (int i = 0; i < checkup->gpu_count; i++)
        write_gpu(&json, &checkup->gpus[i]);
    hws_json_close(&json, ']');
    hws_json_open(&json, "ffmpeg", '{');
    hws_json_string(&json, "path", *checkup->ffmpeg ? checkup->ffmpeg : NULL);
    hws_json_string(&json, "version", *checkup->ffmpeg_version ? checkup->ffmpeg_version : NULL);
    hws_json_bool(&json, "has_cuda", checkup->ffmpeg_has_cuda);
    hws_json_bool(&json, "shared_libavutil", checkup->ffmpeg_shared);
    hws_json_bool(&json, "reached", checkup->ffmpeg_reached);
    hws_json_close(&json, '}');
    hws_json_open(&json, "findings", '[');
    for (int i = 0; i < checkup->finding_count; i++) {
        hws_json_open(&json, NULL, '{');
        hws_json_bool(&json, "fatal", checkup->findings[i].fatal);
        hws_json_string(&json, "text", checkup->findings[i].text);
        hws_json_close(&json, '}');
    }
    hws_json_close(&json, ']');
    hws_json_close(&json, '}');
}

int doctor_main(int argc, char **argv, const HwsOptions *options)
{
    static const struct option flags[] = {
        { "ffmpeg", required_argument, NULL, 'f' },
        { "json", no_argument, NULL, 'j' },
        { "help", no_argument, NULL, 'h' },
        { NULL },
    };
    static Checkup checkup;
    const char *ffmpeg = "ffmpeg";
    bool as_json = false;
    int flag;

    while ((flag = getopt_long(argc, argv, "h", flags, NULL)) == 'f' || flag == 'j') {
        as_json |= flag == 'j';
        ffmpeg = flag == 'f' ? optarg : ffmpeg;
    }
    if (flag != -1 || optind != argc) {
        fputs(usage, flag == 'h' ? stdout : stderr);
        return flag == 'h' ? EXIT_SUCCESS : EXIT_USAGE;
    }
    run_checkup(&checkup, ffmpeg, options);
    (as_json ? print_json : print_text)(&checkup);
    return checkup.works ? EXIT_SUCCESS : EXIT_FAILURE;
}
