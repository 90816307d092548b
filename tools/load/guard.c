/*
 * Ending the instances even if hwslim load is killed. It runs as two processes: the one that was
 * started only waits, and its child measures. Whichever outlives the other ends all that is left.
 */
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/descendants.h"
#include "tools/load/load.h"

static pid_t measurer;

static void pass_on(int number)
{
    int saved_errno = errno;

    kill(measurer, number);
    errno = saved_errno;
}

static _Noreturn void wait_for_measurer(void)
{
    int status = 0;

    handle_stop_signals(pass_on);
    if (interrupted)
        pass_on(interrupted);
    while (waitpid(measurer, &status, 0) < 0 && errno == EINTR)
        ;
    handle_stop_signals(SIG_IGN);
    descendants_end(NULL, 0, 5 * HWS_SECOND);
    exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

int guard_start(void)
{
    pid_t guard = getpid();

    signal(SIGCHLD, SIG_DFL);
    descendants_adopt();
    if ((measurer = fork()) < 0)
        return hws_fail(&hws_stderr, -EAGAIN, "cannot start a process: %s", strerror(errno));
    if (measurer)
        wait_for_measurer();

    /* With a group and a name of its own, it is not hit by what is aimed at the guard's. */
    setpgid(0, 0);
    prctl(PR_SET_NAME, "hwslim-trials");
    signal(SIGTTOU, SIG_IGN); /* it still writes to the terminal */
    descendants_adopt();
    if (prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || getppid() != guard)
        interrupted = SIGTERM;
    return 0;
}
