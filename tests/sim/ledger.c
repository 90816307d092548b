/*
 * The memory and sessions of all processes, in the file that HWSIM_LEDGER names. A row counts
 * while its process holds a lock on it, so a process that dies gives everything back.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/sim/sim.h"

#define MAX_PROCESSES 1024
#define LEDGER_LOCK MAX_PROCESSES

typedef struct Row {
    int pid;
    Usage usage[MAX_GPUS];
} Row;

static int fd = -1;
static Row *rows, *own;

int sim_gpu_count(void)
{
    return (int)HWS_MIN(sim_setting("HWSIM_GPUS", 1), MAX_GPUS);
}

/* HWSIM_MEMORY_MIB has a figure for each GPU; the last one stands for the rest. */
int64_t sim_gpu_memory(int gpu)
{
    const char *list = getenv("HWSIM_MEMORY_MIB");

    for (; list && gpu > 0 && strchr(list, ','); gpu--)
        list = strchr(list, ',') + 1;
    return (list ? strtoll(list, NULL, 10) : 81920) * HWS_MIB;
}

void sim_gpu_uuid(int gpu, unsigned char uuid[16])
{
    for (int i = 0; i < 16; i++)
        uuid[i] = (unsigned char)(i ? 0x11 * i : 0xa0 + gpu);
}

static int set_lock(int command, short type, int byte)
{
    struct flock lock = { .l_type = type, .l_start = byte, .l_len = 1 };
    int ret;

    while ((ret = fcntl(fd, command, &lock)) < 0 && command == F_SETLKW)
        ;
    return command == F_GETLK ? lock.l_type : ret;
}

static void lock_ledger(void)
{
    const char *path = getenv("HWSIM_LEDGER");
    size_t size = MAX_PROCESSES * sizeof(Row);

    if (!rows) {
        fd = path ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666)
                  : memfd_create("sim", MFD_CLOEXEC);
        if (fd < 0 || ftruncate(fd, (off_t)size) < 0 ||
            (rows = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) == MAP_FAILED)
            abort();
    }
    set_lock(F_SETLKW, F_WRLCK, LEDGER_LOCK);
    for (int i = 0; i < MAX_PROCESSES; i++)
        if (rows[i].pid && &rows[i] != own && set_lock(F_GETLK, F_WRLCK, i) == F_UNLCK)
            rows[i] = (Row){ 0 };
}

static void unlock_ledger(void)
{
    set_lock(F_SETLK, F_UNLCK, LEDGER_LOCK);
}

void sim_ledger_forget(void)
{
    own = NULL;
}

/* Bytes on one GPU, and sessions on all: the cap is per machine. */
static Usage add_up(int gpu)
{
    Usage sum = { 0 };

    for (int i = 0; i < MAX_PROCESSES; i++) {
        for (int other = 0; rows[i].pid && other < MAX_GPUS; other++)
            sum.sessions += rows[i].usage[other].sessions;
        sum.bytes += rows[i].usage[gpu].bytes;
    }
    return sum;
}

bool sim_ledger_add(int gpu, Usage change)
{
    Usage sum;
    bool fits;

    lock_ledger();
    for (int i = 0; !own; i++) {
        if (i == MAX_PROCESSES)
            abort();
        if (!rows[i].pid && set_lock(F_SETLK, F_WRLCK, i) == 0)
            (own = &rows[i])->pid = getpid();
    }
    sum = add_up(gpu);
    fits = (change.bytes <= 0 || sum.bytes + change.bytes <= sim_gpu_memory(gpu)) &&
           (change.sessions <= 0 || sum.sessions < sim_setting("HWSIM_SESSION_CAP", INT64_MAX));
    if (fits) {
        own->usage[gpu].bytes += change.bytes;
        own->usage[gpu].contexts += change.contexts;
        own->usage[gpu].sessions += change.sessions;
    }
    unlock_ledger();
    return fits;
}

int64_t sim_ledger_used(int gpu)
{
    int64_t bytes;

    lock_ledger();
    bytes = add_up(gpu).bytes;
    unlock_ledger();
    return bytes;
}

int sim_ledger_processes(int gpu, int *pids, int64_t *bytes, int max)
{
    int count = 0;

    lock_ledger();
    for (int i = 0; i < MAX_PROCESSES && count < max; i++) {
        if (rows[i].usage[gpu].contexts > 0) {
            pids[count] = rows[i].pid;
            bytes[count++] = rows[i].usage[gpu].bytes;
        }
    }
    unlock_ledger();
    return count;
}
