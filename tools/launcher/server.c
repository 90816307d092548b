/* hwslim server: running, stopping and listing this user's servers. */
#include <getopt.h>
#include <stdlib.h>

#include "core/base/json.h"
#include "server/control.h"
#include "server/start.h"
#include "tools/launcher/server.h"
#include "tools/program.h"

#define PATIENCE (30 * HWS_SECOND)

static const char usage[] =
    "Usage: hwslim server run\n"
    "       hwslim server stop [--wait]\n"
    "       hwslim server status [--json]\n"
    "\n"
    "Manage this user's servers, on whose contexts jobs with -o server=auto or 1 run. The first\n"
    "job starts one by itself, and it leaves when idle. 'run' is for systemd and containers: it\n"
    "stays in the foreground until it is stopped. If a server dies, all its jobs end.\n"
    "\n"
    "  --wait  let running jobs finish first, rather than refuse\n"
    "  --json  print the status as JSON\n";

typedef struct Stopping {
    bool wait;
    int error;
} Stopping;

static void count_jobs(void *opaque, int socket, const HwsServerStatus *status)
{
    *(int *)opaque += status->jobs;
}

static void stop_one(void *opaque, int socket, const HwsServerStatus *status)
{
    Stopping *stopping = opaque;
    HwsAnswer answer = { 0 };
    int ret = hws_server_ask(socket, &(HwsAsk){ HWS_ASK_STOP, stopping->wait }, &answer,
                             sizeof(answer), PATIENCE);

    if (answer.error == -EBUSY)
        ret = hws_fail(&hws_stderr, -EBUSY, "a job has just joined. Try again, with --wait");
    else if (ret == -EPIPE)
        ret = 0;
    else if (ret < 0 || answer.error ||
             !hws_wire_await(socket, stopping->wait ? INT64_MAX : hws_now() + PATIENCE))
        ret =
            hws_fail(&hws_stderr, -EIO, "the server with process id %d did not stop", status->pid);
    if (ret < 0)
        stopping->error = ret;
}

static int stop(bool wait)
{
    Stopping stopping = { wait };
    int jobs = 0, ret = hws_server_visit(count_jobs, &jobs, PATIENCE, &hws_stderr);

    if (!ret)
        hws_log(&hws_stderr, HWS_WARNING, "no server was running");
    if (ret <= 0)
        return ret;
    if (jobs && !wait)
        return hws_fail(&hws_stderr, -EBUSY,
                        "the server still has jobs (%d), and stopping it would end them. End them "
                        "first, or use 'hwslim server stop --wait'",
                        jobs);
    ret = hws_server_visit(stop_one, &stopping, PATIENCE, &hws_stderr);
    return ret < 0 ? ret : stopping.error;
}

static void write_json(void *opaque, int socket, const HwsServerStatus *status)
{
    HwsJson *json = opaque;

    hws_json_open(json, NULL, '{');
    hws_json_integer(json, "pid", status->pid);
    hws_json_string(json, "release", status->release);
    hws_json_string(json, "gpu_uuid", *status->gpu_uuid ? status->gpu_uuid : NULL);
    hws_json_bool(json, "foreground", status->foreground);
    hws_json_bool(json, "stopping", status->stopping);
    hws_json_integer(json, "jobs", status->jobs);
    hws_json_integer(json, "places", status->places);
    hws_json_integer(json, "places_taken", status->places_taken);
    hws_json_integer(json, "decoders", status->decoders);
    hws_json_integer(json, "sessions", status->sessions);
    hws_json_integer(json, "context_bytes", status->context_bytes);
    hws_json_integer(json, "frame_bytes", status->frame_bytes);
    hws_json_close(json, '}');
}

static void write_line(void *opaque, int socket, const HwsServerStatus *status)
{
    printf("server %d, release %s%s: ", status->pid, status->release,
           status->stopping ? ", stopping" : "");
    if (!*status->gpu_uuid) {
        puts("no context until a job joins");
        return;
    }
    printf("%d jobs, %d of %d places taken, %d decoders, %d NVENC sessions, ", status->jobs,
           status->places_taken, status->places, status->decoders, status->sessions);
    if (status->context_bytes != HWS_UNKNOWN)
        printf("a context of %d MiB, ", hws_mib(status->context_bytes));
    printf("%d MiB for frames, on %s\n", hws_mib(status->frame_bytes), status->gpu_uuid);
}

static int status(bool as_json)
{
    HwsJson json = { .file = stdout };
    int count;

    if (as_json) {
        hws_json_open(&json, NULL, '{');
        hws_json_integer(&json, "format_version", 1);
        hws_json_open(&json, "servers", '[');
    }
    count = hws_server_visit(as_json ? write_json : write_line, &json, PATIENCE, &hws_stderr);
    if (as_json) {
        hws_json_close(&json, ']');
        hws_json_close(&json, '}');
    } else if (!count) {
        puts("no server is running");
    }
    return count > 0 ? 0 : -ESRCH;
}

int server_main(int argc, char **argv, const HwsOptions *options)
{
    static const struct option flags[] = {
        { "wait", no_argument, NULL, 'w' },
        { "json", no_argument, NULL, 'j' },
        { "help", no_argument, NULL, 'h' },
        { NULL },
    };
    int flag, given = 0, ret;
    const char *action;

    if (argc == 4 && !strcmp(argv[1], HWS_START_ACTION))
        return server_detach(argv[2], argv[3]);
    while ((flag = getopt_long(argc, argv, "h", flags, NULL)) != -1) {
        if (flag == 'h') {
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        }
        given = given && given != flag ? '?' : flag;
    }
    action = optind == argc - 1 ? argv[optind] : "";
    if (!strcmp(action, "run") && !given)
        return server_run();
    if (!strcmp(action, "stop") && (!given || given == 'w'))
        ret = stop(given == 'w');
    else if (!strcmp(action, "status") && (!given || given == 'j'))
        ret = status(given == 'j');
    else
        return fputs(usage, stderr), EXIT_USAGE;
    return ret < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
