/* The main loop, which tends the context and decides when to leave, and the accepting thread. */
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/daemon/server.h"
#include "server/daemon/state.h"
#include "server/operations.h"

#define TICK (100 * HWS_MILLISECOND)

/* An empty slab is kept this long for a job that restarts. A few go at each tick. */
#define SLAB_AGE HWS_SECOND
#define SLABS_PER_TICK 2

/* The job that started a server is about to join it, however short the idle time. */
#define FIRST_JOB_PATIENCE (5 * HWS_SECOND)
#define LEAVING_PATIENCE HWS_SECOND
#define DESCRIPTORS 65536
#define MAX_LOG_SIZE HWS_MIB

static void *accept_connections(void *opaque)
{
    HwsServer *server = opaque;

    for (;;) {
        int socket = accept4(server->settings->listener, NULL, NULL, SOCK_CLOEXEC);

        if (socket >= 0)
            hws_connection_start(server, socket);
        else if (errno == EINVAL)
            return NULL;
        else
            hws_sleep(TICK); /* out of descriptors: a job may leave */
    }
}

/* False if the socket has been removed or replaced, so that no job can find this server. */
static bool is_reachable(const HwsServerSettings *settings, const struct stat *own)
{
    struct stat now;
    return !stat(settings->path, &now) && now.st_ino == own->st_ino && now.st_dev == own->st_dev;
}

/* Returns how many jobs are still being cleaned up. */
static int end_jobs(HwsServer *server, const char *cause)
{
    int jobs;

    pthread_mutex_lock(&server->lock);
    server->stopping = true;
    for (HwsConnection *connection = server->connections; connection; connection = connection->next)
        if (connection->joined)
            hws_job_stop(&connection->job, cause);
    jobs = server->jobs;
    pthread_mutex_unlock(&server->lock);
    return jobs;
}

/* Destroys the context if there are no jobs. The caller holds context_lock. */
static void drop_context(HwsServer *server)
{
    HwsShared *shared = NULL;

    pthread_mutex_lock(&server->lock);
    if (!server->jobs) {
        shared = server->shared;
        server->shared = NULL;
    }
    pthread_mutex_unlock(&server->lock);
    hws_shared_close(&shared);
}

static _Noreturn void leave(HwsServer *server, const char *cause, int status)
{
    int64_t deadline = hws_now() + LEAVING_PATIENCE;

    while (end_jobs(server, cause)) {
        /* Threads are still in the driver, whose exit handlers would wait for them. */
        if (hws_now() >= deadline)
            _exit(status);
        hws_sleep(5 * HWS_MILLISECOND);
    }
    pthread_mutex_lock(&server->context_lock);
    drop_context(server);
    exit(status);
}

/* Frees slabs, and returns true with the cause if the context has faulted. */
static bool tend(HwsShared *shared, char cause[HWS_CAUSE_SIZE])
{
    if (shared && hws_shared_has_faulted(shared, cause))
        return true;
    if (shared && hws_cuda_enter(shared->handle, NULL) >= 0) {
        hws_heap_trim(&shared->heap, SLAB_AGE, shared->living ? SLABS_PER_TICK : INT_MAX);
        hws_cuda_leave(0, NULL);
    }
    return false;
}

/*
 * Whether the server has had no job for long enough. One that will leave takes none from then on.
 */
static bool is_idle(HwsServer *server, bool reachable, bool *leaves)
{
    const HwsServerSettings *settings = server->settings;
    int64_t patience;
    bool idle;

    pthread_mutex_lock(&server->lock);
    patience = server->shared ? settings->idle : HWS_MAX(settings->idle, FIRST_JOB_PATIENCE);
    idle = !server->jobs && hws_now() - server->idle_from >= patience;
    server->stopping |= !reachable || (idle && !settings->foreground);
    *leaves = server->stopping && !server->jobs;
    pthread_mutex_unlock(&server->lock);
    return idle;
}

/* A log file is in memory, and must not grow for as long as jobs keep failing. */
static void bound_log(void)
{
    struct stat log;

    if (!fstat(STDERR_FILENO, &log) && S_ISREG(log.st_mode) && log.st_size > MAX_LOG_SIZE &&
        ftruncate(STDERR_FILENO, 0) == 0)
        hws_log(&hws_stderr, HWS_WARNING, "the log was full, and has been emptied");
}

/* One round of the main loop. Returns -1, or the exit status with the cause for any jobs. */
static int tick(HwsServer *server, bool reachable, char cause[HWS_CAUSE_SIZE])
{
    bool idle, leaves;

    /* Only this thread destroys the context, so it can use it without holding up jobs that join. */
    pthread_mutex_lock(&server->lock);
    HwsShared *shared = server->shared;
    pthread_mutex_unlock(&server->lock);
    if (tend(shared, cause))
        return hws_fail(&hws_stderr, EXIT_FAILURE, "%s", cause);
    idle = is_idle(server, reachable, &leaves);
    if (leaves && !reachable && server->settings->foreground)
        return hws_fail(&hws_stderr, EXIT_FAILURE, "the server's socket has been removed");
    if (leaves)
        return EXIT_SUCCESS;
    if (idle && shared) {
        pthread_mutex_lock(&server->context_lock);
        drop_context(server);
        pthread_mutex_unlock(&server->context_lock);
    }
    if (!server->settings->foreground)
        bound_log();
    return -1;
}

static void prepare_process(sigset_t *signals)
{
    struct rlimit files;

    sigemptyset(signals);
    sigaddset(signals, SIGTERM);
    sigaddset(signals, SIGINT);
    sigaddset(signals, SIGHUP);
    pthread_sigmask(SIG_BLOCK, signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    /* Each job costs descriptors, here and in the driver. Only root can raise the hard limit. */
    if (getrlimit(RLIMIT_NOFILE, &files) < 0 || files.rlim_cur >= DESCRIPTORS)
        return;
    if (setrlimit(RLIMIT_NOFILE,
                  &(struct rlimit){ DESCRIPTORS, HWS_MAX(files.rlim_max, DESCRIPTORS) }))
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
}

static int start_cuda(void)
{
    int result;

    if (hws_driver_load(HWS_CUDA, &hws_stderr) < 0)
        return CUDA_ERROR_UNKNOWN;
    if (!hws_driver.cuMemsetD8Async || !hws_driver.cuTexObjectCreate ||
        !hws_driver.cuTexObjectDestroy)
        return hws_fail(&hws_stderr, HWS_NOT_FORWARDED, "this driver is too old for the server");
    result = hws_driver.cuInit(0);
    hws_driver_explain_start(result, &hws_stderr);
    return result;
}

void hws_server_run(const HwsServerSettings *settings)
{
    static HwsServer server;
    char cause[HWS_CAUSE_SIZE] = "the server has been stopped. Start the job again";
    const struct timespec pause = { 0, TICK * 1000 };
    struct stat own = { 0 };
    pthread_t acceptor;
    sigset_t signals;
    int status = -1;

    stat(settings->path, &own);
    prepare_process(&signals);
    server.settings = settings;
    server.start_result = start_cuda();
    server.idle_from = hws_now();
    if (server.start_result && settings->foreground)
        status = EXIT_FAILURE;
    else if (pthread_create(&acceptor, NULL, accept_connections, &server))
        status = hws_fail(&hws_stderr, EXIT_FAILURE, "cannot start a thread");
    else
        pthread_detach(acceptor);
    while (status < 0)
        status = sigtimedwait(&signals, NULL, &pause) > 0
                     ? EXIT_SUCCESS
                     : tick(&server, is_reachable(settings, &own), cause);
    /* While it still listens, so that the name cannot be a successor's. */
    if (is_reachable(settings, &own))
        unlink(settings->path);
    shutdown(settings->listener, SHUT_RDWR);
    leave(&server, cause, status);
}
