/* hwslim wrap: scripts named ffmpeg and ffprobe, for applications that take only a path. */
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/launcher/launcher.h"
#include "tools/program.h"

static const char usage[] =
    "Usage: hwslim wrap DIR [--ffmpeg PATH] [-o key=value[,...]]\n"
    "\n"
    "Write DIR/bin/ffmpeg and DIR/bin/ffprobe, which run the real ones under hwslim.\n"
    "\n"
    "  --ffmpeg PATH  the real ffmpeg, with ffprobe beside it (default: the one on PATH)\n"
    "  -o LIST        options for every job\n";

typedef struct Wrapper {
    char real[PATH_MAX]; /* "" if there is nothing to wrap */
    char script[PATH_MAX + 16];
    const char *options; /* NULL to run it without hwslim */
} Wrapper;

static void write_word(FILE *file, const char *word)
{
    fputs(" '", file);
    for (; *word; word++) {
        if (*word == '\'')
            fputs("'\\''", file);
        else
            fputc(*word, file);
    }
    fputc('\'', file);
}

/* Replaces the script in one step, as jobs may be starting from it. */
static int write_script(const Wrapper *wrapper, const char *self)
{
    char temporary[sizeof(wrapper->script) + 8];
    FILE *file = NULL;
    int fd, error;

    snprintf(temporary, sizeof(temporary), "%s.XXXXXX", wrapper->script);
    if ((fd = mkstemp(temporary)) >= 0 && fchmod(fd, 0755) == 0 && (file = fdopen(fd, "w"))) {
        fputs("#!/bin/sh\n" WRAPPER_MARK " Running that again replaces this file.\nexec", file);
        if (wrapper->options) {
            write_word(file, self);
            if (*wrapper->options) {
                fputs(" -o", file);
                write_word(file, wrapper->options);
            }
            fputs(" --", file);
        }
        write_word(file, wrapper->real);
        fputs(" \"$@\"\n", file);
        if (!(ferror(file) | fclose(file)) && rename(temporary, wrapper->script) == 0)
            return 0;
    }
    error = errno;
    if (fd >= 0 && !file)
        close(fd);
    if (fd >= 0)
        unlink(temporary);
    return hws_fail(&hws_stderr, -error, "cannot write %s: %s", wrapper->script, strerror(error));
}

static int make_folders(char *path)
{
    for (char *slash = path; slash;) {
        int ret;

        if ((slash = strchr(slash + 1, '/')))
            *slash = '\0';
        ret = mkdir(path, 0755) < 0 && errno != EEXIST ? -errno : 0;
        if (ret < 0)
            return hws_fail(&hws_stderr, ret, "cannot make %s: %s", path, strerror(-ret));
        if (slash)
            *slash = '/';
    }
    return 0;
}

/* Makes the path absolute but keeps its links, which an upgrade of ffmpeg may point elsewhere. */
static int find_real(char path[PATH_MAX], const char *name)
{
    char found[PATH_MAX], folder[PATH_MAX] = "";
    int ret = program_find(found, name);

    if (ret >= 0 && *found != '/' && !getcwd(folder, sizeof(folder)))
        ret = -errno;
    if (ret >= 0 &&
        snprintf(path, PATH_MAX, "%s%s%s", folder, *folder ? "/" : "", found) >= PATH_MAX)
        ret = -ENAMETOOLONG;
    if (ret >= 0 && program_is_wrapper(path))
        ret = -ELOOP;
    if (ret < 0)
        *path = '\0';
    return ret;
}

static int wrap(const char *folder, const char *ffmpeg, const char *options)
{
    /* ffprobe makes no contexts, and options such as min_free or report are not meant for it. */
    Wrapper wrappers[2] = { { .options = options }, { .options = NULL } };
    char self[PATH_MAX], bin[PATH_MAX], beside[PATH_MAX + 16];
    const char *real = wrappers[0].real;
    struct stat status;
    int ret;

    if ((ret = find_real(wrappers[0].real, ffmpeg)) < 0)
        return hws_fail(&hws_stderr, ret, "cannot wrap %s: %s. Name the real ffmpeg with --ffmpeg",
                        ffmpeg, ret == -ELOOP ? "it is a wrapper itself" : strerror(-ret));
    snprintf(beside, sizeof(beside), "%.*sffprobe", (int)(hws_basename(real) - real), real);
    if (find_real(wrappers[1].real, beside) < 0 && find_real(wrappers[1].real, "ffprobe") < 0)
        hws_log(&hws_stderr, HWS_WARNING, "there is no ffprobe beside %s or on PATH to wrap", real);
    if ((ret = program_self(self)) < 0)
        return hws_fail(&hws_stderr, ret, "cannot find hwslim's own path: %s", strerror(-ret));
    if (snprintf(bin, sizeof(bin), "%s/bin", folder) >= PATH_MAX)
        return hws_fail(&hws_stderr, -ENAMETOOLONG, "the folder's name is too long");

    for (int i = 0; i < 2; i++) {
        Wrapper *wrapper = &wrappers[i];
        snprintf(wrapper->script, sizeof(wrapper->script), "%s/%s", bin, i ? "ffprobe" : "ffmpeg");
        if (*wrapper->real && lstat(wrapper->script, &status) == 0 &&
            !(S_ISREG(status.st_mode) && program_is_wrapper(wrapper->script)))
            return hws_fail(&hws_stderr, -EEXIST,
                            "%s exists and 'hwslim wrap' did not write it. Choose another folder",
                            wrapper->script);
    }
    ret = make_folders(bin);
    for (int i = 0; i < 2 && ret >= 0; i++)
        if (*wrappers[i].real && (ret = write_script(&wrappers[i], self)) >= 0)
            puts(wrappers[i].script);
    return ret;
}

int wrap_main(int argc, char **argv, const HwsOptions *given)
{
    static const struct option flags[] = {
        { "ffmpeg", required_argument, NULL, 'f' },
        { "options", required_argument, NULL, 'o' },
        { "help", no_argument, NULL, 'h' },
        { NULL },
    };
    const char *ffmpeg = "ffmpeg";
    char text[HWS_PAIRS_MAX + 1];
    HwsOptions options = *given;
    int flag;

    while ((flag = getopt_long(argc, argv, "o:h", flags, NULL)) != -1) {
        if (flag == 'h') {
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        }
        if (flag == 'f')
            ffmpeg = optarg;
        else if (flag != 'o' ||
                 hws_options_parse(&options, optarg, HWS_IN_COMMAND, &hws_stderr) < 0)
            return EXIT_USAGE;
    }
    if (optind != argc - 1 || !*argv[optind]) {
        fputs(usage, stderr);
        return EXIT_USAGE;
    }
    if (check_effect(&options, true) < 0 || hws_options_serialize(&options, text) < 0)
        return EXIT_USAGE;
    return wrap(argv[optind], ffmpeg, text) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
