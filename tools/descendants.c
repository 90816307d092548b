#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/descendants.h"

/* A process that another user owns, or that hangs in the driver, may outlast SIGKILL. */
#define KILL_PATIENCE (10 * HWS_SECOND)

void handle_stop_signals(void (*handler)(int))
{
    struct sigaction action = { .sa_handler = handler };

    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGHUP, &action, NULL);
}

void descendants_adopt(void)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

static bool read_process(Descendant *process, const char *name)
{
    /* As proc(5) numbers the fields of stat. */
    enum { PARENT = 4, GROUP = 5, FIRST_TIME = 14, LAST_TIME = 17 };
    char path[300], line[1024], *cursor;
    int64_t fields[LAST_TIME + 1], ticks = 0;
    size_t length;
    FILE *file;

    snprintf(path, sizeof(path), "/proc/%s/stat", name);
    if (*name < '1' || *name > '9' || !(file = fopen(path, "re")))
        return false;
    length = fread(line, 1, sizeof(line) - 1, file);
    fclose(file);
    line[length] = '\0';
    /* The second field is a name in brackets, which may hold anything, and the third a letter. */
    if (!(cursor = strrchr(line, ')')) || strlen(cursor) < 4)
        return false;
    cursor += 3;
    for (int i = PARENT; i <= LAST_TIME; i++) {
        fields[i] = strtoll(cursor, &cursor, 10);
        ticks += i >= FIRST_TIME ? fields[i] : 0;
    }
    *process = (Descendant){ (pid_t)strtol(line, NULL, 10), (pid_t)fields[PARENT],
                             (pid_t)fields[GROUP], 0, ticks * HWS_SECOND / sysconf(_SC_CLK_TCK) };
    return true;
}

static int list_all(Descendant **list)
{
    DIR *folder = opendir("/proc");
    int count = 0, room = 0;

    *list = NULL;
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        if (count == room) {
            Descendant *larger = realloc(*list, (room += 1024) * sizeof(**list));

            if (!larger)
                break;
            *list = larger;
        }
        count += read_process(&(*list)[count], entry->d_name);
    }
    if (folder)
        closedir(folder);
    return count;
}

int descendants_list(Descendant **list)
{
    int total = list_all(list), count = 0;
    Descendant *all = *list, parent = { .pid = getpid() };

    /* Breadth first: the children of each one that has been found move up behind it. */
    for (int next = 0;; parent = all[next++]) {
        for (int i = count; i < total; i++) {
            Descendant found = all[i];

            if (found.parent != parent.pid)
                continue;
            found.child = parent.child ? parent.child : found.pid;
            all[i] = all[count];
            all[count++] = found;
        }
        if (next == count)
            return count;
    }
}

bool process_has_mapped(pid_t pid, const char *text)
{
    char path[32], *line = NULL;
    bool found = false;
    size_t size = 0;
    FILE *file;

    snprintf(path, sizeof(path), "/proc/%d/maps", (int)pid);
    if (!(file = fopen(path, "re")))
        return false;
    while (!found && getline(&line, &size, file) > 0)
        found = strstr(line, text);
    free(line);
    fclose(file);
    return found;
}

static void signal_all(int number, const pid_t *spared, int spared_count)
{
    Descendant *list;
    int count = descendants_list(&list);

    for (int i = 0; i < count; i++) {
        bool spare = false;

        for (int j = 0; j < spared_count; j++)
            spare |= list[i].group == spared[j];
        if (!spare && kill(list[i].pid, number) == 0)
            kill(list[i].pid, SIGCONT);
    }
    free(list);
}

/* Returns whether any child is left. */
static bool reap(void)
{
    pid_t pid;

    while ((pid = waitpid(-1, NULL, WNOHANG)) > 0)
        ;
    return !pid;
}

void descendants_end(const pid_t *asked, int asked_count, int64_t patience)
{
    int64_t deadline = hws_now() + patience;

    if (reap())
        signal_all(SIGTERM, asked, asked_count);
    while (reap() && hws_now() < deadline + KILL_PATIENCE) {
        if (hws_now() >= deadline)
            signal_all(SIGKILL, NULL, 0);
        hws_sleep(10 * HWS_MILLISECOND);
    }
}
