/* hwslim doctor's findings as JSON. */
#include "core/base/json.h"
#include "tools/launcher/doctor.h"

/* The length of a path or UUID that starts at text, or 0. A path may hold spaces only if it is
 * ffmpeg's. */
static size_t private_length(const Checkup *checkup, const char *text, bool starts_word)
{
    size_t word = strcspn(text, " ()'\",");

    if (*checkup->ffmpeg && hws_starts_with(text, checkup->ffmpeg))
        return strlen(checkup->ffmpeg);
    if (hws_starts_with(text, "GPU-") || hws_starts_with(text, "MIG-"))
        return word;
    return starts_word && memchr(text, '/', word) ? word : 0;
}

/* The result of --verify is meant to be sent to others, so its messages lose paths and UUIDs. */
static void write_message(HwsJson *json, const char *key, const Checkup *checkup, const char *text)
{
    char clean[sizeof(Finding)];
    size_t length = 0;

    for (const char *c = text; *c && length < sizeof(clean) - 8;) {
        size_t skip = checkup->verifying
                          ? private_length(checkup, c, c == text || strchr(" ('\"", c[-1]))
                          : 0;

        if (skip)
            length = (size_t)(stpcpy(clean + length, "[...]") - clean);
        else
            clean[length++] = *c;
        c += HWS_MAX(skip, 1);
    }
    clean[length] = '\0';
    hws_json_string(json, key, *clean ? clean : NULL);
}

static void write_check(HwsJson *json, const Checkup *checkup, const Check *check)
{
    hws_json_open(json, NULL, '{');
    hws_json_string(json, "name", check->name);
    hws_json_string(json, "verdict", verdict_names[check->verdict]);
    write_message(json, "detail", checkup, check->detail);
    hws_json_open(json, "memory_bytes", '{');
    for (Way way = 0; way < WAY_COUNT; way++)
        hws_json_integer(json, way_names[way], check->memory[way]);
    hws_json_close(json, '}');
    hws_json_integer(json, "stack_used", check->stack);
    hws_json_close(json, '}');
}

static void write_verification(HwsJson *json, const Checkup *checkup,
                               const Verification *verification)
{
    char api[24];

    if (!verification->count) {
        hws_json_string(json, "verification", NULL);
        return;
    }
    snprintf(api, sizeof(api), "%d.%d", verification->nvenc_api >> 4, verification->nvenc_api & 15);
    hws_json_open(json, "verification", '{');
    hws_json_bool(json, "passed", verification->passed);
    hws_json_bool(json, "remembered", verification->remembered);
    hws_json_string(json, "nvenc_api", verification->nvenc_api ? api : NULL);
    hws_json_open(json, "checks", '[');
    for (int i = 0; i < verification->count; i++)
        write_check(json, checkup, &verification->checks[i]);
    hws_json_close(json, ']');
    hws_json_close(json, '}');
}

static void write_codecs(HwsJson *json, const char *key, const char *const *names)
{
    hws_json_open(json, key, '[');
    for (; *names; names++)
        hws_json_string(json, NULL, *names);
    hws_json_close(json, ']');
}

static void write_gpu(HwsJson *json, const Checkup *checkup, const GpuCheckup *gpu)
{
    hws_json_open(json, NULL, '{');
    hws_json_integer(json, "index", gpu->gpu.device);
    hws_json_string(json, "name", gpu->gpu.name);
    hws_json_string(json, "uuid", checkup->verifying ? NULL : gpu->gpu.uuid);
    hws_json_integer(json, "compute_capability", gpu->gpu.capability);
    hws_json_integer(json, "free_bytes", gpu->memory.free);
    hws_json_integer(json, "total_bytes", gpu->memory.total);
    hws_json_integer(json, "default_context_bytes", gpu->default_size);
    hws_json_integer(json, "hwslim_context_bytes", gpu->slim_size);
    hws_json_integer(json, "stack_size", gpu->slim_stack);
    write_codecs(json, "nvdec", gpu->decoders.names);
    write_codecs(json, "nvenc", gpu->encoders.names);
    hws_json_bool(json, "codecs_known", gpu->decoders.known && gpu->encoders.known);
    hws_json_bool(json, "mps_usable", gpu->mps_usable);
    if (gpu->server_tried)
        hws_json_bool(json, "server_works", gpu->server_works);
    else
        hws_json_string(json, "server_works", NULL);
    hws_json_integer(json, "server_context_bytes", gpu->server_size);
    if (checkup->verifying)
        write_verification(json, checkup, &gpu->verification);
    hws_json_close(json, '}');
}

void print_checkup_json(const Checkup *checkup)
{
    HwsJson json = { .file = stdout };

    hws_json_open(&json, NULL, '{');
    hws_json_integer(&json, "format_version", 1);
    hws_json_bool(&json, "works", checkup->works);
    if (checkup->verifying)
        hws_json_bool(&json, "verified", checkup->verified);
    hws_json_string(&json, "hwslim_version", HWSLIM_VERSION);
    hws_json_string(&json, "driver", *checkup->driver ? checkup->driver : NULL);
    hws_json_integer(&json, "cuda_version",
                     checkup->cuda_version ? checkup->cuda_version : HWS_UNKNOWN);
    hws_json_bool(&json, "mps_running", checkup->mps_running);
    hws_json_open(&json, "gpus", '[');
    for (int i = 0; i < checkup->gpu_count; i++)
        write_gpu(&json, checkup, &checkup->gpus[i]);
    hws_json_close(&json, ']');
    hws_json_open(&json, "ffmpeg", '{');
    hws_json_string(&json, "path",
                    *checkup->ffmpeg && !checkup->verifying ? checkup->ffmpeg : NULL);
    hws_json_string(&json, "version", *checkup->ffmpeg_version ? checkup->ffmpeg_version : NULL);
    hws_json_bool(&json, "has_cuda", checkup->ffmpeg_has_cuda);
    hws_json_bool(&json, "shared_libavutil", checkup->ffmpeg_shared);
    hws_json_bool(&json, "reached", checkup->ffmpeg_reached);
    hws_json_close(&json, '}');
    hws_json_open(&json, "findings", '[');
    for (int i = 0; i < checkup->finding_count; i++) {
        hws_json_open(&json, NULL, '{');
        hws_json_bool(&json, "fatal", checkup->findings[i].fatal);
        write_message(&json, "text", checkup, checkup->findings[i].text);
        hws_json_close(&json, '}');
    }
    hws_json_close(&json, ']');
    hws_json_close(&json, '}');
}
