#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/instance/mps.h"
#include "tools/descendants.h"
#include "tools/load/load.h"
#include "tools/program.h"

const char *const setup_names[SETUP_COUNT] = { "stock", "tuned", "hwslim", "server" };
const char *const cause_names[CAUSE_COUNT] = { "none",     "memory",  "sessions",    "decoder",
                                               "encoder",  "cpu",     "host_memory", "speed",
                                               "no_nvenc", "timeout", "crash",       "other" };

volatile sig_atomic_t interrupted;

static void on_signal(int number)
{
    interrupted = number;
}

/* Whatever can be refused without a GPU is refused before any waiting. */
static int check_settings(const Settings *settings)
{
    char path[PATH_MAX];
    int ret;

    if (settings->input && !strstr(settings->input, "://") && access(settings->input, R_OK) < 0)
        return hws_fail(&hws_stderr, -EINVAL, "cannot read %s: %s", settings->input,
                        strerror(errno));
    if (settings->command && (ret = program_find(path, settings->command[0])) < 0)
        return hws_fail(&hws_stderr, ret, "cannot run %s: %s", settings->command[0],
                        strerror(-ret));
    if (settings->max && !reports_progress(settings))
        return hws_fail(&hws_stderr, -EINVAL,
                        "--max has to see whether instances keep real time, so the command must be "
                        "ffmpeg itself, without -progress");
    if (settings->svg) {
        bool existed = access(settings->svg, F_OK) == 0;
        int fd = open(settings->svg, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);

        if (fd < 0)
            return hws_fail(&hws_stderr, -EINVAL, "cannot write %s: %s", settings->svg,
                            strerror(errno));
        close(fd);
        if (!existed)
            unlink(settings->svg);
    }
    return 0;
}

static int save_chart(const Report *report)
{
    FILE *file = fopen(report->settings->svg, "we");

    if (file) {
        write_chart(file, report);
        if (!(ferror(file) | fclose(file)))
            return 0;
    }
    return hws_fail(&hws_stderr, -EIO, "cannot write %s: %s", report->settings->svg,
                    strerror(errno));
}

static bool succeeded(const Report *report)
{
    for (const Series *series = report->series; series < report->series + report->count; series++) {
        if (report->settings->max && (!series->max || series->limit >= CAUSE_CRASH))
            return false;
        for (int i = 0; i < series->count && !report->settings->max; i++)
            if (series->trials[i].failed)
                return false;
    }
    return true;
}

/* Why a setup makes no sense for these instances, or NULL. */
static const char *obstacle(const Settings *settings, Setup setup)
{
    if (setup == SETUP_TUNED && settings->command && !settings->is_ffmpeg)
        return "only an ffmpeg command can be tuned";
    if (setup == SETUP_SERVER && !settings->command)
        return "instances on threads share a context without a server";
    return NULL;
}

static int measure(const Settings *settings, const Meter *meter)
{
    static Report report;
    int ret = 0;

    report = (Report){ settings, meter };
    for (Setup setup = SETUP_STOCK; setup < SETUP_COUNT && ret >= 0; setup++) {
        if (!(settings->setups & 1U << setup))
            continue;
        if (obstacle(settings, setup)) {
            hws_log(&hws_stderr, HWS_WARNING, "%s, so that run is left out",
                    obstacle(settings, setup));
            continue;
        }
        ret = run_series(&report.series[report.count], settings, meter, setup);
        report.count += !ret;
    }
    if (ret < 0 || !report.count)
        return EXIT_FAILURE;
    (settings->json ? print_json : print_table)(&report);
    if (fflush(stdout) || ferror(stdout))
        return hws_fail(&hws_stderr, EXIT_FAILURE, "cannot write the report: %s", strerror(errno));
    if (settings->svg && save_chart(&report) < 0)
        return EXIT_FAILURE;
    return succeeded(&report) ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    static Settings settings;
    struct rlimit files;
    Meter meter = { 0 };
    int status = parse_arguments(&settings, argc, argv);

    if (status >= 0)
        return status;
    handle_stop_signals(on_signal);
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur =
            HWS_MAX(files.rlim_cur, HWS_MIN(files.rlim_max, 8 * (rlim_t)MAX_INSTANCES));
        setrlimit(RLIMIT_NOFILE, &files);
    }
    if (settings.worker >= 0)
        return run_worker(&settings);
    if (check_settings(&settings) < 0)
        return EXIT_USAGE;
    if (guard_start() < 0)
        return EXIT_FAILURE;

    if ((settings.options.value[HWS_OPT_MPS] && hws_mps_check(&hws_stderr) < 0) ||
        meter_open(&meter, &settings) < 0)
        status = EXIT_FAILURE;
    else if (!settings.command && prepare_pipeline(&settings, &meter) < 0)
        status = EXIT_USAGE;
    else
        status = meter_start(&meter, &settings) < 0 ? EXIT_FAILURE : measure(&settings, &meter);
    meter_close(&meter);
    if (interrupted)
        return hws_fail(&hws_stderr, 128 + interrupted,
                        "interrupted; every instance has been stopped");
    return status;
}
