/*
 * Preloaded, this makes a program see TEST_CPUS processors, so that FFmpeg picks the thread counts
 * of a larger or smaller host. The threads still run on the processors that there are.
 */
#include <sched.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int sched_getaffinity(pid_t pid, size_t size, cpu_set_t *set)
{
    const char *text = getenv("TEST_CPUS");
    long wanted = text ? strtol(text, NULL, 10) : 0;

    CPU_ZERO_S(size, set);
    if (syscall(SYS_sched_getaffinity, pid, size, set) < 0)
        return -1;
    for (size_t cpu = 0; wanted > 0 && cpu < 8 * size; cpu++) {
        if (CPU_COUNT_S(size, set) < wanted)
            CPU_SET_S(cpu, size, set);
        else if (CPU_COUNT_S(size, set) > wanted)
            CPU_CLR_S(cpu, size, set);
    }
    return 0;
}
