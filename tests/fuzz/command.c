/* The input is an ffmpeg command, with a NUL or a space after each argument. */
#include "core/command/threads.h"
#include "tests/fuzz/fuzz.h"

/* Every argument is still there, in order, and all that is new is our two options before a -i. */
static void require_only_threads_added(char **before, char **after)
{
    for (; *before; before++, after++) {
        while (*after != *before) {
            REQUIRE(!strcmp(after[0], "-threads:v") || !strcmp(after[0], "-extra_hw_frames"));
            REQUIRE(strtol(after[1], NULL, 10) > 0);
            REQUIRE(!strcmp(*before, "-i") || hws_starts_with(*before, "-i:"));
            after += 2;
        }
    }
    REQUIRE(!*after);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const int64_t counts[] = { HWS_AUTO, HWS_KEEP, HWS_MAX_DECODE_THREADS };
    char *text = to_text(data, size), **argv = calloc(size + 3, sizeof(*argv)), **result;
    char name[HWS_NAME_SIZE];
    HwsCommand command;
    HwsSpares spares;
    int argc = 1;

    REQUIRE(argv);
    argv[0] = strdup("ffmpeg");
    for (const char *word = text; word <= text + size; word += strcspn(word, " ") + 1)
        argv[argc++] = strndup(word, strcspn(word, " "));

    REQUIRE(hws_command_read(&command, argv) == 0);
    REQUIRE((hws_command_check_devices(&command, false, &counting_log) < 0) ==
            (errors_logged == 1));
    hws_command_check_devices(&command, true, NULL);
    REQUIRE(!command.doubtful ||
            (command.own_context && command.may_use_nvenc && !command.is_query));
    hws_command_label(&command, name);
    REQUIRE(*name);
    for (int i = 0; i < HWS_COUNT(counts); i++) {
        const HwsThreading threading = { counts[i], size % 2 };

        REQUIRE((hws_command_add_threads(&command, threading, &result, &spares, NULL) < 0) ==
                !result);
        REQUIRE(result || counts[i] > 0);
        if (result)
            require_only_threads_added(argv, result);
        free(result);
    }
    for (size_t i = 1, offset = 0; argv[i]; offset += strlen(argv[i++]) + 1)
        REQUIRE(!memcmp(argv[i], data + offset, strlen(argv[i])));

    hws_command_free(&command);
    while (argc)
        free(argv[--argc]);
    free(argv);
    free(text);
    return 0;
}
