/* Taking hwslim off a command that already has it, so that the command can also run as stock. */
#include <getopt.h>
#include <stdlib.h>

#include "tools/load/load.h"

#define MAX_LAYERS 8

/*
 * A script of 'hwslim wrap' runs: LAUNCHER [-o OPTIONS] -- REAL "$@". Returns its words, or NULL.
 */
static char **expand_wrapper(const char *path, char **command)
{
    char **words = program_read_wrapper(path), **longer;
    size_t own = 0, rest = 1; /* rest counts the arguments and the final NULL */

    while (words && words[own])
        own++;
    while (command[rest])
        rest++;
    if (!words || !(longer = realloc((void *)words, (own + rest) * sizeof(*words)))) {
        free((void *)words);
        return NULL;
    }
    memcpy((void *)(longer + own), (void *)(command + 1), rest * sizeof(*words));
    return longer;
}

/* The command that a launcher would run, with its options added to options; or NULL. */
static char **skip_launcher(char **command, HwsOptions *options)
{
    static const struct option flags[] = {
        { "options", required_argument, NULL, 'o' },
        { "verbose", no_argument, NULL, 'v' },
        { NULL },
    };
    HwsOptions merged = *options;
    char path[PATH_MAX];
    int count = 0, flag;

    while (command[count])
        count++;
    optind = opterr = 0;
    while ((flag = getopt_long(count, command, "+o:v", flags, NULL)) != -1)
        if (flag != 'v' &&
            (flag != 'o' || hws_options_parse(&merged, optarg, HWS_IN_ANY, &hws_stderr) < 0))
            return NULL;
    if (optind >= count || program_find(path, command[optind]) < 0)
        return NULL;
    *options = merged;
    return command + optind;
}

void unwrap_command(Settings *settings)
{
    /* The words of wrappers are in use for as long as the process lives. */
    static char **expanded[MAX_LAYERS];
    char path[PATH_MAX];

    for (int layer = 0; layer < MAX_LAYERS; layer++) {
        char **inner = settings->command;

        if (program_find(path, inner[0]) < 0)
            break;
        if (program_is_wrapper(path))
            inner = expanded[layer] = expand_wrapper(path, inner);
        else if (strcmp(hws_basename(path), "hwslim") != 0)
            break;
        if (!inner || !(inner = skip_launcher(inner, &settings->options)))
            break;
        settings->command = inner;
    }
    if (!strcmp(settings->options.device, "auto")) {
        hws_log(&hws_stderr, HWS_WARNING,
                "a load test measures one GPU, so the command's device=auto is left out");
        *settings->options.device = '\0';
    }
}
