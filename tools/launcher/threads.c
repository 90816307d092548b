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

#define BLANKS " \t\r\n"

/* With fewer, NVDEC idles while FFmpeg fetches a picture, which slows a job that runs flat out. */
#define UNPACED_THREADS 3

/* The most threads and spare surfaces with which any stream stays within NVDEC's 32. */
#define MAX_HEADROOM 9

typedef struct Input {
    int index;           /* of its -i in argv */
    bool cuda;           /* decoded with -hwaccel cuda */
    bool cuda_frames;    /* and its frames stay on the GPU */
    bool no_fallback;    /* and a filter takes nothing else */
    bool mixed;          /* its streams are treated differently, or -hwaccel is auto */
    bool has_spares;     /* the user gave -extra_hw_frames */
    bool paced;          /* it comes no faster than real time */
    const char *threads; /* the user's count */
} Input;

typedef struct Command {
    Input *inputs;
    int count;
    bool doubtful, may_use_nvenc;
} Command;

/* Whether the first filter of a chain that looks at pixels needs them on the GPU. */
static bool chain_needs_cuda(const char *chain)
{
    for (;;) {
        size_t length;

        chain += strspn(chain, BLANKS);
        length = strcspn(chain, "=@,;[" BLANKS);
        if (hws_in_list("hwdownload", chain, length))
            return true;
        if (length > 5 && !strncmp(chain + length - 5, "_cuda", 5))
            return !hws_in_list("hwupload_cuda", chain, length);
        if (!hws_in_list("fps setpts settb setparams setsar setdar null trim", chain, length))
            return false;
        /* Quotes and escapes may hide a comma, so they end the search. */
        chain += strcspn(chain, ",;['\\");
        if (*chain++ != ',')
            return false;
    }
}

/* The input whose video a map or a label such as "1:v" stands for, or NULL. */
static Input *input_of(const Command *command, const char *text)
{
    char *rest;
    long number = strtol(text, &rest, 10);

    if (*text < '0' || *text > '9' || number >= command->count)
        return NULL;
    if (*rest == ':' && rest[1] != 'v' && rest[1] != 'V' && command->count > 1)
        return NULL;
    return &command->inputs[number];
}

static void read_graph(const Command *command, const char *graph)
{
    for (const char *chain = graph; chain; chain = strchr(chain, ';')) {
        Input *input;

        chain += strspn(chain, ";" BLANKS);
        if (*chain != '[' || !strchr(chain, ']'))
            continue;
        input = input_of(command, chain + 1);
        if (input && chain_needs_cuda(strchr(chain, ']') + 1))
            input->no_fallback = true;
    }
}

static bool covers_all_video(const HwsArgument *argument)
{
    return hws_in_list("v V", argument->specifier, strlen(argument->specifier)) ||
           !*argument->specifier;
}

/* Reads the options of one output file, which follow start. */
static void read_output(const Command *command, char **argv, HwsArgument start)
{
    HwsArgument argument = start;
    bool needs_cuda = false, mapped = false;

    while (hws_command_next(argv, &argument) && argument.name)
        if (hws_argument_is(&argument, "vf") ||
            (hws_argument_is(&argument, "filter") && covers_all_video(&argument)))
            needs_cuda = chain_needs_cuda(argument.value);
    for (argument = start; needs_cuda && hws_command_next(argv, &argument) && argument.name;) {
        if (hws_argument_is(&argument, "map")) {
            Input *input = input_of(command, argument.value);
            mapped = true;
            if (input)
                input->no_fallback = true;
        }
    }
    if (needs_cuda && !mapped && command->count == 1)
        command->inputs[0].no_fallback = true;
}

static bool is_live(const char *url)
{
    size_t length = strcspn(url, ":");
    return url[length] && hws_in_list("rtsp rtsps rtmp rtmps rtp srt udp", url, length);
}

static void read_inputs(Command *command, char **argv)
{
    Input input = { 0 };

    for (HwsArgument argument = { 0 }; hws_command_next(argv, &argument);) {
        if ((command->doubtful |= argument.doubtful))
            return;
        if (hws_argument_is(&argument, "hwaccel")) {
            input.cuda = hws_hwaccel_is_cuda(argument.value);
            input.mixed |= !covers_all_video(&argument) || !strcmp(argument.value, "auto");
        } else if (hws_argument_is(&argument, "hwaccel_output_format")) {
            input.cuda_frames = !strcmp(argument.value, "cuda") && covers_all_video(&argument);
        } else if (hws_argument_is(&argument, "threads") && *argument.specifier != 'a') {
            input.threads = argument.value;
        } else if (hws_argument_is(&argument, "extra_hw_frames")) {
            input.has_spares = true;
        } else if (hws_argument_is(&argument, "re readrate")) {
            input.paced = !argument.value || strtod(argument.value, NULL) > 0;
        } else if (hws_argument_is(&argument, "i") || !argument.name) {
            input.index = argument.index;
            input.paced |= is_live(argument.value);
            if (argument.name)
                command->inputs[command->count++] = input;
            input = (Input){ 0 };
        }
    }
}

static void read_filters(const Command *command, char **argv)
{
    HwsArgument file_start = { 0 };

    for (HwsArgument argument = { 0 }; hws_command_next(argv, &argument);) {
        if (hws_argument_is(&argument, "filter_complex lavfi"))
            read_graph(command, argument.value);
        if (!argument.name)
            read_output(command, argv, file_start);
        if (!argument.name || hws_argument_is(&argument, "i"))
            file_start = argument;
    }
}

/* The count to give an input, or 0 to leave it. */
static int threads_for(const Command *command, int number, int64_t option)
{
    const Input *input = &command->inputs[number];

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
static int spares_for(const Command *command, int threads, int64_t option)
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

static bool can_honour(const Command *command)
{
    for (int i = 0; i < command->count; i++)
        if (command->inputs[i].mixed && !command->inputs[i].threads)
            return false;
    return !command->doubtful;
}

char **apply_decode_threads(char **argv, const HwsOptions *options)
{
    static char threads_flag[] = "-threads:v", spares_flag[] = "-extra_hw_frames";
    int64_t option = options->value[HWS_OPT_DECODE_THREADS];
    int argc = 0, length = 0, number = 0;
    Command command = { .may_use_nvenc = hws_command_may_use_nvenc(argv) };
    char **result;

    while (argv[argc])
        argc++;
    command.inputs = calloc(argc + 1, sizeof(*command.inputs));
    result = calloc(3 * (size_t)argc + 1, sizeof(*result));
    if (!command.inputs || !result) {
        hws_log(&hws_stderr, HWS_ERROR, "out of host memory");
        goto fail;
    }
    read_inputs(&command, argv);
    if (option > 0 && !can_honour(&command)) {
        hws_log(&hws_stderr, HWS_ERROR,
                "decode_threads cannot tell which inputs of this command use CUDA. Put -threads "
                "before their -i instead");
        goto fail;
    }
    if (command.doubtful) {
        hws_log(&hws_stderr, HWS_VERBOSE,
                "the command is not fully understood, so it is unchanged");
        command.count = 0;
    } else {
        read_filters(&command, argv);
    }

    for (int i = 0; i < argc; i++) {
        if (number < command.count && command.inputs[number].index == i) {
            int threads = threads_for(&command, number, option);

            length += add_option(result + length, threads_flag, threads, number);
            length += add_option(result + length, spares_flag,
                                 spares_for(&command, threads, option), number);
            number++;
        }
        result[length++] = argv[i];
    }
    free(command.inputs);
    return result;

fail:
    free(command.inputs);
    free(result);
    return NULL;
}
