#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "server/address.h"
#include "server/control.h"
#include "server/start.h"

/* Returns an array to be freed, of the environment's own strings; or NULL. */
static char **server_environment(void)
{
    static const char left_out[] = "LD_PRELOAD " HWS_ENV_OPTIONS " " HWS_ENV_VERBOSE
                                   " CUDA_DEVICE_MAX_CONNECTIONS CUDA_MPS_ACTIVE_THREAD_PERCENTAGE";
    size_t count = 0, kept = 0;
    char **variables;

    while (environ && environ[count])
        count++;
    if (!(variables = calloc(count + 1, sizeof(*variables))))
        return NULL;
    for (size_t i = 0; i < count; i++)
        if (!hws_in_list(left_out, environ[i], strcspn(environ[i], "=")))
            variables[kept++] = environ[i];
    return variables;
}

/* In a session of its own, with default signals and with errors going to a pipe. 0 or an errno. */
static int spawn(pid_t *pid, const char *const *argv, int errors)
{
    char **variables = server_environment();
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t all, none;
    int error;

    if (!variables)
        return ENOMEM;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&files);
    if (!(error = posix_spawn_file_actions_adddup2(&files, errors, STDERR_FILENO)) &&
        !(error = posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDWR, 0)) &&
        !(error = posix_spawn_file_actions_adddup2(&files, STDIN_FILENO, STDOUT_FILENO)))
        error = posix_spawn(pid, argv[0], &files, &attributes, (char **)argv, variables);
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    free(variables);
    return error;
}

/* Waits for the starter, which leaves the server behind, and passes on its complaint if any. */
static int collect(pid_t pid, int errors, const HwsLog *log)
{
    char text[HWS_CAUSE_SIZE] = "";
    const char *cause;
    int status = 0;
    pid_t ended;

    while ((ended = waitpid(pid, &status, 0)) < 0 && errno == EINTR)
        ;
    if (read(errors, text, sizeof(text) - 1) < 0)
        *text = '\0';
    /* A program that reaps all its children takes the status with it. */
    if (ended < 0 ? !*text : !status)
        return 0;
    text[strcspn(text, "\n")] = '\0';
    cause = text + (hws_starts_with(text, "hwslim: ") ? strlen("hwslim: ") : 0);
    return hws_fail(log, -EIO, "no server starts: %s", *cause ? cause : "its starter crashed");
}

int hws_server_start(const char *program, int slot, const HwsLog *log)
{
    char number[16], name[HWS_SOCKET_NAME_SIZE];
    const char *argv[] = { program, "server", HWS_START_ACTION, number, name, NULL };
    int errors[2], ret;
    pid_t pid;

    snprintf(number, sizeof(number), "%d", slot);
    hws_server_name(name, slot);
    if (pipe2(errors, O_CLOEXEC | O_NONBLOCK) < 0)
        return hws_fail(log, -EMFILE, "no server starts: %s", strerror(errno));
    if ((ret = spawn(&pid, argv, errors[1])))
        ret = hws_fail(log, -ret, "cannot run %s as a server: %s", program, strerror(ret));
    else
        ret = collect(pid, errors[0], log);
    close(errors[0]);
    close(errors[1]);
    return ret;
}
