/*
 * decode_threads: adding -threads to the CUDA inputs of an ffmpeg command.
 *
 * NVDEC gains little from frame threads, and each one holds GPU frames. But if the hardware
 * refuses a stream, FFmpeg decodes it in software with that many threads. So "auto" acts only on
 * inputs that go straight into a CUDA filter, which would refuse software frames anyway.
 */
#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/command/command.h"
#include "tools/launcher/launcher.h"

/* With fewer, NVDEC idles while FFmpeg fetches a picture, which slows a job that runs flat out. */
#define UNPACED_THREADS 3

/* The most threads and spare surfaces with which any stream stays within NVDEC's 32. */
#define MAX_HEADROOM 9

/* The count to give an input, or 0 to leave it. */
static int threads_for(const HwsCommand *command, int number, int64_t option)
{
    const HwsInput *input = &command->inputs[number];

    if (!input->cuda || input->mixed)
        return 0;
    if (!input->threads && option > 0)
        return (int)option;
    if (!input->threads && option == HWS_AUTO && input->cuda_frames && input->no_fallback &&
        !(input->has_spares && command->may_use_nvenc))
        return input->paced ? 1 : UNPACED_THREADS;
    if (!input->threads || strcmp(input->threads, "1") != 0)
        hws_log(&hws_stderr, HWS_VERBOSE,
                "input %d keeps %s thread count; -threads 1 before its -i would save GPU memory",
                number, input->threads ? "its own" : "FFmpeg's");
    return 0;
}

/*
 * Each thread brings a surface, and NVENC may depend on those: FFmpeg 5.1 and unsafe_output hand it
 * the decoder's own. So "auto" asks for the lost ones again; they cost nothing until used.
 */
static int spares_for(const HwsCommand *command, int threads, int64_t option)
{
    cpu_set_t cpus;
    int count = sched_getaffinity(0, sizeof(cpus), &cpus) ? MAX_HEADROOM : CPU_COUNT(&cpus);
    int stock = count > 1 ? count + 1 : 1;

    if (!threads || option != HWS_AUTO || !command->may_use_nvenc)
        return 0;
    return HWS_MAX(HWS_MIN(stock, MAX_HEADROOM) - threads, 0);
}

/* Returns how many words it added: none for a value of 0. */
static int add_option(char **words, char *flag, int value, int input)
{
    static char numbers[HWS_MAX_DECODE_THREADS + 1][12];

    if (!value)
        return 0;
    hws_log(&hws_stderr, HWS_VERBOSE, "input %d gets %s %d", input, flag, value);
    snprintf(numbers[value], sizeof(numbers[value]), "%d", value);
    words[0] = flag;
    words[1] = numbers[value];
    return 2;
}

static bool can_honour(const HwsCommand *command)
{
    for (int i = 0; i < command->input_count; i++)
        if (command->inputs[i].mixed && !command->inputs[i].threads)
            return false;
    return !command->doubtful;
}

char **apply_decode_threads(const HwsCommand *command, const HwsOptions *options)
{
    static char threads_flag[] = "-threads:v", spares_flag[] = "-extra_hw_frames";
    int64_t option = options->value[HWS_OPT_DECODE_THREADS];
    int argc = 0, length = 0, number = 0;
    char *const *argv = command->argv;
    char **result;

    while (argv[argc])
        argc++;
    result = calloc(3 * (size_t)argc + 1, sizeof(*result));
    if (!result) {
        hws_log(&hws_stderr, HWS_ERROR, "out of host memory");
        goto fail;
    }
    if (option > 0 && !can_honour(command)) {
        hws_log(&hws_stderr, HWS_ERROR,
                "decode_threads cannot tell which inputs of this command use CUDA. Put -threads "
                "before their -i instead");
        goto fail;
    }
    if (command->doubtful) {
        hws_log(&hws_stderr, HWS_VERBOSE,
                "the command is not fully understood, so it is unchanged");
        number = command->input_count;
    }

    for (int i = 0; i < argc; i++) {
        if (number < command->input_count && command->inputs[number].index == i) {
            int threads = threads_for(command, number, option);

            length += add_option(result + length, threads_flag, threads, number);
            length += add_option(result + length, spares_flag, spares_for(command, threads, option),
                                 number);
            number++;
        }
        result[length++] = argv[i];
    }
    return result;

fail:
    free(result);
    return NULL;
}
