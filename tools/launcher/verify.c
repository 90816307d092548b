/* hwslim doctor --verify: the same jobs as stock, under hwslim and through a server. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/instance/gate.h"
#include "core/instance/verified.h"
#include "tools/launcher/child.h"
#include "tools/launcher/doctor.h"

/* How often stock must repeat its output before a difference counts as ours. */
#define REPEATS 3
/* What a job may need beyond a default context, with some left for the jobs that are running. */
#define ROOM (256 * HWS_MIB)
#define UNMEASURED_CONTEXT (768 * HWS_MIB)

/* With more threads, stock could ask NVDEC for too many surfaces. */
#define INPUT "-threads 2 -analyzeduration 1 -fpsprobesize 0 -f nut -i pipe:0 "
#define CUDA_INPUT "-hwaccel cuda -hwaccel_output_format cuda " INPUT
#define OUTPUT " -flush_packets 1 -f framemd5 pipe:1"

const char *const verdict_names[VERDICT_COUNT] = { "same",    "absent", "unrepeatable",
                                                   "not_run", "failed", "different" };

typedef struct Verifier {
    Checkup *checkup;
    GpuCheckup *gpu;
    char clip[1 << 20];
    size_t clip_size;
    Outcome stock, other;
} Verifier;

/* Every FFmpeg has the last of these encoders, and every NVDEC decodes it. */
static int make_clip(Verifier *verifier)
{
    static const char *const encoders[] = { "libx264", "libopenh264", "mpeg2video" };
    int fd = memfd_create("clip", 0), status = -1;
    char target[32], output[512] = "";
    ssize_t size = 0;

    snprintf(target, sizeof(target), "/proc/self/fd/%d", fd);
    for (int i = 0; i < HWS_COUNT(encoders) && fd >= 0 && status; i++) {
        /* clang-format off */
        const char *argv[] = {
            verifier->checkup->ffmpeg, "-v", "error", "-y", "-f", "lavfi",
            "-i", "testsrc2=size=640x360:rate=24:duration=2,format=yuv420p",
            "-c:v", encoders[i], "-b:v", "600k", "-g", "24", "-f", "nut", target, NULL
        };
        /* clang-format on */
        status = child_run(argv, "", output, sizeof(output), PROBE_PATIENCE);
    }
    if (!status)
        size = pread(fd, verifier->clip, sizeof(verifier->clip), 0);
    if (fd >= 0)
        close(fd);
    verifier->clip_size = (size_t)HWS_MAX(size, 0);
    if (size <= 0)
        return hws_fail(NOTES(verifier->checkup), -EIO,
                        "this ffmpeg cannot make a clip to verify with (%.*s). It needs lavfi, the "
                        "NUT format and a video encoder such as mpeg2video",
                        (int)strcspn(output, "\n"), output);
    return 0;
}

/* kind is "filter" or "encoder". ffmpeg's help on one that it has starts with that word. */
static bool ffmpeg_has(const Checkup *checkup, const char *kind, const char *name)
{
    char topic[64], output[64];

    snprintf(topic, sizeof(topic), "%s=%s", kind, name);
    child_run((const char *[]){ checkup->ffmpeg, "-v", "quiet", "-h", topic, NULL }, "", output,
              sizeof(output), PROBE_PATIENCE);
    return !strncasecmp(output, kind, strlen(kind));
}

/* Runs a job if the GPU has room for it beside what others use and have claimed. */
static void run_job(Verifier *verifier, Outcome *outcome, Probe *probe, Way way)
{
    const GpuCheckup *gpu = verifier->gpu;
    int64_t need = ROOM + (gpu->default_size > 0 ? gpu->default_size : UNMEASURED_CONTEXT);
    HwsClaim claim = { 0 };
    HwsOptions options;
    HwsGpu admitted;

    hws_options_init(&options);
    options.value[HWS_OPT_MIN_FREE] = need;
    if (gpu->memory.free != HWS_UNKNOWN &&
        hws_gate_admit(&claim, &admitted, &options, gpu->gpu.device,
                       &(HwsWait){ hws_now() + HWS_SECOND }, NULL) < 0) {
        *outcome =
            (Outcome){ -ENOMEM, .memory = HWS_UNKNOWN, .stack = HWS_UNKNOWN, .lacked_room = true };
        snprintf(outcome->cause, sizeof(outcome->cause),
                 "it needs %d MiB free, so as to leave running jobs alone. Stop a job",
                 hws_mib(need));
        return;
    }
    probe->way = way;
    probe_run(outcome, probe);
    hws_claim_drop(&claim);
}

/* The next line of checksums from *text on, or NULL. Those of the global header count too. */
static const char *next_checksum(const char **text)
{
    while (**text) {
        const char *line = *text;

        *text += strcspn(line, "\n");
        *text += **text == '\n';
        if (hws_starts_with(line, "0,") || hws_starts_with(line, "#extradata"))
            return line;
    }
    return NULL;
}

typedef struct Difference {
    int lines, different; /* in the first output */
    bool same_length;
} Difference;

static Difference compare(const char *first, const char *second)
{
    Difference result = { .same_length = true };

    for (const char *a, *b; (a = next_checksum(&first)); result.lines++) {
        result.same_length &= (b = next_checksum(&second)) != NULL;
        result.different += !b || strncmp(a, b, strcspn(a, "\n") + 1) != 0;
    }
    result.same_length &= !next_checksum(&second);
    return result;
}

/* The worst verdict stands. */
static void judge(Check *check, Verdict verdict, Way way, const char *detail)
{
    if (verdict <= check->verdict)
        return;
    check->verdict = verdict;
    snprintf(check->detail, sizeof(check->detail), "%s: %s", way_names[way], detail);
}

static void judge_difference(Verifier *verifier, Check *check, Probe *probe, Way way,
                             Difference difference)
{
    char detail[96];

    for (int i = 0; i < REPEATS && difference.same_length && !probes_interrupted; i++) {
        run_job(verifier, &verifier->other, probe, WAY_STOCK);
        if (!verifier->other.status &&
            compare(verifier->stock.output, verifier->other.output).different) {
            judge(check, VERDICT_UNREPEATABLE, WAY_STOCK,
                  "its own output changes from run to run, so there is nothing to compare with");
            return;
        }
    }
    snprintf(detail, sizeof(detail), "%d of stock's %d checksums differ%s", difference.different,
             difference.lines, difference.same_length ? "" : ", and so does their number");
    judge(check, VERDICT_DIFFERENT, way, detail);
}

static void compare_way(Verifier *verifier, Check *check, Probe *probe, Way way)
{
    Outcome *outcome = &verifier->other;
    Difference difference;

    run_job(verifier, outcome, probe, way);
    check->memory[way] = outcome->memory;
    if (outcome->nvenc_api)
        verifier->gpu->verification.nvenc_api = outcome->nvenc_api;
    difference = compare(verifier->stock.output, outcome->output);
    if (outcome->status)
        judge(check, outcome->lacked_room ? VERDICT_NOT_RUN : VERDICT_FAILED, way, outcome->cause);
    else if (!outcome->reached || outcome->on_server != (way == WAY_SERVER))
        judge(check, VERDICT_FAILED, way, "the job's report says that it did not run that way");
    else if (difference.different || !difference.same_length)
        judge_difference(verifier, check, probe, way, difference);
}

/* kind and name say what ffmpeg must have for it, as for ffmpeg_has(). */
static void run_check(Verifier *verifier, const char *title, const char *kind, const char *name,
                      const char *arguments)
{
    Verification *verification = &verifier->gpu->verification;
    Check *check = &verification->checks[verification->count++];
    const Outcome *stock = &verifier->stock;
    Probe probe = { verifier->checkup->ffmpeg, &verifier->gpu->gpu, .arguments = arguments,
                    .input = verifier->clip, .input_size = verifier->clip_size };

    *check = (Check){ .memory = { HWS_UNKNOWN, HWS_UNKNOWN, HWS_UNKNOWN }, .stack = HWS_UNKNOWN };
    snprintf(check->name, sizeof(check->name), "%s", title);
    if (probes_interrupted) {
        judge(check, VERDICT_NOT_RUN, WAY_STOCK, "interrupted");
        return;
    }
    if (!ffmpeg_has(verifier->checkup, kind, name)) {
        judge(check, VERDICT_ABSENT, WAY_STOCK, "this ffmpeg was built without it");
        return;
    }
    if (isatty(STDERR_FILENO))
        fprintf(stderr, "hwslim: GPU %d: verifying %s\n", verifier->gpu->gpu.device, title);
    run_job(verifier, &verifier->stock, &probe, WAY_STOCK);
    check->memory[WAY_STOCK] = stock->memory;
    if (stock->status || compare(stock->output, "").lines < 2)
        judge(check, VERDICT_NOT_RUN, WAY_STOCK, stock->cause);
    else if (stock->had_plugin)
        judge(check, VERDICT_NOT_RUN, WAY_STOCK,
              "this ffmpeg runs under hwslim already. Name the real program with --ffmpeg");
    if (check->verdict)
        return;
    for (Way way = WAY_HWSLIM; way < WAY_COUNT && !probes_interrupted; way++)
        compare_way(verifier, check, &probe, way);
    if (!strcmp(kind, "encoder") && !probes_interrupted) {
        probe.options = "stack_size=0";
        run_job(verifier, &verifier->other, &probe, WAY_HWSLIM);
        check->stack = verifier->other.status ? HWS_UNKNOWN : verifier->other.stack;
    }
}

/* Lookahead and adaptive quantisation run NVENC's own kernels. The preset chooses B-frames. */
static void check_encoder(Verifier *verifier, const char *codec, bool can_scale)
{
    char name[16], title[32], arguments[512];

    snprintf(name, sizeof(name), "%s_nvenc", codec);
    snprintf(title, sizeof(title), "%s, CUDA frames", name);
    snprintf(arguments, sizeof(arguments), "%s -c:v %s -rc-lookahead 8 -spatial-aq 1" OUTPUT,
             can_scale ? CUDA_INPUT "-vf scale_cuda=320:180" : "-extra_hw_frames 16 " CUDA_INPUT,
             name);
    run_check(verifier, title, "encoder", name, arguments);
    snprintf(title, sizeof(title), "%s, host frames", name);
    snprintf(
        arguments, sizeof(arguments),
        INPUT
        "-s 320x180 -c:v %s -tune ll -b:v 1M -flags +global_header -force_key_frames 0.5" OUTPUT,
        name);
    run_check(verifier, title, "encoder", name, arguments);
}

/*
 * A pass lets server=auto forward NVENC, so it takes proof for every encoder that could be tried.
 */
static void conclude(Checkup *checkup, GpuCheckup *gpu)
{
    Verification *verification = &gpu->verification;
    HwsPass pass = { gpu->gpu.uuid, checkup->driver, verification->nvenc_api };
    Verdict worst = gpu->encoders.known && !probes_interrupted ? VERDICT_SAME : VERDICT_NOT_RUN;

    for (int i = 0; i < verification->count; i++)
        worst = HWS_MAX(worst, verification->checks[i].verdict);
    verification->passed = worst <= VERDICT_UNREPEATABLE;
    if (!pass.nvenc_api || probes_interrupted)
        return;
    if (worst <= VERDICT_ABSENT)
        verification->remembered = hws_pass_remember(&pass, NOTES(checkup)) >= 0;
    else if (worst >= VERDICT_FAILED)
        hws_pass_forget(&pass);
}

static void verify_gpu(Verifier *verifier)
{
    const Verification *verification = &verifier->gpu->verification;
    bool can_scale;

    run_check(verifier, "decoding", "filter", "hwdownload",
              CUDA_INPUT "-vf hwdownload,format=nv12" OUTPUT);
    run_check(verifier, "scaling", "filter", "scale_cuda",
              CUDA_INPUT "-vf scale_cuda=320:180,hwdownload,format=nv12" OUTPUT);
    can_scale = verification->checks[verification->count - 1].verdict != VERDICT_ABSENT;
    for (const char *const *codec = verifier->gpu->encoders.names; *codec; codec++)
        check_encoder(verifier, *codec, can_scale);
    conclude(verifier->checkup, verifier->gpu);
}

void run_verification(Checkup *checkup, const HwsOptions *options)
{
    static Verifier verifier;
    bool all = !*options->device || !strcmp(options->device, "auto");
    HwsGpu chosen = { 0 };

    checkup->verifying = true;
    verifier.checkup = checkup;
    if (!checkup->ffmpeg_reached ||
        (!all && hws_gpu_find(&chosen, options->device, NOTES(checkup)) < 0) ||
        make_clip(&verifier) < 0)
        return;
    checkup->verified = true;
    for (int i = 0; i < checkup->gpu_count; i++) {
        verifier.gpu = &checkup->gpus[i];
        if (all || verifier.gpu->gpu.device == chosen.device) {
            verify_gpu(&verifier);
            checkup->verified &= verifier.gpu->verification.passed;
        }
    }
}
