/*
 * One trial. Warm-up lasts until every instance has made a frame or ended, and a little longer.
 * The window in which speed and steady memory are measured then lasts for -t, or until an instance
 * ends. A command that reports no frames counts as warm once it uses the GPU and its memory has
 * stopped growing.
 */
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/load/watch.h"
#include "tools/scratch.h"

#define TICK (50 * HWS_MILLISECOND)
#define WARM_UP (HWS_SECOND / 2)
/* For a command that reports no frames: how long its memory must not grow by this much. */
#define BLIND_WARM_UP (2 * HWS_SECOND)
#define BLIND_GROWTH(level) HWS_MAX(HWS_MIB, (level) / 100)

/* More than this, left over after the instances have gone, is another program's doing. */
#define MAX_DRIFT (16 * HWS_MIB)

typedef struct Census {
    int starting, running, finished, failed;
} Census;

/*
 * A script's instance may use the GPU itself, through a server, or in a container that it starts.
 */
static bool all_use_the_gpu(const Watch *watch, int running)
{
    int64_t processes = hws_nvml_processes(&watch->meter->gpu).count;

    return processes >= running + (watch->meter->context != NULL) +
                            HWS_MAX(watch->meter->other_processes, 0) ||
           fleet_count_mapping(&watch->fleet, "/libcuda.so") >= running ||
           (server_choice(watch->settings, watch->setup) && count_jobs_on_servers() >= running);
}

/*
 * For a command that reports no frames: starts the warm-up again for as long as its memory grows.
 */
static void follow_blind_start(Watch *watch, Census *census, int64_t used, int64_t now)
{
    bool late = now - watch->fleet.started > watch->settings->timeout;

    if (!watch->all_on_gpu && used >= HWS_MIB && now >= watch->next_look) {
        watch->all_on_gpu = late || all_use_the_gpu(watch, census->running);
        watch->next_look = hws_now() + 4 * TICK;
    }
    if (!watch->all_on_gpu && late && used < HWS_MIB) {
        for (int i = 0; i < watch->fleet.count; i++)
            if (!watch->fleet.instances[i].ended)
                instance_fail(&watch->fleet.instances[i], CAUSE_TIMEOUT,
                              "took no memory on this GPU within --timeout");
    }
    if (!watch->all_on_gpu) {
        census->starting = census->running;
        census->running = 0;
    } else if (!late && !watch->closed && used >= watch->level + BLIND_GROWTH(watch->level)) {
        watch->opens = watch->memory.count = watch->decoder_load.count = watch->encoder_load.count =
            0;
        watch->open = false;
        watch->level = used;
    }
    /* Contexts shrink after their birth, and growth counts from there. */
    watch->level = watch->open ? watch->level : HWS_MIN(watch->level, HWS_MAX(used, 0));
}

static Census take_census(Watch *watch, int64_t used, int64_t now)
{
    bool reporting = reports_progress(watch->settings);
    Census census = { 0 };

    for (Instance *instance = watch->fleet.instances;
         instance < watch->fleet.instances + watch->fleet.count; instance++) {
        if (reporting && !instance->ended &&
            now - HWS_MAX(instance->last.time, watch->fleet.started) > watch->settings->timeout)
            instance_fail(instance, CAUSE_TIMEOUT, "made no progress within --timeout");
        if (instance->ended)
            *(instance->cause ? &census.failed : &census.finished) += 1;
        else
            *(reporting && !instance->first.time ? &census.starting : &census.running) += 1;
    }
    if (!reporting)
        follow_blind_start(watch, &census, used, now);
    return census;
}

static void open_window(Watch *watch)
{
    watch->open = true;
    watch->trial->host_memory = host_used_memory();
    if (watch->setup < SETUP_HWSLIM)
        watch->trial->not_stock = fleet_count_mapping(&watch->fleet, "/" PLUGIN_NAME);
    if (server_choice(watch->settings, watch->setup))
        watch->trial->on_server = count_jobs_on_servers();
    watch->cpu = host_cpu_time();
    /* With many instances on a busy CPU, all that may have taken long. */
    fleet_poll(&watch->fleet, 0);
    watch->closes = hws_now() + watch->settings->duration;
    for (int i = 0; i < watch->fleet.count; i++)
        watch->begin[i] = watch->fleet.instances[i].last;
}

static void close_window(Watch *watch)
{
    CpuTime cpu = host_cpu_time();
    int64_t processes = hws_nvml_processes(&watch->meter->gpu).count;
    int ours = HWS_MAX(cpu.processes, watch->fleet.child_count) + (watch->meter->context != NULL);

    watch->closed = true;
    watch->trial->overlapped =
        watch->memory.count &&
        cpu.when - watch->cpu.when >= HWS_MIN(watch->settings->duration, HWS_SECOND) / 4;
    for (int i = 0; i < watch->fleet.count; i++)
        watch->end[i] = watch->fleet.instances[i].last;
    if (cpu.total > watch->cpu.total)
        watch->trial->cpu_load =
            100 * (cpu.busy - watch->cpu.busy) / (cpu.total - watch->cpu.total);
    /* A process that has ended takes its time with it. */
    if (cpu.processes >= watch->cpu.processes && cpu.when > watch->cpu.when)
        watch->trial->cpu_cores =
            (double)(cpu.ours - watch->cpu.ours) / (double)(cpu.when - watch->cpu.when);
    /* A command of another kind may start any number of processes, and MPS adds servers. */
    if (reports_progress(watch->settings) && !watch->settings->options.value[HWS_OPT_MPS])
        watch->trial->disturbed = processes > ours + HWS_MAX(watch->meter->other_processes, 0);
}

static void read_gpu(Watch *watch, int64_t used)
{
    readings_add(&watch->memory, used);
    if (watch->memory.count % 8 == 1) {
        readings_add(&watch->decoder_load, hws_nvml_decoder_load(&watch->meter->gpu));
        readings_add(&watch->encoder_load, hws_nvml_encoder_load(&watch->meter->gpu));
    }
}

static void show_progress(const Watch *watch, Census census, int64_t used, int64_t now)
{
    fprintf(stderr, "\r%s: %d of %d running, %d failed, %d MiB, ", setup_names[watch->setup],
            census.running, watch->fleet.count, census.failed, hws_mib(HWS_MAX(used, 0)));
    if (watch->open)
        fprintf(stderr, "%d s left\033[K", (int)((watch->closes - now) / HWS_SECOND));
    else
        fputs("warming up\033[K", stderr);
}

static void watch_fleet(Watch *watch)
{
    const Settings *settings = watch->settings;
    bool terminal = isatty(STDERR_FILENO);

    for (int64_t next_tick = 0; !interrupted && !watch->trial->not_stock;
         fleet_poll(&watch->fleet, TICK)) {
        int64_t now = hws_now(), used;
        Census census;

        if (now < next_tick)
            continue;
        next_tick = now + TICK;
        used = meter_used(watch->meter);
        census = take_census(watch, used, now);
        watch->trial->peak = HWS_MAX(watch->trial->peak, used);

        if (!watch->opens && !census.starting) {
            watch->opens = now + (reports_progress(settings) ? WARM_UP : BLIND_WARM_UP);
            watch->closes = watch->opens + settings->duration;
        }
        if (watch->opens && now >= watch->opens && !watch->open && !census.finished &&
            census.running)
            open_window(watch);
        if (watch->open && !watch->closed && (census.finished || now >= watch->closes))
            close_window(watch);
        if (watch->open && !watch->closed)
            read_gpu(watch, used);
        if (terminal)
            show_progress(watch, census, used, now);
        /* A search needs to know only that this many do not fit, and how many do start. */
        if (watch->opens &&
            (!census.running || now >= watch->closes || (settings->max && census.failed)))
            break;
    }
    if (terminal)
        fputs("\r\033[K", stderr);
}

/* The driver frees a process's memory a moment after it has ended. */
static bool returns_to_baseline(const Meter *meter)
{
    for (int64_t deadline = hws_now() + 2 * HWS_SECOND;; hws_sleep(TICK)) {
        int64_t used = meter_used(meter);

        if (used == HWS_UNKNOWN || llabs(used) <= MAX_DRIFT)
            return true;
        if (hws_now() >= deadline)
            return false;
    }
}

int run_trial(Trial *trial, const Settings *settings, const Meter *meter, Setup setup,
              int instances)
{
    Watch *watch = calloc(1, sizeof(*watch));
    Scratch scratch = { 0 };
    int ret;

    if (!watch)
        return hws_fail(&hws_stderr, -ENOMEM, "out of host memory");
    if (server_choice(settings, setup) &&
        (ret = scratch_enter(&scratch, &meter->gpu, &hws_stderr)) < 0) {
        free(watch);
        return ret;
    }
    *trial = (Trial){ instances,
                      .peak = HWS_UNKNOWN,
                      .host_memory = HWS_UNKNOWN,
                      .slowest_fps = (double)NAN,
                      .slowest_speed = (double)NAN,
                      .cpu_cores = (double)NAN,
                      .cpu_load = HWS_UNKNOWN };
    watch->settings = settings;
    watch->meter = meter;
    watch->setup = setup;
    watch->trial = trial;
    if ((ret = fleet_start(&watch->fleet, settings, meter, setup, instances)) >= 0)
        watch_fleet(watch);
    if (watch->open && !watch->closed)
        close_window(watch);
    add_up_speed(watch, trial);
    fleet_stop(&watch->fleet, HWS_MIN(settings->timeout, 30 * HWS_SECOND));
    scratch_leave(&scratch);
    add_up_instances(watch, trial);
    free(watch);

    /* An MPS server stays, and is counted with the instances. */
    if (!interrupted && !(settings->options.value[HWS_OPT_MPS] && setup != SETUP_STOCK))
        trial->disturbed |= !returns_to_baseline(meter);
    return interrupted ? -EINTR : ret;
}
