#include <getopt.h>
#include <libavutil/parseutils.h>
#include <stdlib.h>

#include "tools/load/load.h"

static const char usage[] =
    "Usage: hwslim load [OPTION]... [-i FILE] [-c:v ENCODER] [-s WxH] [-re]\n"
    "       hwslim load [OPTION]... -- ffmpeg ARGS\n"
    "\n"
    "Run many instances at once and report their memory and speed. The first form decodes, scales\n"
    "and encodes on threads. The second runs processes, with {n} in ARGS for each one's number.\n"
    "\n"
    "  -n N            instances, 1 to 1024 (default 4); with --max, where to start (default 1)\n"
    "  -t TIME         how long to measure, after the warm-up (default 10s)\n"
    "  -o LIST         hwslim's options; device=INDEX chooses the GPU\n"
    "  --compare       also run as stock FFmpeg, and as stock tuned by hand; with -o server=,\n"
    "                  both with and without the server\n"
    "  --compare=LIST  run only these, out of stock,tuned,hwslim,server\n"
    "  --max           find how many instances survive and keep real time\n"
    "  --free SIZE     hold all the GPU's memory but this much\n"
    "  --force         allow --max and --free on a GPU that other programs use\n"
    "  --timeout TIME  give up on an instance that makes no progress (default 60s)\n"
    "  --json          print the report as JSON\n"
    "  --svg FILE      draw memory against instances\n"
    "\n"
    "  -i FILE         the video to loop (default: a made-up 1080p clip)\n"
    "  -c:v ENCODER    an encoder, or none to decode only (default: h264_nvenc, or else libx264)\n"
    "  -s WxH          the size to scale to (default 1280x720)\n"
    "  -re             run at the video's own rate, as --max does\n";

static const struct option flags[] = {
    { "c:v", required_argument, NULL, 'c' },     { "re", no_argument, NULL, 'r' },
    { "compare", optional_argument, NULL, 'C' }, { "max", no_argument, NULL, 'M' },
    { "free", required_argument, NULL, 'F' },    { "force", no_argument, NULL, 'f' },
    { "timeout", required_argument, NULL, 'T' }, { "json", no_argument, NULL, 'j' },
    { "svg", required_argument, NULL, 'S' },     { "worker", required_argument, NULL, 'W' },
    { "help", no_argument, NULL, 'h' },          { NULL },
};

static int parse_number(int64_t *value, const char *flag, HwsUnit unit, int64_t min, int64_t max)
{
    char low[32], high[32];

    if (hws_number_parse(optarg, unit, value) < 0 || *value < min || *value > max)
        return hws_fail(&hws_stderr, -EINVAL, "%s cannot be '%.64s'. It takes %s to %s", flag,
                        optarg, hws_number_format(low, unit, min),
                        hws_number_format(high, unit, max));
    return 0;
}

static int add_setup(void *opaque, const char *name, const char *value, const HwsLog *log)
{
    for (int setup = 0; setup < SETUP_COUNT && !value; setup++) {
        if (!strcasecmp(name, setup_names[setup])) {
            ((Settings *)opaque)->setups |= 1U << setup;
            return 0;
        }
    }
    return hws_fail(log, -EINVAL,
                    "--compare cannot run '%.64s'. It takes stock, tuned, hwslim and server", name);
}

static int parse_flag(Settings *settings, int flag)
{
    const int64_t day = 86400 * HWS_SECOND;
    int64_t value = 0;
    int ret = 0;

    switch (flag) {
    case 'n':
        ret = parse_number(&value, "-n", HWS_UNIT_COUNT, 1, MAX_INSTANCES);
        settings->instances = (int)value;
        break;
    case 'W':
        ret = parse_number(&value, "--worker", HWS_UNIT_COUNT, 0, SETUP_COUNT - 1);
        settings->worker = (int)value;
        break;
    case 't':
        return parse_number(&settings->duration, "-t", HWS_UNIT_TIME, HWS_SECOND / 2, day);
    case 'T':
        return parse_number(&settings->timeout, "--timeout", HWS_UNIT_TIME, HWS_SECOND, day);
    case 'F':
        return parse_number(&settings->free, "--free", HWS_UNIT_BYTES, 64 * HWS_MIB,
                            1024 * HWS_GIB);
    case 'o':
        return hws_options_parse(&settings->options, optarg, HWS_IN_ANY, &hws_stderr);
    case 's':
        if (av_parse_video_size(&settings->width, &settings->height, optarg) < 0 ||
            HWS_MAX(settings->width, settings->height) > 8192 ||
            (settings->width | settings->height) & 1)
            return hws_fail(&hws_stderr, -EINVAL,
                            "-s cannot be '%.64s'. It takes even sides up to 8192, as in 640x360",
                            optarg);
        break;
    case 'C':
        settings->compare_all = !optarg;
        settings->setups = optarg ? 0 : 1U << SETUP_STOCK | 1U << SETUP_TUNED | 1U << SETUP_HWSLIM;
        return optarg ? hws_pairs_parse(optarg, add_setup, settings, &hws_stderr) : 0;
    case 'i':
        settings->input = optarg;
        break;
    case 'c':
        settings->encoder = optarg;
        break;
    case 'S':
        settings->svg = optarg;
        break;
    case '?':
        return hws_fail(&hws_stderr, -EINVAL, "see 'hwslim load --help'");
    default:
        settings->paced |= flag == 'r';
        settings->max |= flag == 'M';
        settings->force |= flag == 'f';
        settings->json |= flag == 'j';
    }
    return ret;
}

static int read_command(Settings *settings)
{
    unwrap_command(settings);
    settings->is_ffmpeg = hws_command_is_ffmpeg(settings->command[0]);
    if (settings->is_ffmpeg && hws_command_read(&settings->ffmpeg, settings->command) < 0)
        return hws_fail(&hws_stderr, -ENOMEM, "out of host memory");
    return 0;
}

int parse_arguments(Settings *settings, int argc, char **argv)
{
    static char name[] = "hwslim load"; /* for getopt's messages */
    int flag;

    *settings = (Settings){ .duration = 10 * HWS_SECOND, .timeout = 60 * HWS_SECOND, .worker = -1 };
    if (hws_options_from_environment(&settings->options, &hws_stderr) < 0)
        return EXIT_USAGE;
    argv[0] = name;
    while ((flag = getopt_long_only(argc, argv, "+n:t:o:i:s:h", flags, NULL)) != -1) {
        if (flag == 'h') {
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        }
        if (parse_flag(settings, flag) < 0)
            return EXIT_USAGE;
    }
    if (optind < argc)
        settings->given_command = settings->command = argv + optind;
    else if (!strcmp(argv[argc - 1], "--"))
        return hws_fail(&hws_stderr, EXIT_USAGE, "there is no command after --");
    if (settings->command &&
        (settings->input || settings->encoder || settings->width || settings->paced))
        return hws_fail(&hws_stderr, EXIT_USAGE,
                        "-i, -c:v, -s and -re describe instances on threads, and '%.64s' starts a "
                        "command. Give one or the other",
                        settings->command[0]);
    if (!strcmp(settings->options.device, "auto"))
        return hws_fail(&hws_stderr, EXIT_USAGE,
                        "a load test measures one GPU, so device cannot be auto");
    if (settings->command && read_command(settings) < 0)
        return EXIT_FAILURE;
    if (settings->compare_all && settings->options.value[HWS_OPT_SERVER])
        settings->setups |= 1U << SETUP_SERVER;
    if (!settings->setups)
        settings->setups = 1U << SETUP_HWSLIM;
    if (!settings->instances)
        settings->instances = settings->max ? 1 : 4;
    if (!settings->width) {
        settings->width = 1280;
        settings->height = 720;
    }
    settings->paced |= settings->max;
    return -1;
}
