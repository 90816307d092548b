#include <signal.h>
#include <unistd.h>

#include "server/address.h"
#include "server/client/back_end.h"
#include "server/client/find.h"
#include "tests/server/harness.h"

const char test_invert_ptx[] = ".version 6.0\n.target sm_50\n.address_size 64\n"
                               ".visible .entry invert(.param .u64 pixels, .param .u32 pitch,\n"
                               "    .param .u32 width, .param .u32 height)\n"
                               "{\n"
                               ".reg .b32 %r<4>; .reg .b64 %d<2>;\n"
                               "ld.param.u64 %d0, [pixels]; ld.param.u32 %r0, [pitch];\n"
                               "mov.u32 %r1, %ctaid.y; mov.u32 %r2, %ctaid.x;\n"
                               "mad.lo.u32 %r1, %r1, %r0, %r2; cvt.u64.u32 %d1, %r1;\n"
                               "add.u64 %d0, %d0, %d1; ld.u8 %r3, [%d0];\n"
                               "not.b32 %r3, %r3; st.u8 [%d0], %r3;\n"
                               "ret;\n"
                               "}\n";

static pid_t owner;

static void await_exit(pid_t pid)
{
    char path[64];

    snprintf(path, sizeof(path), "/proc/%d/exe", pid);
    EVENTUALLY(access(path, F_OK) < 0);
}

static void terminate(void *opaque, int socket, const HwsServerStatus *status)
{
    kill(status->pid, SIGTERM);
    await_exit(status->pid);
}

static void stop(void *opaque, int socket, const HwsServerStatus *status)
{
    HwsAnswer answer;

    /* One that is leaving already may not answer. */
    hws_server_ask(socket, &(HwsAsk){ HWS_ASK_STOP, true }, &answer, sizeof(answer),
                   60 * HWS_SECOND);
    await_exit(status->pid);
}

void test_stop_servers(void)
{
    hws_server_visit(stop, NULL, 60 * HWS_SECOND, NULL);
}

static void end_at_exit(void)
{
    char line[256];
    FILE *logs;

    if (getpid() != owner || !getenv("HWSLIM_RUNTIME_DIR"))
        return;
    hws_server_visit(terminate, NULL, 60 * HWS_SECOND, NULL);
    /* A sanitizer reports to the log of a server in the background. */
    logs = popen("grep -sE -A 30 'Sanitizer|runtime error' run/server-*/*.log*", /* NOLINT */ "r");
    while (logs && fgets(line, sizeof(line), logs))
        fputs(line, stderr);
    if (logs && pclose(logs) == 0)
        _exit(EXIT_FAILURE);
}

__attribute__((constructor)) static void watch_exit(void)
{
    owner = getpid();
    atexit(end_at_exit);
}

static const char *program(void)
{
    const char *path = getenv("HWSLIM_BIN");

    CHECK(path);
    return path;
}

int test_join(CUcontext *context, void (*lost)(const char *cause))
{
    HwsForwarding forwarding = { .lost = lost };
    HwsOptions options;
    int ret;

    snprintf(forwarding.program, sizeof(forwarding.program), "%s", program());
    hws_options_init(&options);
    if (hws_back_end() != &hws_forwarding_back_end) {
        if ((ret = hws_forwarding_prepare(&forwarding, &test_log)) < 0)
            return ret;
        hws_back_end_use(&hws_forwarding_back_end);
    }
    OK(hws_driver_load(HWS_CUDA, &hws_stderr));
    OK(hws_driver_load(HWS_NVDEC, &hws_stderr));
    return hws_back_end()->join_context(context, 0, (int64_t[]){ 0, -1, -1 }, &options, &test_log);
}

int test_join_raw(void)
{
    HwsForwarding job = { .decoders = 0 };
    int control;

    snprintf(job.program, sizeof(job.program), "%s", program());
    control = hws_find_place(0, (HwsJoining){ { 0, -1, -1 }, HWS_SECOND, .auto_stack = true }, &job,
                             &hws_stderr);
    CHECK(control >= 0);
    return control;
}

int test_connect(void)
{
    char folder[PATH_MAX], name[HWS_SOCKET_NAME_SIZE];
    int socket;

    OK(hws_server_folder(folder, false, &hws_stderr));
    CHECK((socket = hws_server_connect(folder, hws_server_name(name, 0))) >= 0);
    return socket;
}

static void keep_first(void *opaque, int socket, const HwsServerStatus *status)
{
    HwsServerStatus *first = opaque;

    if (!first->pid)
        *first = *status;
}

HwsServerStatus test_server_status(void)
{
    HwsServerStatus status = { 0 };

    CHECK(hws_server_visit(keep_first, &status, 60 * HWS_SECOND, &hws_stderr) >= 0);
    return status;
}

CUVIDDECODECREATEINFO test_decoder_info(void)
{
    return (CUVIDDECODECREATEINFO){ .ulWidth = 320,
                                    .ulHeight = 192,
                                    .ulTargetWidth = 320,
                                    .ulTargetHeight = 192,
                                    .ulNumDecodeSurfaces = 2,
                                    .ulNumOutputSurfaces = 1,
                                    .CodecType = cudaVideoCodec_H264,
                                    .ChromaFormat = cudaVideoChromaFormat_420 };
}
