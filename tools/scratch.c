#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/base/lockfile.h"
#include "tools/scratch.h"

/* Locks belong to a file and not to its name, so a hard link shares them. */
static void share_lock_file(const Scratch *scratch, const char *name)
{
    char from[PATH_MAX + 64], to[PATH_MAX + 64];
    HwsLockFile file = { 0 };

    if (hws_lockfile_open(&file, name) < 0)
        return;
    hws_lockfile_close(&file);
    snprintf(from, sizeof(from), "%s/%s", scratch->outer, name);
    snprintf(to, sizeof(to), "%s/%s", scratch->path, name);
    if (link(from, to) < 0)
        hws_log(&hws_stderr, HWS_VERBOSE, "trial jobs start without the turns of %s: %s", from,
                strerror(errno));
}

static bool make_folder(Scratch *scratch, const char *parent)
{
    return snprintf(scratch->path, PATH_MAX, "%s/XXXXXX", parent) < PATH_MAX &&
           mkdtemp(scratch->path);
}

int scratch_enter(Scratch *scratch, const HwsGpu *gpu, const HwsLog *log)
{
    int fd = hws_runtime_open();
    char name[64];

    if (fd >= 0)
        close(fd);
    snprintf(scratch->outer, sizeof(scratch->outer), "%s", hws_runtime_dir());
    if ((fd < 0 || !make_folder(scratch, scratch->outer)) && !make_folder(scratch, "/tmp")) {
        *scratch->path = '\0';
        return hws_fail(log, -EIO,
                        "cannot make a folder in %s or /tmp: %s. Set " HWS_ENV_RUNTIME_DIR,
                        scratch->outer, strerror(errno));
    }
    snprintf(name, sizeof(name), "%s.lock", gpu->uuid);
    share_lock_file(scratch, name);
    share_lock_file(scratch, "admission.lock");
    setenv(HWS_ENV_RUNTIME_DIR, scratch->path, 1);
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    remove(path);
    return 0;
}

void scratch_leave(Scratch *scratch)
{
    if (!*scratch->path)
        return;
    nftw(scratch->path, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    setenv(HWS_ENV_RUNTIME_DIR, scratch->outer, 1);
    *scratch->path = '\0';
}
