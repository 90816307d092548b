#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/lockfile.h"
#include "core/instance/verified.h"

#define FORMAT_VERSION 1
#define TEXT_SIZE 256

typedef enum Place { STATE, RUNTIME, PLACE_COUNT } Place;

/* The whole file. A pass is valid only if its file holds exactly this. */
static int format_pass(char text[TEXT_SIZE], const HwsPass *pass)
{
    return snprintf(
        text, TEXT_SIZE, "hwslim-verified %d\ngpu %.40s\ndriver %.79s\nnvenc-api %d.%d\n",
        FORMAT_VERSION, pass->gpu_uuid, pass->driver, pass->nvenc_api >> 4, pass->nvenc_api & 15);
}

/* False if the environment names no such folder. */
static bool find_folder(char folder[PATH_MAX], Place place)
{
    static const char *const choices[][2] = {
        { HWS_ENV_STATE_DIR, "" },
        { "XDG_STATE_HOME", "/hwslim" },
        { "HOME", "/.local/state/hwslim" },
    };

    if (place == RUNTIME)
        return snprintf(folder, PATH_MAX, "%s", hws_runtime_dir()) < PATH_MAX;
    for (int i = 0; i < HWS_COUNT(choices); i++) {
        const char *base = getenv(choices[i][0]);

        if (base && *base)
            return snprintf(folder, PATH_MAX, "%s%s", base, choices[i][1]) < PATH_MAX;
    }
    return false;
}

/* The name leaves out the driver, so a new driver's pass replaces the old one's. */
static bool find_file(char path[PATH_MAX], const HwsPass *pass, Place place, uid_t user)
{
    char folder[PATH_MAX];

    return !strchr(pass->gpu_uuid, '/') && find_folder(folder, place) &&
           snprintf(path, PATH_MAX, "%s/verified-%u-%s-%d.%d", folder, user, pass->gpu_uuid,
                    pass->nvenc_api >> 4, pass->nvenc_api & 15) < PATH_MAX;
}

static bool has_pass(const HwsPass *pass, Place place, uid_t user)
{
    char path[PATH_MAX], expected[TEXT_SIZE], found[TEXT_SIZE];
    int fd, length = format_pass(expected, pass);
    struct stat status;
    bool valid;

    if (!find_file(path, pass, place, user) ||
        (fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY)) < 0)
        return false;
    valid = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == user &&
            read(fd, found, sizeof(found)) == length && !memcmp(found, expected, length);
    close(fd);
    return valid;
}

bool hws_pass_exists(const HwsPass *pass)
{
    for (Place place = 0; place < PLACE_COUNT && *pass->driver; place++)
        if (has_pass(pass, place, geteuid()) || has_pass(pass, place, 0))
            return true;
    return false;
}

/* Failures show when the file is made. */
static void make_folder(char *path, Place place)
{
    if (place == RUNTIME) {
        int fd = hws_runtime_open();

        if (fd >= 0)
            close(fd);
        return;
    }
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0755);
        *slash = '/';
    }
}

/* Written under another name first, so that a job never reads half of it. */
static int write_pass(const HwsPass *pass, Place place)
{
    char path[PATH_MAX], temporary[PATH_MAX + 8], text[TEXT_SIZE];
    int fd, ret = 0, length = format_pass(text, pass);

    if (!find_file(path, pass, place, geteuid()))
        return -ENOENT;
    make_folder(path, place);
    snprintf(temporary, sizeof(temporary), "%s.XXXXXX", path);
    if ((fd = mkostemp(temporary, O_CLOEXEC)) < 0)
        return -errno;
    errno = ENOSPC; /* a short write sets none */
    if (write(fd, text, length) != length || fchmod(fd, 0644) < 0 || fsync(fd) < 0 ||
        rename(temporary, path) < 0) {
        ret = -errno;
        unlink(temporary);
    }
    close(fd);
    return ret;
}

int hws_pass_remember(const HwsPass *pass, const HwsLog *log)
{
    int lasting, ret;

    if (!*pass->driver)
        return hws_fail(log, -ENOSYS,
                        "the pass cannot be remembered, as NVML does not name the driver's "
                        "release. See 'hwslim doctor'");
    lasting = write_pass(pass, STATE);
    ret = write_pass(pass, RUNTIME);
    if (lasting >= 0)
        return 0;
    hws_log(log, ret < 0 ? HWS_ERROR : HWS_WARNING,
            "the pass %s, as the state folder cannot be written (%s). Name one that can "
            "in " HWS_ENV_STATE_DIR ", for jobs too",
            ret < 0 ? "cannot be remembered" : "is remembered only until a reboot",
            strerror(-lasting));
    return ret;
}

void hws_pass_forget(const HwsPass *pass)
{
    char path[PATH_MAX];

    for (Place place = 0; place < PLACE_COUNT; place++)
        if (find_file(path, pass, place, geteuid()))
            unlink(path);
}
