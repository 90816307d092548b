#include "tools/load/fleet.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/status/record.h"
#include "tools/descendants.h"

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
    signal(SIGTTOU, SIG_DFL);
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
    fleet->started_wall = hws_wall_clock();
    fleet->under_hwslim = setup >= SETUP_HWSLIM;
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
        if (!size || child->reaped) {
            if (size > 0 && round < 31)
                continue;
            close(pipe->fd);
            pipe->fd = -1;
        }
    }
}

static void settle_child(const Fleet *fleet, Child *child)
{
    int status = child->status;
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
    child->settled = true;
}

/* Orphans that we have adopted are reaped here too. */
static void reap_children(Fleet *fleet)
{
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        for (Child *child = fleet->children; child < fleet->children + fleet->child_count;
             child++) {
            if (child->pid == pid && !child->reaped) {
                child->reaped = true;
                child->status = status;
                fleet->troubled |= status != 0;
            }
        }
    }
}

/* Once only: a second SIGTERM makes ffmpeg leave its output unfinished. */
static void ask_to_end(Child *child)
{
    if (child->reaped || child->asked)
        return;
    child->asked = true;
    kill(-child->pid, SIGTERM);
    kill(-child->pid, SIGCONT);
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
    reap_children(fleet);
    for (size_t i = 0; i < count / 2; i++) {
        Child *child = &fleet->children[i];

        if (child->reaped || fds[2 * i].revents || fds[2 * i + 1].revents) {
            read_pipe(fleet, child, &child->errors, take_message);
            read_pipe(fleet, child, &child->progress, take_progress);
        }
    }
    if (fleet->troubled && fleet->under_hwslim && !fleet->stopping)
        take_published_failures(fleet);
    fleet->troubled = false;
    for (Child *child = fleet->children; child < fleet->children + fleet->child_count; child++) {
        /*
         * ffmpeg may carry on without the GPU, or for ever without a frame. Neither is a success.
         */
        if (child->cause && child->count == 1) {
            instance_fail(child->instances, child->cause, child->message);
            ask_to_end(child);
        }
        if (child->reaped && !child->settled)
            settle_child(fleet, child);
    }
}

void fleet_stop(Fleet *fleet, int64_t patience)
{
    static pid_t asked[MAX_INSTANCES];
    int64_t deadline = hws_now() + patience;
    int asked_count = 0;

    fleet_poll(fleet, 0);
    fleet->stopping = true;
    for (int i = 0; i < fleet->child_count; i++)
        ask_to_end(&fleet->children[i]);
    for (Child *child = fleet->children; child < fleet->children + fleet->child_count; child++) {
        for (; !child->reaped; fleet_poll(fleet, 10 * HWS_MILLISECOND)) {
            if (hws_now() >= deadline) {
                kill(-child->pid, SIGKILL);
                child->killed = true;
            }
        }
        if (child->asked)
            asked[asked_count++] = child->pid;
    }
    descendants_end(asked, asked_count, patience);
}

int fleet_count_mapping(const Fleet *fleet, const char *text)
{
    Descendant *list;
    int total = descendants_list(&list), count = 0;

    for (int i = 0; i < fleet->child_count; i++) {
        bool found = false;

        for (int j = 0; j < total && !found && !fleet->children[i].reaped; j++)
            found =
                list[j].child == fleet->children[i].pid && process_has_mapped(list[j].pid, text);
        count += found;
    }
    free(list);
    return count;
}
