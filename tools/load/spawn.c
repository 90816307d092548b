/* The command line and environment of a child, for each setup. It all ends in exec or _exit. */
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/command/command.h"
#include "core/instance/mps.h"
#include "tools/load/fleet.h"
#include "tools/program.h"

#define TUNED_DEVICE "hwslim_load"

typedef struct Line {
    char **words;
    int count;
} Line;

static bool has_option(char *const *argv, const char *names)
{
    for (HwsArgument argument = { 0 }; hws_command_next(argv, &argument);)
        if (hws_argument_is(&argument, names))
            return true;
    return false;
}

bool reports_progress(const Settings *settings)
{
    return !settings->command || (hws_command_is_ffmpeg(settings->command[0]) &&
                                  !has_option(settings->command, "progress"));
}

static void add(Line *line, const char *format, ...) HWS_PRINTF(2);
static void add(Line *line, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    if (!(line->words = realloc(line->words, (line->count + 2) * sizeof(char *))) ||
        vasprintf(&line->words[line->count++], format, args) < 0)
        _exit(hws_fail(&hws_stderr, EXIT_CANNOT_RUN, "out of host memory"));
    va_end(args);
    line->words[line->count] = NULL;
}

static void add_pair(Line *line, const char *option, const char *value)
{
    add(line, "%s", option);
    add(line, "%s", value);
}

static void add_numbered(Line *line, const char *word, int number)
{
    add(line, "%s", word);
    for (const char *mark; (mark = strstr(line->words[line->count - 1], "{n}"));) {
        char *old = line->words[--line->count];
        add(line, "%.*s%d%s", (int)(mark - old), old, number, mark + 3);
        free(old);
    }
}

/* What an expert would do without hwslim: one device for everything, and one decoder thread. */
static void add_tuned(Line *line, char *const *argv, int number)
{
    bool own_device = has_option(argv, "init_hw_device");
    HwsCommand command;
    int input = 0;

    if (hws_command_read(&command, argv) < 0)
        _exit(hws_fail(&hws_stderr, EXIT_CANNOT_RUN, "out of host memory"));
    if (!own_device)
        add_pair(line, "-init_hw_device", "cuda=" TUNED_DEVICE);
    for (HwsArgument argument = { 0 }; hws_command_next(argv, &argument);) {
        if (hws_argument_is(&argument, "i") && argument.value && command.inputs[input++].cuda) {
            add_pair(line, "-threads:v", "1");
            if (!own_device)
                add_pair(line, "-hwaccel_device", TUNED_DEVICE);
        }
        if (hws_argument_is(&argument, "hwaccel_device") && !own_device)
            continue;
        if (!argument.name && !strcmp(argv[argument.index - 1], "--"))
            add(line, "--");
        add_numbered(line, argv[argument.index], number);
        if (argument.name && argument.value)
            add_numbered(line, argument.value, number);
    }
    hws_command_free(&command);
}

static void add_command(Line *line, const Settings *settings, Setup setup, int number)
{
    char path[PATH_MAX];

    program_find(path, settings->command[0]);
    add(line, "%s", path);
    if (reports_progress(settings)) {
        add(line, "-progress");
        add(line, "pipe:%d", PROGRESS_FD);
        add_pair(line, "-stats_period", "0.1");
        add(line, "-nostats");
    }
    if (setup == SETUP_TUNED)
        add_tuned(line, settings->command, number);
    else
        for (char **word = settings->command + 1; *word; word++)
            add_numbered(line, *word, number);
    /* With -nostdin, ffmpeg 7.1.1 ignores SIGTERM. The last word counts, and the input is empty. */
    if (hws_command_is_ffmpeg(path) && has_option(settings->command, "nostdin"))
        add(line, "-stdin");
}

static void add_worker(Line *line, const Settings *settings, Setup setup, int count)
{
    char path[PATH_MAX] = "";

    program_self(path);
    add(line, "%s", path);
    add(line, "--worker=%d", setup);
    add(line, "-n");
    add(line, "%d", count);
    add(line, "-s");
    add(line, "%dx%d", settings->width, settings->height);
    add_pair(line, "-i", settings->input);
    add_pair(line, "-c:v", settings->encoder);
    if (settings->paced)
        add(line, "-re");
}

/* The libraries need no preload, unless they are given options that only the launcher applies. */
static bool needs_launcher(const Settings *settings)
{
    for (int id = 0; id < HWS_OPTION_COUNT; id++)
        if (hws_options_given(&settings->options, id) &&
            !(hws_option_table[id].scope & HWS_IN_LIBRARY))
            return true;
    return settings->command;
}

void become_instance(const Settings *settings, const Meter *meter, Setup setup, int number,
                     int count)
{
    char launcher[PATH_MAX], text[HWS_PAIRS_MAX + 1];
    HwsOptions options = settings->options;
    Line line = { 0 };

    /* Stock has no device option, so every setup is shown the chosen GPU alone. */
    if (*options.device)
        setenv("CUDA_VISIBLE_DEVICES", meter->gpu.uuid, 1);
    options.given &= ~(1U << HWS_OPT_DEVICE);
    unsetenv(HWS_ENV_OPTIONS);
    unsetenv(HWS_ENV_VERBOSE);
    if (setup == SETUP_TUNED && options.value[HWS_OPT_MPS] &&
        hws_mps_join(&options, &hws_stderr) < 0)
        _exit(EXIT_CANNOT_RUN);
    if (setup == SETUP_HWSLIM && hws_options_serialize(&options, text) == 0)
        setenv(HWS_ENV_OPTIONS, text, 1);
    if (setup == SETUP_HWSLIM && needs_launcher(settings)) {
        if (program_sibling(launcher, ".", "hwslim") < 0)
            _exit(hws_fail(&hws_stderr, EXIT_CANNOT_RUN, "cannot find hwslim beside hwslim-load"));
        add_pair(&line, launcher, "--");
    }
    if (settings->command)
        add_command(&line, settings, setup, number);
    else
        add_worker(&line, settings, setup, count);
    execvp(line.words[0], line.words);
    _exit(hws_fail(&hws_stderr, EXIT_CANNOT_RUN, "cannot run %s: %s", line.words[0],
                   strerror(errno)));
}
