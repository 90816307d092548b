/* hwslim doctor: its arguments, and its findings as text. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "tools/launcher/doctor.h"
#include "tools/launcher/launcher.h"

static const char usage[] =
    "Usage: hwslim doctor [--ffmpeg PATH] [--verify] [--json]\n"
    "\n"
    "Say what each GPU, the driver and ffmpeg can do, and what hwslim saves.\n"
    "It makes a context on each GPU for a moment.\n"
    "\n"
    "  --ffmpeg PATH  the ffmpeg to try (default: the one on PATH)\n"
    "  --verify       also compare the output of stock, hwslim and the server, for decoding,\n"
    "                 scaling and each encoder. It takes about a minute for each GPU\n"
    "  --json         print the findings as JSON\n";

static const char *in_mib(char text[32], int64_t bytes)
{
    if (bytes == HWS_UNKNOWN)
        return "unknown";
    snprintf(text, 32, "%d MiB", hws_mib(bytes));
    return text;
}

static void print_codecs(const char *label, const Codecs *codecs)
{
    printf("  %-8s%s", label, *codecs->names ? "" : codecs->known ? " none" : " unknown");
    for (const char *const *name = codecs->names; *name; name++)
        printf(" %s", *name);
    putchar('\n');
}

static void print_server(const GpuCheckup *gpu)
{
    char size[32];

    if (gpu->server_works)
        printf("  server   works, with one context for all its jobs: %s\n",
               in_mib(size, gpu->server_size));
    else
        printf("  server   %s\n", gpu->server_tried ? "does not work" : "not tried");
}

static void print_check(const Check *check)
{
    printf("  %-24s %-12s", check->name, verdict_names[check->verdict]);
    for (int i = 0; i <= WAY_COUNT; i++) {
        int64_t value = i < WAY_COUNT ? check->memory[i] : check->stack;

        if (value == HWS_UNKNOWN)
            printf(" %6s", "-");
        else
            printf(" %6d", i < WAY_COUNT ? hws_mib(value) : (int)value);
    }
    putchar('\n');
    if (*check->detail)
        printf("    %s\n", check->detail);
}

static void print_verification(const GpuCheckup *gpu)
{
    const Verification *verification = &gpu->verification;

    if (!verification->count)
        return;
    printf("\nGPU %d: one job's output, its MiB with a context of its own or the server's, and "
           "NVENC's stack\n  %-24s %-12s  stock hwslim server  stack\n",
           gpu->gpu.device, "job", "output");
    for (int i = 0; i < verification->count; i++)
        print_check(&verification->checks[i]);
    if (!gpu->encoders.known)
        puts("  NVENC could not be asked what it encodes, so it was not tried.");
    else if (!*gpu->encoders.names)
        puts("  There is no NVENC to try.");
    else if (verification->remembered)
        printf("  The pass is remembered: server=auto now forwards NVENC API %d.%d on this card "
               "and driver.\n",
               verification->nvenc_api >> 4, verification->nvenc_api & 15);
    else
        puts("  No pass is remembered from this run, which server=auto needs to forward NVENC.");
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
    print_codecs("NVDEC", &gpu->decoders);
    print_codecs("NVENC", &gpu->encoders);
    print_server(gpu);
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
    if (!checkup->verifying)
        return;
    for (int i = 0; i < checkup->gpu_count; i++)
        print_verification(&checkup->gpus[i]);
    puts(checkup->verified ? "Verification passed." : "Verification did not pass.");
}

int doctor_main(int argc, char **argv, const HwsOptions *options)
{
    static const struct option flags[] = {
        { "ffmpeg", required_argument, NULL, 'f' },
        { "verify", no_argument, NULL, 'v' },
        { "json", no_argument, NULL, 'j' },
        { "help", no_argument, NULL, 'h' },
        { NULL },
    };
    static Checkup checkup;
    const char *ffmpeg = "ffmpeg";
    bool as_json = false, verify = false;
    int flag;

    while ((flag = getopt_long(argc, argv, "h", flags, NULL)) == 'f' || flag == 'j' ||
           flag == 'v') {
        verify |= flag == 'v';
        as_json |= flag == 'j';
        ffmpeg = flag == 'f' ? optarg : ffmpeg;
    }
    if (flag != -1 || optind != argc) {
        fputs(usage, flag == 'h' ? stdout : stderr);
        return flag == 'h' ? EXIT_SUCCESS : EXIT_USAGE;
    }
    probes_catch_signals();
    run_checkup(&checkup, ffmpeg, options);
    if (verify)
        run_verification(&checkup, options);
    if (probes_interrupted)
        return hws_fail(&hws_stderr, 128 + probes_interrupted, "interrupted");
    (as_json ? print_checkup_json : print_text)(&checkup);
    return (verify ? checkup.verified : checkup.works) ? EXIT_SUCCESS : EXIT_FAILURE;
}
