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

int child_run(const char *const *argv, const char *input, char *output, size_t size,
              int64_t timeout)
{
    /* Files, not pipes: a daemon keeps its output open long after its starter has returned. */
    int in = memfd_create("input", MFD_CLOEXEC), out = memfd_create("output", MFD_CLOEXEC), ret;
    posix_spawn_file_actions_t actions;
    ssize_t length = 0;
    pid_t pid;

    if (in < 0 || out < 0 || pwrite(in, input, strlen(input), 0) < 0) {
        ret = -errno;
    } else {
        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_adddup2(&actions, in, STDIN_FILENO);
        posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
        posix_spawn_file_actions_adddup2(&actions, out, STDERR_FILENO);
        ret = -posix_spawn(&pid, argv[0], &actions, NULL, (char *const *)argv, environ);
        posix_spawn_file_actions_destroy(&actions);
        if (!ret)
            ret = wait_for(pid, timeout);
        length = pread(out, output, size - 1, 0);
    }
    output[HWS_MAX(length, 0)] = '\0';
    if (in >= 0)
        close(in);
    if (out >= 0)
        close(out);
    return ret;
}
