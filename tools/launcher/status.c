/* hwslim status: what is running, and what it takes. It never starts CUDA. */
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "core/base/lockfile.h"
#include "tools/launcher/status.h"
#include "tools/program.h"

#define MIN_INTERVAL (100 * HWS_MILLISECOND)
#define MAX_INTERVAL (3600 * HWS_SECOND)

static const char usage[] =
    "Usage: hwslim status [--watch] [--interval TIME] [-v] [--json | --prometheus]\n"
    "\n"
    "Show each GPU's free memory, each running job's memory, and the jobs that got none.\n"
    "\n"
    "      --watch          refresh every two seconds, until interrupted\n"
    "      --interval TIME  the same at another rate, such as 500ms or 10s\n"
    "  -v, --verbose        also show each job's memory by kind\n"
    "      --json           write JSON; with --watch, one object for each refresh\n"
    "      --prometheus     write metrics, for node_exporter's textfile collector\n"
    "  -h, --help           show this text\n";

typedef struct Request {
    bool json, prometheus, by_kind;
    int64_t interval; /* 0 to show it once */
} Request;

static void list_gpus(StatusView *view)
{
    HwsNvmlGpu cards[STATUS_MAX_GPUS];
    int count = hws_nvml_list(cards, STATUS_MAX_GPUS);

    view->has_nvml = count >= 0;
    view->gpu_count = HWS_MAX(count, 0);
    for (int i = 0; i < count; i++) {
        StatusGpu *gpu = &view->gpus[i];

        *gpu = (StatusGpu){ cards[i] };
        for (int j = 0; j < view->snapshot.job_count; j++) {
            const HwsSummary *job = &view->snapshot.jobs[j].summary;

            if (strcmp(job->gpu_uuid, gpu->card.uuid) != 0)
                continue;
            gpu->jobs++;
            gpu->decoders += job->decoders;
            gpu->sessions += job->sessions;
        }
    }
}

static void show_table(const StatusView *view, const Request *request)
{
    bool redraw = request->interval && isatty(STDOUT_FILENO);
    struct winsize window = { 0 };

    if (redraw) {
        ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
        fputs("\033[H\033[J", stdout);
    }
    status_write_table(stdout, view, window.ws_row ? window.ws_row - 1 : INT_MAX, request->by_kind);
    if (request->interval && !redraw)
        putchar('\n');
}

static int show(const Request *request)
{
    StatusView view;
    int ret = hws_snapshot_take(&view.snapshot);

    if (ret == 0) {
        list_gpus(&view);
        if (request->prometheus)
            ret = status_write_prometheus(stdout, &view);
        else if (request->json)
            status_write_json(stdout, &view);
        else
            show_table(&view, request);
    }
    hws_snapshot_free(&view.snapshot);
    if (ret < 0)
        return hws_fail(&hws_stderr, ret,
                        "cannot read the runtime folder %s: %s. " HWS_ENV_RUNTIME_DIR
                        " must name the folder that the jobs use",
                        hws_runtime_dir(), strerror(-ret));
    return 0;
}

/* Ends only on an error. The caller reports one in writing the output. */
static int watch(const Request *request)
{
    static char screen[65536]; /* so that a terminal is redrawn in one write */

    setvbuf(stdout, screen, _IOFBF, sizeof(screen));
    while (show(request) == 0 && fflush(stdout) == 0 && !ferror(stdout))
        hws_sleep(request->interval);
    return EXIT_FAILURE;
}

int status_main(int argc, char **argv, const HwsOptions *options)
{
    static const struct option flags[] = {
        { "watch", no_argument, NULL, 'w' },
        { "interval", required_argument, NULL, 'i' },
        { "verbose", no_argument, NULL, 'v' },
        { "json", no_argument, NULL, 'j' },
        { "prometheus", no_argument, NULL, 'p' },
        { "help", no_argument, NULL, 'h' },
        { NULL },
    };
    Request request = { .by_kind = hws_verbose() };
    int flag;

    while ((flag = getopt_long(argc, argv, "vh", flags, NULL)) != -1 && flag != '?') {
        if (flag == 'h')
            return fputs(usage, stdout), EXIT_SUCCESS;
        if (flag == 'w' && !request.interval)
            request.interval = 2 * HWS_SECOND;
        if (flag == 'i' && (hws_number_parse(optarg, HWS_UNIT_TIME, &request.interval) < 0 ||
                            request.interval < MIN_INTERVAL || request.interval > MAX_INTERVAL))
            return hws_fail(&hws_stderr, EXIT_USAGE, "--interval takes 100ms to 1h");
        request.by_kind |= flag == 'v';
        request.json |= flag == 'j';
        request.prometheus |= flag == 'p';
    }
    if (flag == '?' || optind < argc)
        return fputs(usage, stderr), EXIT_USAGE;
    if (request.prometheus && request.json)
        return hws_fail(&hws_stderr, EXIT_USAGE, "give either --json or --prometheus");
    if (request.prometheus && request.interval)
        return hws_fail(&hws_stderr, EXIT_USAGE,
                        "--prometheus cannot repeat, since a file may hold each series only once. "
                        "Run it from a timer or a loop");
    if (request.interval)
        return watch(&request);
    return show(&request) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
