#include <errno.h>
#include <stdlib.h>

#include "core/command/command.h"
#include "core/command/graph.h"

#define CODEC_OPTIONS "c codec vcodec"

static bool value_is(const HwsArgument *argument, const char *words)
{
    return hws_in_list(words, argument->value, strlen(argument->value));
}

static bool is_live(const char *url)
{
    size_t length = strcspn(url, ":");
    return url[length] && hws_in_list("rtsp rtsps rtmp rtmps rtp srt udp", url, length);
}

/* A plain number of up to three digits, or -1. */
static int read_count(const char *text)
{
    size_t digits = strspn(text, "0123456789");
    return digits && digits <= 3 && !text[digits] ? (int)strtol(text, NULL, 10) : -1;
}

static void read_input_option(HwsInput *input, const HwsArgument *argument)
{
    bool all_video = hws_argument_covers_video(argument);

    if (hws_argument_is(argument, "re"))
        input->paced = true;
    if (!argument->value)
        return;
    if (hws_argument_is(argument, "hwaccel")) {
        input->cuda = value_is(argument, "cuda cuda_slim nvdec cuvid");
        input->mixed |= !all_video || value_is(argument, "auto");
    } else if (hws_argument_is(argument, "hwaccel_output_format")) {
        input->cuda_frames = all_video && value_is(argument, "cuda");
    } else if (hws_argument_is(argument, CODEC_OPTIONS)) {
        input->cuvid |= strstr(argument->value, "_cuvid") != NULL;
    } else if (hws_argument_is(argument, "threads") && *argument->specifier != 'a') {
        input->threads = argument->value;
    } else if (hws_argument_is(argument, "extra_hw_frames")) {
        input->extra_frames = read_count(argument->value);
        input->odd_pool |= !all_video || input->extra_frames < 0;
    } else if (hws_argument_is(argument, "flags flags2 thread_type")) {
        input->odd_pool |= hws_argument_is(argument, "thread_type") ||
                           strstr(argument->value, "low_delay") ||
                           strstr(argument->value, "chunks");
    } else if (hws_argument_is(argument, "hwaccel_flags")) {
        input->has_flags = true;
    } else if (hws_argument_is(argument, "readrate")) {
        input->paced = strtod(argument->value, NULL) > 0;
    } else if (hws_argument_is(argument, "f")) {
        input->format = argument->value;
    }
}

/*
 * Options come before the file that they are for, so each group is read as if it were an input's.
 */
static void read_files(HwsCommand *command)
{
    HwsInput input = { 0 };

    for (HwsArgument argument = { 0 }; hws_command_next(command->argv, &argument);) {
        read_input_option(&input, &argument);
        if (hws_argument_is(&argument, "i") && argument.value) {
            input.index = argument.index;
            input.url = argument.value;
            input.paced |= is_live(input.url);
            command->inputs[command->input_count++] = input;
        }
        command->output_count += !argument.name;
        if (hws_argument_ends_group(&argument))
            input = (HwsInput){ 0 };
    }
}

/* Marks the input whose video a map or a label such as "1:v" stands for, if there is one. */
static void mark_no_fallback(HwsCommand *command, const char *text)
{
    char *rest;
    long number = strtol(text, &rest, 10);

    if (*text < '0' || *text > '9' || number >= command->input_count)
        return;
    if (*rest != ':' || rest[1] == 'v' || rest[1] == 'V' || command->input_count == 1)
        command->inputs[number].no_fallback = true;
}

static void read_complex_graph(HwsCommand *command, const char *graph)
{
    for (HwsFilter filter = { 0 }; hws_graph_next(graph, &filter);)
        if (filter.starts_chain && filter.label && hws_chain_needs_cuda(graph, filter))
            mark_no_fallback(command, filter.label);
}

/* Reads the options of one output file, which follow start. */
static void read_output(HwsCommand *command, HwsArgument start)
{
    HwsArgument argument = start;
    bool needs_cuda = false, downloads = false;
    int maps = 0;

    while (hws_command_next(command->argv, &argument) && argument.name) {
        if (hws_argument_is(&argument, "vf filter") && *argument.specifier != 'a') {
            HwsFilter first = { 0 };

            needs_cuda = hws_argument_covers_video(&argument) &&
                         hws_graph_next(argument.value, &first) &&
                         hws_chain_needs_cuda(argument.value, first);
            downloads = needs_cuda && hws_graph_downloads_at_once(argument.value);
        }
        /* For a bare codec name ffmpeg takes the first encoder that it has, which can be NVENC. */
        if (hws_argument_is(&argument, CODEC_OPTIONS) && value_is(&argument, "h264 hevc av1"))
            command->may_use_nvenc = true;
    }
    argument = start;
    while (needs_cuda && hws_command_next(command->argv, &argument) && argument.name) {
        if (hws_argument_is(&argument, "map")) {
            maps += *argument.value != '-' && !strstr(argument.value, ":a");
            mark_no_fallback(command, argument.value);
        }
    }
    if (needs_cuda && !maps && command->input_count == 1)
        command->inputs[0].no_fallback = true;
    command->downloads_at_once = downloads && maps <= 1 && command->input_count == 1 &&
                                 command->output_count == 1 && !command->inputs[0].has_flags;
}

/* Whether the output whose options follow start surely needs no default encoder for video. */
static bool settles_encoder(const HwsCommand *command, HwsArgument argument)
{
    static const char plain_formats[] = "null rawvideo yuv4mpegpipe md5 crc hash framemd5 framecrc "
                                        "framehash streamhash image2 image2pipe mjpeg wav s16le";

    while (hws_command_next(command->argv, &argument) && argument.name)
        if (hws_argument_is(&argument, "vn vcodec") ||
            (hws_argument_is(&argument, "c codec") && hws_argument_covers_video(&argument)) ||
            (hws_argument_is(&argument, "f") && value_is(&argument, plain_formats)))
            return true;
    return false;
}

static void read_codec_option(HwsCommand *command, const HwsArgument *argument)
{
    if (hws_argument_is(argument, CODEC_OPTIONS)) {
        command->may_use_nvenc |= strstr(argument->value, "nvenc") != NULL;
        command->may_use_cuvid |= strstr(argument->value, "_cuvid") != NULL;
    }
    command->may_use_nvenc |= hws_argument_is(argument, "pre vpre fpre");
    command->may_use_cuvid |= hws_argument_is(argument, "fpre");
    command->may_deinterlace |= hws_argument_is(argument, "deint");
}

/*
 * Whether a filter somewhere needs CUDA frames that can only come from the command's one hardware
 * decoder. That rules the fallback out even where the way from the input cannot be followed.
 */
static bool only_decoder_feeds_cuda_filter(const HwsCommand *command)
{
    bool needed = false;
    int decoders = 0;

    for (int i = 0; i < command->input_count; i++) {
        const HwsInput *input = &command->inputs[i];

        if (input->mixed || input->cuvid || (input->format && !strcmp(input->format, "lavfi")))
            return false;
        decoders += input->cuda;
    }
    for (HwsArgument argument = { 0 }; hws_command_next(command->argv, &argument);) {
        if (hws_argument_is(&argument, "filter_script filter_complex_script") ||
            (hws_argument_is(&argument, "hwaccel") &&
             !value_is(&argument, "cuda cuda_slim nvdec cuvid none")))
            return false;
        if (!hws_argument_is(&argument, "vf filter filter_complex lavfi"))
            continue;
        for (HwsFilter filter = { 0 }; hws_graph_next(argument.value, &filter);) {
            if (filter.doubtful ||
                hws_filter_is(&filter, "hwupload hwupload_cuda hwmap libplacebo"))
                return false;
            needed |=
                hws_filter_is(&filter, "hwdownload") || hws_filter_has_suffix(&filter, "cuda");
        }
    }
    return needed && decoders == 1;
}

/* The command is not doubtful, so every option that takes a value has one. */
static void read_processing(HwsCommand *command)
{
    HwsArgument group_start = { 0 };
    bool more_graphs = false;

    command->is_query = !command->input_count && !command->output_count;
    for (HwsArgument argument = { 0 }; hws_command_next(command->argv, &argument);) {
        read_codec_option(command, &argument);
        if (hws_argument_is(&argument, "init_hw_device vaapi_device qsv_device"))
            command->is_query = false;
        if (hws_argument_is(&argument, "cpucount"))
            command->cpu_count = (int)strtol(argument.value, NULL, 10);
        if (hws_argument_is(&argument, "filter_complex lavfi"))
            read_complex_graph(command, argument.value);
        more_graphs |=
            hws_argument_is(&argument, "filter_complex lavfi filter_complex_script filter_script");
        if (!argument.name) {
            read_output(command, group_start);
            command->may_pick_encoder |= !settles_encoder(command, group_start);
        }
        if (hws_argument_ends_group(&argument))
            group_start = argument;
    }
    command->downloads_at_once &= !more_graphs;
    for (int i = 0; i < command->input_count; i++) {
        const HwsInput *input = &command->inputs[i];

        command->may_fall_back |=
            input->mixed || (input->cuda && !input->cuvid && !input->no_fallback);
    }
    command->may_fall_back &= !only_decoder_feeds_cuda_filter(command);
}

int hws_command_read(HwsCommand *command, char *const *argv)
{
    int argc = 0;

    *command = (HwsCommand){ argv };
    for (; argv[argc]; argc++)
        command->has_progress |=
            hws_in_list("-progress -/progress", argv[argc], strlen(argv[argc]));
    if (!(command->inputs = calloc(argc / 2 + 1, sizeof(*command->inputs))))
        return -ENOMEM;
    for (HwsArgument argument = { 0 }; hws_command_next(argv, &argument);)
        command->doubtful |= argument.doubtful;

    read_files(command);
    if (command->doubtful) {
        command->may_use_nvenc = command->may_use_cuvid = command->may_pick_encoder = true;
        command->may_deinterlace = command->may_fall_back = true;
    } else {
        read_processing(command);
    }
    hws_command_read_devices(command);
    return 0;
}

void hws_command_free(HwsCommand *command)
{
    free(command->inputs);
    *command = (HwsCommand){ 0 };
}
