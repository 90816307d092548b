/* Which trials to run for one setup: one, a few for a chart, or a search for the most that fit. */
#include <math.h>

#include "tools/load/load.h"

#define SATURATED 85

static int add_trial(Series *series, const Settings *settings, const Meter *meter, int instances)
{
    Trial *trial = &series->trials[series->count++];
    const char *name = setup_names[series->setup];
    int ret = run_trial(trial, settings, meter, series->setup, instances);

    if (ret < 0)
        return ret;
    if (trial->not_stock) {
        hws_log(
            &hws_stderr, HWS_WARNING,
            "%s is left out, because its instances had hwslim's plugin loaded. To compare, give "
            "a command that does not start hwslim, and start this test outside hwslim",
            name);
        return 1;
    }
    if (server_choice(settings, series->setup) && trial->overlapped &&
        trial->on_server < instances - trial->failed)
        hws_log(&hws_stderr, HWS_WARNING,
                "%s: only %d of %d instances used a server. Run one with 'hwslim -v' to see why",
                name, trial->on_server, instances - trial->failed);
    if (trial->disturbed)
        hws_log(&hws_stderr, HWS_WARNING,
                "%s, %d instances: other programs changed their use of the GPU, so the memory "
                "figures are off",
                name, instances);
    if (!trial->failed && !trial->overlapped)
        hws_log(
            &hws_stderr, HWS_WARNING,
            "%s, %d instances: some ended before all had warmed up, so there is no steady state. "
            "Use a longer input, or -stream_loop -1",
            name, instances);
    else if (!trial->failed && trial->peak < HWS_MIB)
        hws_log(&hws_stderr, HWS_WARNING,
                "%s: the instances took no memory on GPU %d. Choose theirs with -o device=INDEX",
                name, meter->gpu.device);
    return 0;
}

/* CAUSE_NONE if the trial passed. */
static Cause what_ran_out(const Trial *trial)
{
    Cause commonest = CAUSE_NONE;

    for (Cause cause = CAUSE_MEMORY; cause < CAUSE_COUNT; cause++)
        if (trial->failures[cause].count > trial->failures[commonest].count)
            commonest = cause;
    /* On a full card, running out shows in many ways. */
    if (commonest)
        return trial->failures[CAUSE_MEMORY].count ? CAUSE_MEMORY : commonest;
    if (trial->real_time)
        return CAUSE_NONE;
    if (trial->decoder_load >= SATURATED)
        return CAUSE_DECODER;
    if (trial->encoder_load >= SATURATED)
        return CAUSE_ENCODER;
    return trial->cpu_load >= SATURATED ? CAUSE_CPU : CAUSE_SPEED;
}

/* How many instances a trial suggests will fit. before is the last one that passed, or NULL. */
static int estimate(const Trial *trial, const Trial *before, const Meter *meter)
{
    double each = (double)trial->steady / trial->instances;

    if (trial->failed)
        return trial->instances - trial->failed;
    if (!trial->real_time)
        return (int)trial->total_speed;
    /* The slope leaves out what instances share. */
    if (before && trial->steady > before->steady)
        each = (double)(trial->steady - before->steady) / (trial->instances - before->instances);
    return trial->instances +
           (int)fmin((double)(meter->baseline.free - trial->steady) / fmax(each, 1),
                     7.0 * trial->instances);
}

/* Running out of host memory would end other programs, so that limit is computed, never tried. */
static int host_allows(const Trial *trial)
{
    int64_t available = host_available_memory();

    if (available == HWS_UNKNOWN || trial->host_memory == HWS_UNKNOWN)
        return MAX_INSTANCES;
    return (int)fmin(0.9 * (double)available * trial->instances / (double)trial->host_memory,
                     MAX_INSTANCES);
}

/* Trials take seconds each, so it goes by estimates, and halves the range only when they fail. */
static int search(Series *series, const Settings *settings, const Meter *meter)
{
    int low = 0, high = MAX_INSTANCES + 1, next = settings->instances, step = 1, ret;

    while (high - low > 1 && series->count < MAX_TRIALS) {
        const Trial *before = series->headline >= 0 ? &series->trials[series->headline] : NULL;
        const Trial *trial = &series->trials[series->count];
        Cause cause;
        int most;

        if ((ret = add_trial(series, settings, meter, next)))
            return ret;
        if (!trial->failed && !(trial->overlapped && trial->timed))
            return hws_fail(&hws_stderr, -EINVAL,
                            "--max needs instances that make frames and keep running");
        if ((cause = what_ran_out(trial))) {
            high = next;
            series->limit = cause;
        } else {
            low = next;
            series->headline = series->count - 1;
        }
        next = estimate(trial, before, meter);
        if (next <= low) {
            next = low + step;
            step *= 2;
        }
        if (next >= high || series->count > MAX_TRIALS / 4)
            next = high > MAX_INSTANCES ? MAX_INSTANCES : (low + high) / 2;
        most = cause ? MAX_INSTANCES : host_allows(trial);
        next = HWS_MIN(next, most);
        if (high - low > 1 && most <= low) {
            series->limit = CAUSE_HOST_MEMORY;
            break;
        }
    }
    series->max = low;
    return 0;
}

int run_series(Series *series, const Settings *settings, const Meter *meter, Setup setup)
{
    int all = settings->instances, half = (all + 1) / 2, ret = 0;

    *series = (Series){ .setup = setup, .headline = -1 };
    if (settings->max)
        return search(series, settings, meter);
    if (settings->svg && all > 1)
        ret = add_trial(series, settings, meter, 1);
    if (!ret && settings->svg && half > 1)
        ret = add_trial(series, settings, meter, half);
    series->headline = series->count;
    return ret ? ret : add_trial(series, settings, meter, all);
}
