/* The GPUs that a command names, its device strings, and what ties it to a context of its own. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/command/command.h"
#include "core/command/graph.h"
#include "core/options/device_string.h"

#define MAX_GPUS 64
#define GRAPH_OPTIONS "vf af filter filter_complex lavfi graph"
#define FILE_OPTIONS "filter_script filter_complex_script graph_file pre vpre fpre"
#define INTEROP "it uses Vulkan, OpenGL or OpenCL"

typedef struct Survey {
    HwsCommand *command;
    char gpus[MAX_GPUS][48]; /* each an index, or a UUID or "auto" as in HwsOptions.device */
    int devices;
    int64_t limits[HWS_LIMIT_COUNT]; /* of the last device */
    bool has_device;                 /* from -init_hw_device, which inputs and encoders then take */
    bool uploads_to_gpu_0;           /* by a bare hwupload_cuda */
    int input_devices, encoder_gpus; /* how often -hwaccel_device and -gpu are given */
    bool hidden;                     /* part of the command cannot be seen */
} Survey;

/* The part of "cuda[=name][:device][,options]" from the device on, or NULL. */
static const char *cuda_device_of(const char *text)
{
    size_t length = strcspn(text, ":=@");

    if (!hws_in_list("cuda cuda_slim", text, length))
        return NULL;
    text += length + strcspn(text + length, ":@,");
    if (*text == ':')
        return text + 1;
    return *text == ',' ? text : NULL;
}

/* The input that an option is for, or else the last one; NULL if there is none. */
static const HwsInput *input_after(const HwsCommand *command, const HwsArgument *argument)
{
    for (int i = 0; i < command->input_count; i++)
        if (command->inputs[i].index >= argument->index || i == command->input_count - 1)
            return &command->inputs[i];
    return NULL;
}

/* The CUDA device string in an argument, or NULL. */
static const char *device_string_of(const HwsCommand *command, const HwsArgument *argument)
{
    const HwsInput *input;

    if (argument->value && hws_argument_is(argument, "init_hw_device"))
        return cuda_device_of(argument->value);
    if (!hws_argument_is(argument, "hwaccel_device") || !(input = input_after(command, argument)))
        return NULL;
    return input->cuda || input->mixed ? argument->value : NULL;
}

static void need_own_context(Survey *survey, const char *reason)
{
    if (!survey->command->own_context)
        survey->command->own_context = reason;
}

static void note_hidden(Survey *survey, const char *reason)
{
    survey->hidden = true;
    need_own_context(survey, reason);
}

static void note_gpu(Survey *survey, const char *name)
{
    int *count = &survey->command->gpus_named;

    for (int i = 0; i < *count; i++)
        if (!strcmp(survey->gpus[i], name))
            return;
    if (*count < MAX_GPUS)
        snprintf(survey->gpus[(*count)++], sizeof(survey->gpus[0]), "%s", name);
}

/* Words and negative numbers, such as NVENC's "any" and a device's own name, name no GPU. */
static void note_index(Survey *survey, const char *text)
{
    char name[32];

    text += strspn(text, " '");
    if (*text >= '0' && *text <= '9')
        note_gpu(survey, hws_number_format(name, HWS_UNIT_COUNT, strtol(text, NULL, 10)));
}

static void note_limits(Survey *survey, const HwsOptions *options)
{
    if (survey->devices++ && memcmp(survey->limits, options->value, sizeof(survey->limits)) != 0)
        need_own_context(survey, "its devices have different limits");
    memcpy(survey->limits, options->value, sizeof(survey->limits));
}

static void note_default_limits(Survey *survey)
{
    HwsOptions defaults;

    hws_options_init(&defaults);
    note_limits(survey, &defaults);
}

static void read_device_string(Survey *survey, const char *text)
{
    HwsDeviceString device;

    hws_device_string_init(&device, HWS_IN_DEVICE);
    if (hws_device_string_parse(&device, text, NULL) < 0)
        note_hidden(survey, "a device's options are not understood");
    if (device.primary_ctx > 0)
        need_own_context(survey, "it sets primary_ctx");
    if (device.current_ctx > 0)
        need_own_context(survey, "it sets current_ctx");
    if (!device.options.value[HWS_OPT_SHARE])
        need_own_context(survey, "a device has share=0");
    note_limits(survey, &device.options);
    if (*device.options.device)
        note_gpu(survey, device.options.device);
    else
        note_index(survey, device.name);
}

static void read_filter(Survey *survey, const HwsFilter *filter)
{
    bool derives = memmem(filter->options, filter->options_length, "derive_device", 13) ||
                   (hws_filter_is(filter, "hwupload") && filter->options_length);

    if (filter->doubtful)
        note_hidden(survey, "a filter's name is not understood");
    if (hws_filter_has_suffix(filter, "npp"))
        need_own_context(survey, "it uses a libnpp filter");
    if (hws_filter_is(filter, "libvmaf_cuda"))
        need_own_context(survey, "it uses libvmaf_cuda");
    if (hws_filter_is(filter, "sr derain") || hws_starts_with(filter->name, "dnn_"))
        need_own_context(survey, "it uses a DNN filter");
    if (hws_filter_has_suffix(filter, "vulkan opencl opengl") ||
        hws_filter_is(filter, "libplacebo"))
        need_own_context(survey, INTEROP);
    if (hws_filter_is(filter, "hwmap") || derives)
        need_own_context(survey, "it maps frames to another device");
    if (!hws_filter_is(filter, "hwupload_cuda"))
        return;
    /* It makes a device of its own, whatever others there are. */
    note_default_limits(survey);
    survey->uploads_to_gpu_0 |= !filter->options_length;
    if (filter->options_length) {
        const char *equals = memchr(filter->options, '=', filter->options_length);

        if (*filter->options == '/')
            note_hidden(survey, "a filter's option is read from a file");
        note_index(survey, equals ? equals + 1 : filter->options);
    }
}

static void read_graph(Survey *survey, const char *graph)
{
    for (HwsFilter filter = { 0 }; hws_graph_next(graph, &filter);)
        read_filter(survey, &filter);
}

static void read_argument(Survey *survey, const HwsArgument *argument)
{
    const char *value = argument->value, *device = device_string_of(survey->command, argument);

    if (*argument->name == '/' || hws_argument_is(argument, FILE_OPTIONS))
        note_hidden(survey, "an option or a filter script is read from a file");
    else if (argument->doubtful)
        note_hidden(survey, "the command is not fully understood");
    if (!value)
        return;
    if (device) {
        read_device_string(survey, device);
        survey->has_device |= hws_argument_is(argument, "init_hw_device");
        survey->input_devices += hws_argument_is(argument, "hwaccel_device");
    }
    if (hws_argument_is(argument, "gpu")) {
        note_index(survey, value);
        survey->encoder_gpus++;
    }
    if (hws_argument_is(argument, GRAPH_OPTIONS))
        read_graph(survey, value);
    if (hws_argument_is(argument, "init_hw_device hwaccel f") &&
        hws_in_list("vulkan opencl opengl", value, strcspn(value, ":=@")))
        need_own_context(survey, INTEROP);
    if (hws_argument_is(argument, "c codec vcodec") && strstr(value, "_vulkan"))
        need_own_context(survey, INTEROP);
    if (hws_argument_is(argument, "init_hw_device") && value[strcspn(value, ":@")] == '@')
        need_own_context(survey, "it derives one device from another");
}

/* Whether an input or an encoder that is given no device may make one with the defaults. */
static bool may_make_default_device(const Survey *survey)
{
    const HwsCommand *command = survey->command;
    int decoders = 0;

    for (int i = 0; i < command->input_count; i++)
        decoders += command->inputs[i].cuda || command->inputs[i].cuvid || command->inputs[i].mixed;
    return !survey->has_device &&
           (decoders > survey->input_devices ||
            (command->may_use_nvenc && !survey->input_devices && survey->encoder_gpus &&
             command->output_count > survey->encoder_gpus));
}

void hws_command_read_devices(HwsCommand *command)
{
    Survey survey = { command };

    for (HwsArgument argument = { 0 }; hws_command_next(command->argv, &argument);)
        if (argument.name)
            read_argument(&survey, &argument);
    for (int i = 0; i < command->input_count; i++)
        if (command->inputs[i].format && !strcmp(command->inputs[i].format, "lavfi"))
            read_graph(&survey, command->inputs[i].url);
    if (may_make_default_device(&survey))
        note_default_limits(&survey);
    command->also_gpu_0 = command->gpus_named && strcmp(survey.gpus[0], "0") != 0 &&
                          (survey.uploads_to_gpu_0 || may_make_default_device(&survey));
    if (survey.hidden)
        command->gpus_named = HWS_MAX(command->gpus_named, 2);
}

/* in_dictionary: ffmpeg itself hands the options to libavutil, which knows primary_ctx. */
static int check_device(const char *text, bool in_dictionary, bool shared_libavutil,
                        const HwsLog *log)
{
    char options[HWS_PAIRS_MAX + 1];
    HwsDeviceString device;

    hws_device_string_init(&device, HWS_IN_DEVICE);
    if (hws_device_string_parse(&device, text, NULL) < 0) {
        /* Parse it again to log the cause. A valid string's warnings are left to its user. */
        hws_device_string_init(&device, HWS_IN_DEVICE);
        return hws_device_string_parse(&device, text, log);
    }
    if (shared_libavutil)
        return 0;
    if (device.options.given && hws_options_serialize(&device.options, options) == 0)
        return hws_fail(log, -EINVAL,
                        "this ffmpeg has libavutil linked in, where options on a device cannot be "
                        "seen. Give them for the whole command: hwslim -o %s ffmpeg ...",
                        options);
    if (device.loose_flag || (!in_dictionary && (device.primary_ctx > 0 || device.current_ctx > 0)))
        return hws_fail(log, -EINVAL,
                        "this ffmpeg would ignore part of '%.64s'. Write it as: -init_hw_device "
                        "cuda=NAME:INDEX,%s=1",
                        text, device.primary_ctx > 0 ? "primary_ctx" : "current_ctx");
    return 0;
}

int hws_command_check_devices(const HwsCommand *command, bool shared_libavutil, const HwsLog *log)
{
    int ret = 0;

    for (HwsArgument argument = { 0 }; ret >= 0 && hws_command_next(command->argv, &argument);) {
        const char *text = device_string_of(command, &argument);

        if (text)
            ret = check_device(text, hws_argument_is(&argument, "init_hw_device"), shared_libavutil,
                               log);
    }
    return ret;
}

void hws_command_warn_devices(const HwsCommand *command, const HwsLog *log)
{
    for (HwsArgument argument = { 0 }; hws_command_next(command->argv, &argument);) {
        const char *text = device_string_of(command, &argument);
        HwsDeviceString device;

        if (text) {
            hws_device_string_init(&device, HWS_IN_DEVICE);
            hws_device_string_parse(&device, text, log);
        }
    }
}
