/* The command line and environment of a child, for each setup. It all ends in exec or _exit. */
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/instance/mps.h"
#include "tools/load/load.h"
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
    return !settings->command || (settings->is_ffmpeg && !settings->ffmpeg.has_progress);
}

int64_t server_choice(const Settings *settings, Setup setup)
{
    int64_t given = settings->options.value[HWS_OPT_SERVER];

    if (setup == SETUP_SERVER)
        return given ? given : 1;
    return setup == SETUP_HWSLIM && !(settings->setups & 1U << SETUP_SERVER) ? given : 0;
}

void instance_name(char name[HWS_NAME_SIZE], pid_t measurer, int number)
{
    snprintf(name, HWS_NAME_SIZE, "load-%d-%d", (int)measurer, number);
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
static void add_tuned(Line *line, const HwsCommand *command, int number)
{
    char *const *argv = command->argv;
    bool own_device = has_option(argv, "init_hw_device");
    int input = 0;

    if (!own_device)
        add_pair(line, "-init_hw_device", "cuda=" TUNED_DEVICE);
    for (HwsArgument argument = { 0 }; hws_command_next(argv, &argument);) {
        if (hws_argument_is(&argument, "i") && argument.value && command->inputs[input++].cuda) {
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
        add_tuned(line, &settings->ffmpeg, number);
    else
        for (char **word = settings->command + 1; *word; word++)
            add_numbered(line, *word, number);
    /* With -nostdin, ffmpeg 7.1.1 ignores SIGTERM. The last word counts, and the input is empty. */
    if (settings->is_ffmpeg && has_option(settings->command, "nostdin"))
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

/* Workers get the plugin too, as a program that is linked with it would have. */
static void add_launcher(Line *line, const Settings *settings, Setup setup, int number)
{
    char launcher[PATH_MAX], text[HWS_PAIRS_MAX + 1];
    HwsOptions options = settings->options;

    options.given &= ~(1U << HWS_OPT_DEVICE | 1U << HWS_OPT_SERVER);
    if ((options.value[HWS_OPT_SERVER] = server_choice(settings, setup))) {
        options.given |= 1U << HWS_OPT_SERVER;
        options.given &= ~(1U << HWS_OPT_MPS | 1U << HWS_OPT_SM_SHARE);
    }
    if (settings->command && !*options.name) {
        instance_name(options.name, getppid(), number);
        options.given |= 1U << HWS_OPT_NAME;
    }
    if (program_sibling(launcher, ".", "hwslim") < 0)
        _exit(hws_fail(&hws_stderr, EXIT_CANNOT_RUN, "cannot find hwslim beside hwslim-load"));
    if (hws_options_serialize(&options, text) < 0)
        _exit(hws_fail(&hws_stderr, EXIT_CANNOT_RUN, "the options are too long"));
    add_pair(line, launcher, "-o");
    add_numbered(line, text, number);
    add(line, "--");
}

void become_instance(const Settings *settings, const Meter *meter, Setup setup, int number,
                     int count)
{
    Line line = { 0 };

    /* Stock has no device option, so every setup is shown the chosen GPU alone. */
    if (*settings->options.device)
        setenv("CUDA_VISIBLE_DEVICES", meter->gpu.uuid, 1);
    unsetenv(HWS_ENV_OPTIONS);
    unsetenv(HWS_ENV_VERBOSE);
    if (setup == SETUP_TUNED && settings->options.value[HWS_OPT_MPS] &&
        hws_mps_join(&settings->options, &hws_stderr) < 0)
        _exit(EXIT_CANNOT_RUN);
    if (setup >= SETUP_HWSLIM)
        add_launcher(&line, settings, setup, number);
    if (settings->command)
        add_command(&line, settings, setup, number);
    else
        add_worker(&line, settings, setup, count);
    execvp(line.words[0], line.words);
    _exit(hws_fail(&hws_stderr, EXIT_CANNOT_RUN, "cannot run %s: %s", line.words[0],
                   strerror(errno)));
}
