/* Setting up the environment and the arguments of a program, then becoming it. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/command/threads.h"
#include "core/instance/mps.h"
#include "server/policy.h"
#include "tools/launcher/launcher.h"
#include "tools/program.h"

#define ENV_CONNECTIONS "CUDA_DEVICE_MAX_CONNECTIONS"

/* Puts item into a colon-separated variable, after the first skip bytes of it. */
static int insert_into(const char *variable, size_t skip, const char *item)
{
    const char *old = getenv(variable);
    char *value;
    int ret;

    old = old ? old : "";
    if (asprintf(&value, "%.*s%s%s%s%s", (int)skip, old, skip ? ":" : "", item,
                 !skip && *old ? ":" : "", old + skip) < 0)
        return hws_fail(&hws_stderr, -ENOMEM, "out of host memory");
    ret = setenv(variable, value, 1);
    free(value);
    return ret < 0 ? hws_fail(&hws_stderr, -ENOMEM, "out of host memory") : 0;
}

static int add_preload(void)
{
    const char *existing = getenv("LD_PRELOAD"), *name;
    char path[PATH_MAX];
    size_t skip = 0;
    int ret;

    /* A second copy, from a launcher further out, would wrap the first one's wrappers. */
    if (existing && strstr(existing, PLUGIN_NAME))
        return 0;
    if (program_sibling(path, HWSLIM_PLUGIN_DIR, PLUGIN_NAME) < 0)
        return hws_fail(&hws_stderr, -ENOENT,
                        "cannot find " PLUGIN_NAME ". It belongs in " HWSLIM_PLUGIN_DIR
                        ", counted from the folder that hwslim is in");
    if (strpbrk(path, ":;$"))
        return hws_fail(&hws_stderr, -EINVAL,
                        "the loader cannot preload %s: move it to a path without ':', ';' or '$'",
                        path);
    name = path;
    if (strchr(path, ' ')) {
        /* LD_PRELOAD is split at spaces, and the search path is not. */
        *strrchr(path, '/') = '\0';
        name = PLUGIN_NAME;
        if ((ret = insert_into("LD_LIBRARY_PATH", 0, path)) < 0)
            return ret;
    }
    /* We go first, to see who really calls dlsym(). Only a sanitizer's runtime insists on that. */
    if (existing && memmem(existing, strcspn(existing, ": "), "asan", 4))
        skip = strcspn(existing, ": ");
    return insert_into("LD_PRELOAD", skip, name);
}

/*
 * Makes the path absolute, as the program may change its folder, and says now if it cannot be
 * written. That must not stop a recording, and the folder may be there by the time the job ends.
 */
static int prepare_report(HwsOptions *options)
{
    char *path = options->report, folder[PATH_MAX], absolute[2 * PATH_MAX];
    struct stat status;

    if (!*path)
        return 0;
    if (*path != '/' && getcwd(folder, sizeof(folder)) && !strchr(folder, '%') &&
        snprintf(absolute, sizeof(absolute), "%s/%s", folder, path) < PATH_MAX)
        memcpy(path, absolute, PATH_MAX);
    snprintf(folder, sizeof(folder), "%.*s.", (int)(hws_basename(path) - path), path);

    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return hws_fail(&hws_stderr, -EINVAL, "report needs a file's name, and %s is a folder",
                        path);
    if (access(path, W_OK) < 0 && !strchr(folder, '%') &&
        (errno != ENOENT || access(folder, W_OK) < 0))
        hws_log(&hws_stderr, HWS_WARNING, "report cannot be written to %s: %s. The job runs anyway",
                path, strerror(errno));
    return 0;
}

static void apply_connections(const HwsOptions *options)
{
    const char *existing = getenv(ENV_CONNECTIONS);
    char buffer[32];
    const char *value = hws_options_get(options, HWS_OPT_CONNECTIONS, buffer);

    if (options->value[HWS_OPT_CONNECTIONS] == HWS_KEEP)
        return;
    if (!existing)
        setenv(ENV_CONNECTIONS, value, 1);
    else if (strcmp(existing, value) != 0)
        hws_log(&hws_stderr,
                hws_options_given(options, HWS_OPT_CONNECTIONS) ? HWS_WARNING : HWS_VERBOSE,
                ENV_CONNECTIONS "=%.32s is already set, and stands over connections=%s", existing,
                value);
}

int check_effect(const HwsOptions *options, bool is_ffmpeg)
{
    char buffer[32];

    if (hws_options_given(options, HWS_OPT_SM_SHARE) && !options->value[HWS_OPT_MPS])
        return hws_fail(&hws_stderr, -EINVAL, "sm_share applies only under MPS. Add mps=1");
    if (is_ffmpeg && options->value[HWS_OPT_CONTEXT] != HWS_CONTEXT_OWN)
        return hws_options_set(&(HwsOptions){ 0 }, "context",
                               hws_options_get(options, HWS_OPT_CONTEXT, buffer), HWS_IN_COMMAND,
                               &hws_stderr);
    return 0;
}

/* Without a shared libavutil, the plugin cannot teach ffmpeg the name. */
static void rename_cuda_slim(char **argv)
{
    for (HwsArgument argument = { 0 }; hws_command_next(argv, &argument);) {
        char *value = argument.name && argument.value ? argv[argument.index + 1] : NULL;

        if (value && hws_argument_is(&argument, "hwaccel init_hw_device") &&
            hws_in_list("cuda_slim", value, strcspn(value, ":=@")))
            memmove(value + strlen("cuda"), value + strlen("cuda_slim"),
                    strlen(value) - strlen("cuda_slim") + 1);
    }
}

static int execute(const char *path, char **argv)
{
    int error;

    execvp(path, argv);
    error = errno;
    hws_log(&hws_stderr, HWS_ERROR, "cannot run %s: %s", path, strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

/* command is NULL, here and below, unless the program is ffmpeg. */
static int launch_without_plugin(const char *path, char **argv, const HwsCommand *command,
                                 const HwsOptions *options, const char *obstacle)
{
    if (options->given) {
        hws_log(&hws_stderr, HWS_ERROR,
                "%s %s, so it cannot take the plugin and the options cannot take effect. Use an "
                "ffmpeg that is linked against a shared glibc",
                path, obstacle);
        return EXIT_USAGE;
    }
    if (command && hws_command_check_devices(command, false, &hws_stderr) < 0)
        return EXIT_USAGE;
    hws_log(&hws_stderr, HWS_WARNING, "%s %s, so it cannot take the plugin and runs as it is", path,
            obstacle);
    return execute(path, argv);
}

static int prepare_environment(const HwsOptions *options, bool is_ffmpeg, const HwsSpares *spares)
{
    int ret = 0;

    /* Each ffmpeg takes its own place as it starts, whoever starts it. */
    if (options->value[HWS_OPT_MPS])
        ret = is_ffmpeg ? hws_mps_check(&hws_stderr) : hws_mps_join(options, &hws_stderr);
    if (ret < 0 || (ret = add_preload()) < 0)
        return ret;
    if (hws_options_to_environment(options) < 0 || hws_spares_to_environment(spares) < 0)
        return hws_fail(&hws_stderr, -E2BIG, "the options do not fit into the environment");
    apply_connections(options);
    return 0;
}

static int launch_ffmpeg(const char *path, const HwsCommand *command, const HwsOptions *options,
                         bool shared_libavutil)
{
    const HwsThreading threading = { options->value[HWS_OPT_DECODE_THREADS],
                                     hws_server_is_expected(options, command) };
    HwsSpares spares;
    char **argv;
    int status;

    if (hws_command_check_devices(command, shared_libavutil, &hws_stderr) < 0 ||
        hws_server_check_command(options, command, &hws_stderr) < 0 ||
        hws_command_add_threads(command, threading, &argv, &spares, &hws_stderr) < 0)
        return EXIT_USAGE;
    if (!shared_libavutil) {
        hws_command_warn_devices(command, &hws_stderr);
        rename_cuda_slim(argv);
    }
    status = prepare_environment(options, true, &spares) < 0 ? EXIT_FAILURE : execute(path, argv);
    free(argv);
    return status;
}

static int launch_other(const char *path, char **argv, const HwsOptions *options)
{
    int64_t threads = options->value[HWS_OPT_DECODE_THREADS];

    if (hws_options_given(options, HWS_OPT_DECODE_THREADS) && threads != HWS_KEEP &&
        !hws_starts_with(hws_basename(path), "hwslim") && !program_is_wrapper(path))
        hws_log(
            &hws_stderr, HWS_WARNING,
            "decode_threads applies to libhwslim's decoders and to an ffmpeg that hwslim starts "
            "itself, not to one that %s starts. Put hwslim right before ffmpeg, or use 'hwslim "
            "wrap'",
            hws_basename(path));
    if (prepare_environment(options, false, &(HwsSpares){ 0 }) < 0)
        return EXIT_FAILURE;
    return execute(path, argv);
}

static int launch_program(const char *path, char **argv, Program program, const HwsCommand *command,
                          HwsOptions *options)
{
    const char *obstacle = program_obstacle(program);

    if (check_effect(options, command) < 0 ||
        (!(command && command->is_query) && prepare_report(options) < 0))
        return EXIT_USAGE;
    /* A static server or shell still hands the environment to the ffmpeg that it starts. */
    if (obstacle && (command || program.linkage != LINKAGE_STATIC))
        return launch_without_plugin(path, argv, command, options, obstacle);
    if (obstacle)
        hws_log(&hws_stderr, HWS_WARNING,
                "%s %s, so the plugin reaches only programs that it starts", path, obstacle);
    return command ? launch_ffmpeg(path, command, options, program.shared_libavutil)
                   : launch_other(path, argv, options);
}

int launch(char **argv, HwsOptions *options)
{
    char path[PATH_MAX];
    HwsCommand command;
    Program program;
    int status, ret = program_find(path, argv[0]);

    if (ret < 0) {
        hws_log(&hws_stderr, HWS_ERROR, "cannot run %s: %s", argv[0],
                ret == -ENOENT ? "no such program. See 'hwslim --help'" : strerror(-ret));
        return ret == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    }
    program = program_inspect(path);
    if (program.linkage == LINKAGE_OTHER || !hws_command_is_ffmpeg(path))
        return launch_program(path, argv, program, NULL, options);
    if (hws_command_read(&command, argv) < 0)
        return hws_fail(&hws_stderr, EXIT_FAILURE, "out of host memory");
    status = launch_program(path, argv, program, &command, options);
    hws_command_free(&command);
    return status;
}
