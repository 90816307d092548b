/*
 * NVDEC gains little from frame threads, and each one holds GPU frames. But if the hardware refuses
 * a stream, FFmpeg decodes it in software with that many threads. So "auto" acts only on inputs
 * that go straight into a CUDA filter, which would refuse software frames anyway.
 *
 * Each thread also adds a surface to the decoder's pool. With FFmpeg 5.1 or unsafe_output, filters
 * and NVENC hold on to those surfaces, and frames are lost when the pool runs out. So "auto" gives
 * back every one of them with -extra_hw_frames.
 */
#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/command/threads.h"

/* With fewer, NVDEC idles while FFmpeg fetches a picture, which slows a job that runs flat out. */
#define UNPACED_THREADS 3

/* The round trips to the server make each fetch longer, so NVDEC needs one more picture queued. */
#define UNPACED_SERVER_THREADS 4

#define MAX_STOCK_THREADS 16
#define NUMBER_SIZE 12

/* What is added to one input; 0 for nothing. */
typedef struct Addition {
    int threads, spares;
} Addition;

/* The threads that FFmpeg gives a decoder by default. */
static int stock_threads(const HwsCommand *command)
{
    int count = command->cpu_count;
    cpu_set_t cpus;

    if (count <= 0)
        count = sched_getaffinity(0, sizeof(cpus), &cpus) ? MAX_STOCK_THREADS : CPU_COUNT(&cpus);
    return count > 1 ? HWS_MIN(count, MAX_STOCK_THREADS - 1) + 1 : 1;
}

/* Why "auto" must leave an input alone, or NULL. */
static const char *obstacle_to_auto(const HwsCommand *command, const HwsInput *input)
{
    if (input->mixed || !input->cuda_frames || !input->no_fallback)
        return "it could be decoded in software";
    if (input->odd_pool)
        return "the size of its pool of surfaces is not known";
    /*
     * The plugin cannot tell two hwaccels apart. It could not lower this one's request to NVDEC's
     * limit without also hiding a refusal that another one depends on.
     */
    return command->may_fall_back ? "another input could be decoded in software" : NULL;
}

static Addition choose_automatically(const HwsCommand *command, int number, bool on_server,
                                     const HwsLog *log)
{
    const HwsInput *input = &command->inputs[number];
    const char *obstacle = obstacle_to_auto(command, input);
    int unpaced = on_server ? UNPACED_SERVER_THREADS : UNPACED_THREADS;
    int stock = stock_threads(command), threads = input->paced ? 1 : unpaced;

    if (!obstacle && threads >= stock)
        obstacle = "that is low already";
    if (obstacle) {
        hws_log(log, HWS_VERBOSE, "input %d keeps FFmpeg's thread count, as %s", number, obstacle);
        return (Addition){ 0 };
    }
    /* A single thread brings no surface of its own. */
    return (Addition){ threads, stock - (threads > 1 ? threads : 0) };
}

static void explain_own_count(const HwsCommand *command, int number, int64_t option,
                              const HwsLog *log)
{
    const char *threads = command->inputs[number].threads;
    long count = strtol(threads, NULL, 10);

    if (option > 0 && count != option)
        hws_log(log, HWS_WARNING,
                "decode_threads=%d does not apply to input %d, which has its own -threads %.16s",
                (int)option, number, threads);
    else if (count != 1) /* NVENC may depend on the threads' surfaces, so then there is no advice */
        hws_log(log, HWS_VERBOSE, "input %d keeps its own thread count%s", number,
                command->may_use_nvenc ? "" : "; -threads 1 before its -i would save GPU memory");
}

static Addition choose(const HwsCommand *command, int number, HwsThreading threading,
                       const HwsLog *log)
{
    const HwsInput *input = &command->inputs[number];
    int64_t option = threading.option;

    if (!input->cuda && !input->mixed && !input->cuvid)
        return (Addition){ 0 };
    if (input->cuvid)
        hws_log(log, option > 0 ? HWS_WARNING : HWS_VERBOSE,
                "decode_threads does not apply to input %d: *_cuvid decoders have no threads",
                number);
    else if (input->threads)
        explain_own_count(command, number, option, log);
    else if (option == HWS_AUTO)
        return choose_automatically(command, number, threading.on_server, log);
    else if (option > 0)
        return (Addition){ (int)option };
    return (Addition){ 0 };
}

static bool can_tell_cuda_inputs(const HwsCommand *command)
{
    for (int i = 0; i < command->input_count; i++)
        if (command->inputs[i].mixed && !command->inputs[i].threads)
            return false;
    return !command->doubtful;
}

/* The new arguments. The text of the numbers follows the words in the same allocation. */
typedef struct Line {
    char **words, *numbers;
    const HwsLog *log;
} Line;

static void add_option(Line *line, char *flag, int value, int input)
{
    hws_log(line->log, HWS_VERBOSE, "input %d gets %s %d", input, flag, value);
    snprintf(line->numbers, NUMBER_SIZE, "%d", value);
    *line->words++ = flag;
    *line->words++ = line->numbers;
    line->numbers += NUMBER_SIZE;
}

static void add_to_input(Line *line, const HwsCommand *command, int number, HwsThreading threading,
                         HwsSpares *spares)
{
    static char threads_flag[] = "-threads:v", spares_flag[] = "-extra_hw_frames";
    const HwsInput *input = &command->inputs[number];
    Addition addition = choose(command, number, threading, line->log);

    if (addition.threads)
        add_option(line, threads_flag, addition.threads, number);
    if (addition.spares)
        add_option(line, spares_flag, input->extra_frames + addition.spares, number);
    spares->added |= addition.spares > 0;
    if (input->cuda && !input->cuvid)
        spares->count = HWS_MIN(spares->count, addition.spares);
}

int hws_command_add_threads(const HwsCommand *command, HwsThreading threading, char ***argv,
                            HwsSpares *spares, const HwsLog *log)
{
    int inputs = command->doubtful ? 0 : command->input_count;
    size_t words = 1 + 4 * (size_t)inputs;
    Line line = { .log = log };

    *argv = NULL;
    *spares = (HwsSpares){ .count = MAX_STOCK_THREADS, .idle = command->downloads_at_once };
    if (threading.option > 0 && !can_tell_cuda_inputs(command))
        return hws_fail(log, -EINVAL,
                        "decode_threads cannot tell which inputs of this command use CUDA. Put "
                        "-threads before their -i instead");
    if (command->doubtful)
        hws_log(log, HWS_VERBOSE, "the command is not fully understood, so it is unchanged");

    for (int i = 0; command->argv[i]; i++)
        words++;
    if (!(*argv = line.words =
              calloc(1, words * sizeof(char *) + (size_t)inputs * 2 * NUMBER_SIZE)))
        return hws_fail(log, -ENOMEM, "out of host memory");
    line.numbers = (char *)(line.words + words);
    for (int i = 0, number = 0; command->argv[i]; i++) {
        if (number < inputs && command->inputs[number].index == i)
            add_to_input(&line, command, number++, threading, spares);
        *line.words++ = command->argv[i];
    }
    if (!spares->added)
        *spares = (HwsSpares){ 0 };
    return 0;
}
