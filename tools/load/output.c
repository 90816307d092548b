/* The report, as a table and as JSON. */
#include <math.h>

#include "core/base/json.h"
#include "tools/load/load.h"

#define FORMAT_VERSION 1

static const char *const limit_phrases[CAUSE_COUNT] = {
    [CAUSE_NONE] = "nothing ran out up to the most that are tried",
    [CAUSE_MEMORY] = "then GPU memory runs out",
    [CAUSE_SESSIONS] = "then NVENC sessions run out",
    [CAUSE_DECODER] = "then the decoder runs out",
    [CAUSE_ENCODER] = "then the encoder runs out",
    [CAUSE_CPU] = "then the CPU runs out",
    [CAUSE_HOST_MEMORY] = "then host memory would run out",
    [CAUSE_SPEED] =
        "then they fall behind real time, though neither the CPU nor an engine is saturated",
    [CAUSE_NO_NVENC] = "the GPU has no NVENC",
    [CAUSE_TIMEOUT] = "then an instance hangs",
    [CAUSE_CRASH] = "then an instance crashes",
    [CAUSE_OTHER] = "then an instance fails",
};

/* Failed instances hold no memory, so they do not count. */
static int64_t per_instance(const Trial *trial)
{
    int survivors = trial->instances - trial->failed;
    return survivors && trial->steady != HWS_UNKNOWN ? trial->steady / survivors : HWS_UNKNOWN;
}

static double per_gib(const Trial *trial)
{
    return per_instance(trial) > 0 ? (double)HWS_GIB / (double)per_instance(trial) : (double)NAN;
}

static double scaled(int64_t value, int64_t unit)
{
    return value == HWS_UNKNOWN ? (double)NAN : (double)value / (double)unit;
}

static void print_cell(int width, int decimals, double value)
{
    if (isfinite(value))
        printf(" %*.*f", width, decimals, value);
    else
        printf(" %*s", width, "-");
}

static void print_row(const char *name, const Trial *trial)
{
    printf("%-7s %4d %6d", name, trial->instances, trial->failed);
    print_cell(8, 0, scaled(trial->steady, HWS_MIB));
    print_cell(7, 0, scaled(trial->peak, HWS_MIB));
    print_cell(6, 1, scaled(per_instance(trial), HWS_MIB));
    print_cell(8, 2, per_gib(trial));
    print_cell(6, 0, scaled(trial->host_memory, HWS_MIB));
    print_cell(7, 2, scaled(trial->first_frame_slowest, HWS_SECOND));
    print_cell(8, 0, trial->total_fps);
    print_cell(8, 1, trial->slowest_fps);
    printf(" %5s\n", !trial->timed ? "-" : trial->real_time ? "yes" : "no");
}

static void print_failures(const char *name, const Trial *trial)
{
    for (Cause cause = CAUSE_MEMORY; cause < CAUSE_COUNT; cause++)
        if (trial->failures[cause].count)
            printf("%s: %d of %d failed (%s): %s\n", name, trial->failures[cause].count,
                   trial->instances, cause_names[cause], trial->failures[cause].example);
}

static const Trial *headline(const Series *series)
{
    return &series->trials[series->headline >= 0 ? series->headline : series->count - 1];
}

void print_table(const Report *report)
{
    const Series *first = report->series, *last = first + report->count - 1;
    const Meter *meter = report->meter;

    printf("GPU %d: %s, driver %s, %d MiB free, read from %s\n", meter->gpu.device, meter->gpu.name,
           *meter->driver ? meter->driver : "unknown", hws_mib(meter->baseline.free),
           meter->has_nvml ? "NVML" : "CUDA");
    if (*headline(last)->encoder)
        printf("Encoder: %s\n", headline(last)->encoder);
    puts("\n                      GPU memory, MiB     instances   host   first  frames a second  "
         "real\n"
         "setup      n failed   steady    peak   each  per GiB    MiB frame,s    total  slowest  "
         "time");
    for (const Series *series = first; series <= last; series++)
        print_row(setup_names[series->setup], headline(series));
    putchar('\n');
    for (const Series *series = first; series <= last; series++) {
        if (report->settings->max)
            printf("%s: %d fit; %s\n", setup_names[series->setup], series->max,
                   limit_phrases[series->limit]);
        /* A search is bound to overshoot, so only failures at no known limit matter. */
        for (int i = 0; i < series->count; i++)
            if (!report->settings->max || !series->max || series->limit >= CAUSE_TIMEOUT)
                print_failures(setup_names[series->setup], &series->trials[i]);
    }
    for (const Series *series = first; series <= last && first->setup == SETUP_STOCK; series++) {
        double gain = per_gib(headline(series)) / per_gib(headline(first));

        if (series->setup >= SETUP_HWSLIM && isfinite(gain))
            printf("%s fits %.2f times as many instances per GiB as stock\n",
                   series->setup == SETUP_SERVER ? "the server" : "hwslim", gain);
    }
}

static void write_trial(HwsJson *json, const char *key, const Trial *trial)
{
    hws_json_open(json, key, '{');
    hws_json_integer(json, "instances", trial->instances);
    hws_json_integer(json, "failed", trial->failed);
    hws_json_string(json, "encoder", *trial->encoder ? trial->encoder : NULL);
    hws_json_integer(json, "steady_bytes", trial->steady);
    hws_json_integer(json, "peak_bytes", trial->peak);
    hws_json_integer(json, "per_instance_bytes", per_instance(trial));
    hws_json_real(json, "instances_per_gib", per_gib(trial));
    hws_json_integer(json, "host_bytes", trial->host_memory);
    hws_json_real(json, "first_frame_median_seconds",
                  scaled(trial->first_frame_median, HWS_SECOND));
    hws_json_real(json, "first_frame_slowest_seconds",
                  scaled(trial->first_frame_slowest, HWS_SECOND));
    hws_json_real(json, "total_fps", trial->total_fps);
    hws_json_real(json, "slowest_fps", trial->slowest_fps);
    hws_json_real(json, "slowest_speed", trial->slowest_speed);
    if (trial->timed)
        hws_json_bool(json, "real_time", trial->real_time);
    else
        hws_json_string(json, "real_time", NULL);
    hws_json_bool(json, "overlapped", trial->overlapped);
    hws_json_bool(json, "disturbed", trial->disturbed);
    hws_json_integer(json, "on_server", trial->on_server);
    hws_json_real(json, "cpu_cores", trial->cpu_cores);
    hws_json_integer(json, "cpu_percent", trial->cpu_load);
    hws_json_integer(json, "decoder_percent", trial->decoder_load);
    hws_json_integer(json, "encoder_percent", trial->encoder_load);
    hws_json_open(json, "failures", '[');
    for (Cause cause = CAUSE_MEMORY; cause < CAUSE_COUNT; cause++) {
        if (trial->failures[cause].count) {
            hws_json_open(json, NULL, '{');
            hws_json_string(json, "cause", cause_names[cause]);
            hws_json_integer(json, "count", trial->failures[cause].count);
            hws_json_string(json, "example", trial->failures[cause].example);
            hws_json_close(json, '}');
        }
    }
    hws_json_close(json, ']');
    hws_json_close(json, '}');
}

static void write_series(HwsJson *json, const Series *series, bool searched)
{
    hws_json_open(json, setup_names[series->setup], '{');
    hws_json_integer(json, "max", searched ? series->max : HWS_UNKNOWN);
    hws_json_string(json, "limit", searched ? cause_names[series->limit] : NULL);
    write_trial(json, "result", headline(series));
    hws_json_open(json, "trials", '[');
    for (int i = 0; i < series->count; i++)
        write_trial(json, NULL, &series->trials[i]);
    hws_json_close(json, ']');
    hws_json_close(json, '}');
}

void print_json(const Report *report)
{
    const Settings *settings = report->settings;
    const Meter *meter = report->meter;
    HwsJson json = { .file = stdout };

    hws_json_open(&json, NULL, '{');
    hws_json_integer(&json, "format_version", FORMAT_VERSION);
    hws_json_string(&json, "hwslim_version", HWSLIM_VERSION);
    hws_json_string(&json, "mode", settings->command ? "processes" : "threads");
    hws_json_open(&json, "command", '[');
    for (char **word = settings->given_command; word && *word; word++)
        hws_json_string(&json, NULL, *word);
    hws_json_close(&json, ']');
    hws_json_open(&json, "gpu", '{');
    hws_json_integer(&json, "index", meter->gpu.device);
    hws_json_string(&json, "name", meter->gpu.name);
    hws_json_string(&json, "uuid", meter->gpu.uuid);
    hws_json_string(&json, "driver", *meter->driver ? meter->driver : NULL);
    hws_json_string(&json, "memory_source", meter->has_nvml ? "nvml" : "cuda");
    hws_json_integer(&json, "free_bytes", meter->baseline.free);
    hws_json_integer(&json, "total_bytes", meter->baseline.total);
    hws_json_close(&json, '}');
    hws_json_open(&json, "setups", '{');
    for (int i = 0; i < report->count; i++)
        write_series(&json, &report->series[i], settings->max);
    hws_json_close(&json, '}');
    hws_json_close(&json, '}');
}
