/* The hwslim command: reading its own arguments, and choosing what to do. */
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/base/json.h"
#include "tools/launcher/launcher.h"
#include "tools/launcher/server.h"
#include "tools/launcher/status.h"
#include "tools/program.h"

static const char usage[] =
    "Usage: hwslim [-v] [-o key=value[,...]] [--] PROGRAM [ARGS]\n"
    "       hwslim COMMAND [--help]\n"
    "\n"
    "Run ffmpeg, or a program that uses FFmpeg, in less GPU memory.\n"
    "\n"
    "  -o, --options LIST  set options; these override the variable HWSLIM\n"
    "  -v, --verbose       say what is applied and what it saves\n"
    "  -h, --help          show this text\n"
    "      --version       show the version\n"
    "\n"
    "Commands:\n"
    "  status   show the running jobs, and the GPU memory that each holds\n"
    "  options  list the options with their defaults\n"
    "  doctor   say what this GPU, driver and ffmpeg can do\n"
    "  load     run many instances at once, and report\n"
    "  server   run, stop or query the server, whose context jobs can share\n"
    "  mps      start, stop or query NVIDIA's Multi-Process Service\n"
    "  wrap     write ffmpeg and ffprobe scripts for programs that take only a path\n"
    "\n"
    "Example:\n"
    "  hwslim ffmpeg -hwaccel cuda -i in.mp4 -c:v h264_nvenc out.mp4\n";

static int options_main(int argc, char **argv, const HwsOptions *options)
{
    bool as_json = argc == 2 && !strcmp(argv[1], "--json");
    bool help = argc == 2 && hws_in_list("-h --help", argv[1], strlen(argv[1]));
    HwsJson json = { .file = stdout };
    HwsOptions defaults;

    if (argc > 1 && !as_json) {
        fputs("Usage: hwslim options [--json]\n", help ? stdout : stderr);
        return help ? EXIT_SUCCESS : EXIT_USAGE;
    }
    hws_options_init(&defaults);
    if (as_json) {
        hws_json_open(&json, NULL, '{');
        hws_json_integer(&json, "format_version", 1);
        hws_json_open(&json, "options", '[');
    }
    for (int id = 0; id < HWS_OPTION_COUNT; id++) {
        const HwsOption *option = &hws_option_table[id];
        char number[32], buffer[128];
        const char *initial = hws_options_get(&defaults, id, number);
        const char *range = hws_option_range(id, buffer);

        if (!as_json) {
            printf("%-17s %s\n%17s %s; default: %s\n", option->name, option->help, "", range,
                   *initial ? initial : "none");
            continue;
        }
        hws_json_open(&json, NULL, '{');
        hws_json_string(&json, "name", option->name);
        hws_json_string(&json, "default", *initial ? initial : NULL);
        hws_json_string(&json, "accepts", range);
        hws_json_string(&json, "help", option->help);
        hws_json_close(&json, '}');
    }
    if (as_json) {
        hws_json_close(&json, ']');
        hws_json_close(&json, '}');
    }
    return EXIT_SUCCESS;
}

/* The load test links libav*, so it is a program of its own. */
static int load_main(int argc, char **argv, const HwsOptions *options)
{
    char path[PATH_MAX];

    if (program_sibling(path, ".", "hwslim-load") < 0) {
        hws_log(&hws_stderr, HWS_ERROR,
                "'hwslim load' needs hwslim-load beside hwslim. It comes with the full build, not "
                "with the launcher alone");
        return EXIT_NOT_FOUND;
    }
    if (hws_options_to_environment(options) == 0) {
        argv[0] = path;
        execv(path, argv);
    }
    hws_log(&hws_stderr, HWS_ERROR, "cannot run %s: %s", path, strerror(errno));
    return EXIT_CANNOT_RUN;
}

static int dispatch(int argc, char **argv)
{
    static const struct option flags[] = {
        { "options", required_argument, NULL, 'o' },
        { "verbose", no_argument, NULL, 'v' },
        { "help", no_argument, NULL, 'h' },
        { "version", no_argument, NULL, 'V' },
        { NULL },
    };
    static const struct {
        const char *name;
        int (*main)(int argc, char **argv, const HwsOptions *options);
    } commands[] = {
        { "options", options_main }, { "doctor", doctor_main }, { "load", load_main },
        { "mps", mps_main },         { "wrap", wrap_main },     { "status", status_main },
        { "server", server_main },
    };
    HwsOptions options, given;
    int flag;

    hws_options_init(&given);
    while ((flag = getopt_long(argc, argv, "+o:vh", flags, NULL)) != -1) {
        if (flag == 'h' || flag == 'V') {
            fputs(flag == 'h' ? usage : "hwslim " HWSLIM_VERSION "\n", stdout);
            return EXIT_SUCCESS;
        }
        if (flag == 'v')
            setenv(HWS_ENV_VERBOSE, "1", 1);
        else if (flag != 'o')
            return hws_fail(&hws_stderr, EXIT_USAGE, "see 'hwslim --help'");
        else if (hws_options_parse(&given, optarg, HWS_IN_ANY, &hws_stderr) < 0)
            return EXIT_USAGE;
    }
    if (optind >= argc) {
        fputs(usage, stderr);
        return EXIT_USAGE;
    }
    if (hws_options_from_environment(&options, &hws_stderr) < 0)
        return EXIT_USAGE;
    hws_options_merge(&options, &given);

    for (int i = 0; i < HWS_COUNT(commands) && strcmp(argv[optind - 1], "--") != 0; i++) {
        if (!strcmp(argv[optind], commands[i].name)) {
            int first = optind;
            optind = 0;
            /* A wrapper script records only what was typed for it. */
            return commands[i].main(argc - first, argv + first,
                                    commands[i].main == wrap_main ? &given : &options);
        }
    }
    return launch(argv + optind, &options);
}

int main(int argc, char **argv)
{
    static char name[] = "hwslim"; /* for getopt's messages */
    int status;

    argv[0] = name;
    status = dispatch(argc, argv);
    if (fflush(stdout) || ferror(stdout))
        return hws_fail(&hws_stderr, EXIT_FAILURE, "cannot write the output: %s", strerror(errno));
    return status;
}
