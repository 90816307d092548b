#include "tools/load/fleet.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* What FFmpeg and hwslim say when something has run out. The first match in a line counts. */
static const struct {
    const char *text;
    Cause cause;
} symptoms[] = {
    { "session cap", CAUSE_SESSIONS },
    { "OpenEncodeSessionEx failed: out of memory", CAUSE_SESSIONS },
    { "incompatible client key", CAUSE_SESSIONS },
    { "has no NVENC", CAUSE_NO_NVENC },
    { "unsupported device (2)", CAUSE_NO_NVENC },
    { "out of memory", CAUSE_MEMORY },
    { "CUDA_ERROR_OUT_OF_MEMORY", CAUSE_MEMORY },
    { "min_free is", CAUSE_MEMORY },
    { "Failed setup for format cuda", CAUSE_DECODER },
};

void instance_fail(Instance *instance, Cause cause, const char *detail)
{
    instance->ended = true;
    if (!instance->cause) {
        instance->cause = cause;
        snprintf(instance->detail, sizeof(instance->detail), "%s", detail);
    }
}

static void enter_child(pid_t parent, int progress, int errors)
{
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);

    /* Ctrl-C reaches us alone, and we pass it on once: more would make ffmpeg exit abruptly. */
    setpgid(0, 0);
    if (prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || getppid() != parent || null < 0 ||
        dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0 ||
        dup2(errors, STDERR_FILENO) < 0 || dup2(progress, PROGRESS_FD) < 0 ||
        fcntl(PROGRESS_FD, F_SETFD, 0) < 0)
        _exit(EXIT_FAILURE);
    signal(SIGTERM, SIG_DFL);
    if (interrupted)
        _exit(EXIT_FAILURE);
}

int fleet_start(Fleet *fleet, const Settings *settings, const Meter *meter, Setup setup, int count)
{
    int children = settings->command ? count : 1;
    pid_t parent = getpid();

    memset(fleet, 0, sizeof(*fleet));
    fleet->count = count;
    fleet->started = hws_now();
    for (int i = 0; i < children && !interrupted; i++) {
        int progress[2] = { -1, -1 }, errors[2] = { -1, -1 }, error;
        pid_t pid = pipe2(progress, O_CLOEXEC) || pipe2(errors, O_CLOEXEC) ? -1 : fork();

        if (!pid) {
            enter_child(parent, progress[1], errors[1]);
            become_instance(settings, meter, setup, i, count);
        }
        error = errno;
        close(progress[1]);
        close(errors[1]);
        if (pid < 0) {
            close(progress[0]);
            close(errors[0]);
            return hws_fail(&hws_stderr, -error, "cannot start instance %d: %s", i,
                            strerror(error));
        }
        setpgid(pid, pid);
        fcntl(progress[0], F_SETFL, O_NONBLOCK);
        fcntl(errors[0], F_SETFL, O_NONBLOCK);
        fleet->children[fleet->child_count++] = (Child){ pid,
                                                         { progress[0] },
                                                         { errors[0] },
                                                         &fleet->instances[i],
                                                         &fleet->instances[i],
                                                         count / children };
    }
    return 0;
}

static void take_message(Fleet *fleet, Child *child, const char *line)
{
    if (child->cause || !*line || fleet->stopping)
        return;
    for (int i = 0; i < HWS_COUNT(symptoms) && !child->cause; i++)
        if (strcasestr(line, symptoms[i].text))
            child->cause = symptoms[i].cause;
    /* hwslim's own line names the cause; of ffmpeg's, the last one usually does. */
    if (child->cause || !hws_starts_with(child->message, "hwslim"))
        if (strcmp(line, "Conversion failed!") != 0)
            snprintf(child->message, sizeof(child->message), "%s", line);
    /* ffmpeg may carry on without the GPU, or for ever without a frame. Neither is a success. */
    if (child->cause && child->count == 1) {
        instance_fail(child->instances, child->cause, child->message);
        if (child->pid)
            kill(-child->pid, SIGTERM);
    }
}

/* The worker adds the keys instance, encoder and failure to those of ffmpeg. */
static void take_progress(Fleet *fleet, Child *child, const char *line)
{
    const char *value = strchr(line, '=') ? strchr(line, '=') + 1 : "";
    Instance *instance = child->subject;
    char *rest;
    int64_t number = strtoll(value, &rest, 10);

    if (hws_starts_with(line, "instance=") && number >= 0 && number < child->count) {
        child->subject = &child->instances[number];
    } else if (hws_starts_with(line, "frame=")) {
        child->incoming.frames = number;
    } else if (hws_starts_with(line, "out_time_us=") && rest != value) {
        child->incoming.position = number;
    } else if (hws_starts_with(line, "encoder=")) {
        snprintf(fleet->encoder, sizeof(fleet->encoder), "%s", value);
    } else if (hws_starts_with(line, "failure=") && number > 0 && number < CAUSE_COUNT && *rest) {
        /* An error code often says less than the messages before it. */
        bool vague = number == CAUSE_OTHER && child->cause;
        instance_fail(instance, vague ? child->cause : (Cause)number,
                      vague ? child->message : rest + 1);
    } else if (hws_starts_with(line, "progress=") &&
               child->incoming.frames > instance->last.frames) {
        child->incoming.time = hws_now();
        instance->last = child->incoming;
        if (!instance->first.time)
            instance->first = child->incoming;
    }
}

static void read_pipe(Fleet *fleet, Child *child, Pipe *pipe,
                      void (*take)(Fleet *, Child *, const char *))
{
    char data[4096];
    ssize_t size = sizeof(data);

    /* Bounded, as a child may write faster than we read. */
    for (int round = 0; round < 32 && pipe->fd >= 0 && size > 0; round++) {
        size = read(pipe->fd, data, sizeof(data));
        for (ssize_t i = 0; i < size; i++) {
            if (data[i] == '\n' || data[i] == '\r') {
                pipe->line[pipe->length] = '\0';
                pipe->length = 0;
                take(fleet, child, pipe->line);
            } else if (pipe->length < sizeof(pipe->line) - 1) {
                pipe->line[pipe->length++] = (char)((unsigned char)data[i] < ' ' ? ' ' : data[i]);
            }
        }
        if (!size || !child->pid) {
            if (size > 0 && round < 31)
                continue;
            close(pipe->fd);
            pipe->fd = -1;
        }
    }
}

static void settle_child(const Fleet *fleet, Child *child, int status)
{
    bool asked = fleet->stopping && (WIFEXITED(status) || WTERMSIG(status) == SIGTERM);
    bool crashed = WIFSIGNALED(status) && !asked && !child->killed;
    char text[64];

    if (WIFEXITED(status))
        snprintf(text, sizeof(text), "exit status %d", WEXITSTATUS(status));
    else
        snprintf(text, sizeof(text), "%s", strsignal(WTERMSIG(status)));
    for (Instance *instance = child->instances; instance < child->instances + child->count;
         instance++) {
        if (child->cause && status && !asked)
            instance_fail(instance, child->cause, child->message);
        else if (child->killed)
            instance_fail(instance, CAUSE_TIMEOUT, "did not end when it was asked to");
        else if (crashed)
            instance_fail(instance, CAUSE_CRASH, text);
        else if (status && !asked)
            instance_fail(instance, CAUSE_OTHER, *child->message ? child->message : text);
        instance->ended = true;
    }
}

void fleet_poll(Fleet *fleet, int64_t time)
{
    static struct pollfd fds[2 * MAX_INSTANCES];
    nfds_t count = 0;

    for (int i = 0; i < fleet->child_count; i++) {
        fds[count++] = (struct pollfd){ fleet->children[i].errors.fd, POLLIN };
        fds[count++] = (struct pollfd){ fleet->children[i].progress.fd, POLLIN };
    }
    /* The pause gathers the reports of many children into one round, and leaves them the CPU. */
    hws_sleep(5 * HWS_MILLISECOND);
    poll(fds, count, (int)(time / HWS_MILLISECOND));
    for (size_t i = 0; i < count / 2; i++) {
        Child *child = &fleet->children[i];
        int status = 0;
        bool ended = child->pid && waitpid(child->pid, &status, WNOHANG) == child->pid;

        if (ended)
            child->pid = 0;
        if (ended || fds[2 * i].revents || fds[2 * i + 1].revents) {
            read_pipe(fleet, child, &child->errors, take_message);
            read_pipe(fleet, child, &child->progress, take_progress);
        }
        if (ended)
            settle_child(fleet, child, status);
    }
}

/* Returns how many there were. A number of 0 sends nothing. */
static int signal_children(Fleet *fleet, int number)
{
    int count = 0;

    for (Child *child = fleet->children; child < fleet->children + fleet->child_count; child++) {
        if (child->pid) {
            kill(-child->pid, number);
            child->killed |= number == SIGKILL;
            count++;
        }
    }
    return count;
}

void fleet_stop(Fleet *fleet, int64_t patience)
{
    int64_t deadline = hws_now() + patience;

    fleet_poll(fleet, 0);
    fleet->stopping = true;
    signal_children(fleet, SIGTERM);
    signal_children(fleet, SIGCONT);
    while (signal_children(fleet, hws_now() < deadline ? 0 : SIGKILL))
        fleet_poll(fleet, 10 * HWS_MILLISECOND);
}

int64_t fleet_host_memory(const Fleet *fleet)
{
    int64_t total = 0;

    for (int i = 0; i < fleet->child_count; i++) {
        char path[64];
        int64_t bytes;

        snprintf(path, sizeof(path), "/proc/%d/smaps_rollup", (int)fleet->children[i].pid);
        if ((bytes = meter_read_host(path, "Pss:")) != HWS_UNKNOWN)
            total += bytes;
    }
    return total ? total : HWS_UNKNOWN;
}
