/* The host's memory and CPU: what is left of them, and what the instances' processes take. */
#include <stdlib.h>

#include "tools/descendants.h"
#include "tools/load/load.h"

/* The number after key at the start of one of a file's lines, or HWS_UNKNOWN. */
static int64_t read_number(const char *folder, const char *name, const char *key)
{
    int64_t value = HWS_UNKNOWN;
    char path[2 * PATH_MAX], line[128], *end;
    FILE *file;

    snprintf(path, sizeof(path), "%s/%s", folder, name);
    if (!(file = fopen(path, "re")))
        return value;
    while (fgets(line, sizeof(line), file)) {
        if (hws_starts_with(line, key)) {
            value = strtoll(line + strlen(key), &end, 10);
            value = end == line + strlen(key) ? HWS_UNKNOWN : value;
            break;
        }
    }
    fclose(file);
    return value;
}

typedef struct Hierarchy {
    const char *controller, *root, *limit, *usage, *reclaimable;
} Hierarchy;

/* Control groups of version 2, and of version 1. */
static const Hierarchy hierarchies[] = {
    { "::", "/sys/fs/cgroup", "memory.max", "memory.current", "inactive_file " },
    { ":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
      "total_inactive_file " },
};

/* A group's ancestors limit it too. In a container, the mounted root may be the only one seen. */
static int64_t room_in_group(const Hierarchy *hierarchy, const char *group)
{
    int64_t room = INT64_MAX;
    char folder[PATH_MAX];

    snprintf(folder, sizeof(folder), "%s%s", hierarchy->root, group);
    for (; hws_starts_with(folder, hierarchy->root); *strrchr(folder, '/') = '\0') {
        int64_t limit = read_number(folder, hierarchy->limit, "");
        int64_t usage = read_number(folder, hierarchy->usage, "");
        int64_t cache = read_number(folder, "memory.stat", hierarchy->reclaimable);

        if (limit >= 0 && usage >= 0)
            room = HWS_MIN(room, limit - HWS_MAX(usage - HWS_MAX(cache, 0), 0));
    }
    return HWS_MAX(room, 0);
}

int64_t host_available_memory(void)
{
    int64_t room = hws_host_memory().free;
    FILE *file = fopen("/proc/self/cgroup", "re");
    char line[PATH_MAX];

    room = room == HWS_UNKNOWN ? INT64_MAX : room;
    while (file && fgets(line, sizeof(line), file)) {
        const char *rest = line + strspn(line, "0123456789");

        line[strcspn(line, "\n")] = '\0';
        for (const Hierarchy *h = hierarchies; h < hierarchies + HWS_COUNT(hierarchies); h++) {
            if (hws_starts_with(rest, h->controller)) {
                int64_t in_group = room_in_group(h, rest + strlen(h->controller));
                room = HWS_MIN(room, in_group);
            }
        }
    }
    if (file)
        fclose(file);
    return room == INT64_MAX ? HWS_UNKNOWN : room;
}

int64_t host_used_memory(void)
{
    Descendant *list;
    int count = descendants_list(&list);
    int64_t total = 0;

    for (int i = 0; i < count; i++) {
        char folder[32];
        int64_t kib;

        snprintf(folder, sizeof(folder), "/proc/%d", (int)list[i].pid);
        kib = read_number(folder, "smaps_rollup", "Pss:");
        total += HWS_MAX(kib, 0) * HWS_KIB;
    }
    free(list);
    return total ? total : HWS_UNKNOWN;
}

CpuTime host_cpu_time(void)
{
    enum { IDLE = 3, WAITING = 4, FIELDS = 8 };
    Descendant *list;
    CpuTime time = { .processes = descendants_list(&list), .when = hws_now() };
    FILE *file = fopen("/proc/stat", "re");
    char line[256], *cursor = line + strlen("cpu");

    for (int i = 0; i < time.processes; i++)
        time.ours += list[i].cpu_time;
    free(list);
    if (!file)
        return time;
    for (int i = fgets(line, sizeof(line), file) ? 0 : FIELDS; i < FIELDS; i++) {
        int64_t ticks = strtoll(cursor, &cursor, 10);
        time.total += ticks;
        time.busy += i == IDLE || i == WAITING ? 0 : ticks;
    }
    fclose(file);
    return time;
}
