#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/launcher/child.h"

static int wait_for(pid_t pid, int64_t timeout)
{
    int64_t deadline = hws_now() + timeout;
    int status;

    for (pid_t ended; (ended = waitpid(pid, &status, WNOHANG)) != pid;) {
        if (ended < 0)
            return -errno;
        if (hws_now() >= deadline) {
            kill(pid, SIGKILL);
            waitpid(pid, &status, 0);
            return -ETIMEDOUT;
        }
        hws_sleep(5 * HWS_MILLISECOND);
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int child_start(Child *child, const char *const *argv, int input)
{
    posix_spawn_file_actions_t actions;
    int ret;

    /* A file, not a pipe: a daemon keeps its output open long after its starter has returned. */
    if ((child->output = memfd_create("output", MFD_CLOEXEC)) < 0)
        return -errno;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, child->output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, child->output, STDERR_FILENO);
    ret = -posix_spawn(&child->pid, argv[0], &actions, NULL, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (ret < 0)
        close(child->output);
    return ret;
}

bool child_has_ended(const Child *child)
{
    siginfo_t info = { 0 };

    return waitid(P_PID, child->pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid;
}

int child_finish(Child *child, char *output, size_t size, int64_t timeout)
{
    int status = wait_for(child->pid, timeout);
    ssize_t length = pread(child->output, output, size - 1, 0);

    output[HWS_MAX(length, 0)] = '\0';
    close(child->output);
    return status;
}

int child_run(const char *const *argv, const char *input, char *output, size_t size,
              int64_t timeout)
{
    int fd = memfd_create("input", MFD_CLOEXEC), ret;
    Child child = { 0 };

    *output = '\0';
    if (fd < 0)
        return -errno;
    ret = pwrite(fd, input, strlen(input), 0) < 0 ? -errno : child_start(&child, argv, fd);
    close(fd);
    return ret < 0 ? ret : child_finish(&child, output, size, timeout);
}
