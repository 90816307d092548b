/* Stands in for nvidia-cuda-mps-control: -d starts a daemon, and "quit" on its input ends it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static const struct sockaddr_un address = { AF_UNIX, "control" };

static int run_daemon(int fd)
{
    FILE *file;
    pid_t pid;

    if (bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, 1) < 0) {
        puts("An instance of this daemon is already running");
        return EXIT_FAILURE;
    }
    if (!(pid = fork())) {
        alarm(100); /* in case its test fails */
        _exit(accept(fd, NULL, NULL) < 0 || unlink(address.sun_path) < 0);
    }
    if (!(file = fopen("nvidia-cuda-mps-control.pid", "w")))
        return EXIT_FAILURE;
    fprintf(file, "%d\n", (int)pid);
    return fclose(file) != 0;
}

int main(int argc, char **argv)
{
    const char *folder = getenv("CUDA_MPS_PIPE_DIRECTORY");
    int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    char line[16];

    if (!folder || chdir(folder) < 0 || getenv("MPS_CONTROL_FAILS")) {
        puts("simulated failure");
        return EXIT_FAILURE;
    }
    if (argc == 2 && !strcmp(argv[1], "-d"))
        return run_daemon(fd);
    return !fgets(line, sizeof(line), stdin) || strcmp(line, "quit\n") != 0 ||
           connect(fd, (const struct sockaddr *)&address, sizeof(address)) < 0;
}
