#include <errno.h>
#include <stdio.h>

#include "core/command/command.h"
#include "core/options/device_string.h"

/* ffmpeg's options, 5.1 to 9.0, that take no value; most have a "no" form. The rest take one. */
static const char switches[] =
    "L license version buildconf formats muxers demuxers devices codecs decoders encoders bsfs "
    "protocols filters pix_fmts layouts sample_fmts dispositions colors hwaccels report "
    "hide_banner y n ignore_unknown copy_unknown recast_media accurate_seek benchmark "
    "benchmark_all stdin dump hex re copyts start_at_zero shortest bitexact xerror copyinkf "
    "auto_conversion_filters stats debug_ts find_stream_info vn an sn dn psnr vstats qphist "
    "force_fps autorotate autoscale fix_sub_duration fix_sub_duration_heartbeat print_graphs "
    "intra deinterlace";

static bool is_letter(char c)
{
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

bool hws_command_is_ffmpeg(const char *path)
{
    const char *name = hws_basename(path), *word = strstr(name, "ffmpeg");

    return word && (word == name || !is_letter(word[-1])) && !is_letter(word[6]);
}

bool hws_argument_is(const HwsArgument *argument, const char *names)
{
    return argument->name && hws_in_list(names, argument->name, argument->length);
}

static bool is_switch(const HwsArgument *argument)
{
    return hws_argument_is(argument, switches) ||
           (hws_starts_with(argument->name, "no") &&
            hws_in_list(switches, argument->name + 2, argument->length - 2));
}

/* A value that looks like an option suggests a switch that is not in the list. */
static bool has_odd_value(const HwsArgument *argument)
{
    const char *value = argument->value;

    if (!value)
        return true;
    return value[0] == '-' && is_letter(value[1]) && !hws_argument_is(argument, "i") &&
           !memmem(argument->name, argument->length, "flags", 5);
}

bool hws_command_next(char *const *argv, HwsArgument *argument)
{
    int index = argument->index + 1 + (argument->name && argument->value);
    const char *text = argv[0] ? argv[index] : NULL;

    if (!text)
        return false;
    if (!strcmp(text, "--") && argv[index + 1]) {
        *argument = (HwsArgument){ index + 1, .specifier = "", .value = argv[index + 1] };
    } else if (text[0] != '-' || !text[1]) {
        *argument = (HwsArgument){ index, .specifier = "", .value = text };
    } else {
        size_t length = strcspn(++text, ":");
        *argument = (HwsArgument){ index, text, length, text + length + (text[length] == ':'),
                                   .doubtful = *text == '/' };
        if (!is_switch(argument)) {
            argument->value = argv[index + 1];
            argument->doubtful |= has_odd_value(argument);
        }
    }
    return true;
}

bool hws_hwaccel_is_cuda(const char *name)
{
    return hws_in_list("cuda cuda_slim nvdec cuvid", name, strlen(name));
}

bool hws_command_may_use_nvenc(char *const *argv)
{
    for (HwsArgument argument = { 0 }; hws_command_next(argv, &argument);) {
        if (argument.doubtful || hws_argument_is(&argument, "pre vpre fpre"))
            return true;
        if (hws_argument_is(&argument, "c codec vcodec") && strstr(argument.value, "nvenc"))
            return true;
    }
    return false;
}

bool hws_command_may_deinterlace(char *const *argv)
{
    for (HwsArgument argument = { 0 }; hws_command_next(argv, &argument);)
        if (argument.doubtful || hws_argument_is(&argument, "deint"))
            return true;
    return false;
}

/* in_dictionary: ffmpeg itself hands the options to libavutil, which knows primary_ctx. */
static int check_device(const char *text, bool in_dictionary, bool shared_libavutil,
                        const HwsLog *log)
{
    char options[HWS_PAIRS_MAX + 1];
    HwsDeviceString device;
    int ret;

    hws_device_string_init(&device, HWS_IN_DEVICE);
    if ((ret = hws_device_string_parse(&device, text, log)) < 0 || shared_libavutil)
        return ret;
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

/* Whether the file whose options follow this argument may be decoded with CUDA. */
static bool file_may_use_cuda(char *const *argv, HwsArgument argument)
{
    while (hws_command_next(argv, &argument) && argument.name && !hws_argument_is(&argument, "i"))
        if (hws_argument_is(&argument, "hwaccel") && argument.value &&
            (hws_hwaccel_is_cuda(argument.value) || !strcmp(argument.value, "auto")))
            return true;
    return false;
}

int hws_command_check_devices(char *const *argv, bool shared_libavutil, const HwsLog *log)
{
    bool cuda = file_may_use_cuda(argv, (HwsArgument){ 0 });
    int ret = 0;

    for (HwsArgument argument = { 0 }; ret >= 0 && hws_command_next(argv, &argument);) {
        const char *text = argument.value;

        if (!argument.name || hws_argument_is(&argument, "i"))
            cuda = file_may_use_cuda(argv, argument);
        else if (text && cuda && hws_argument_is(&argument, "hwaccel_device"))
            ret = check_device(text, false, shared_libavutil, log);
        else if (text && hws_argument_is(&argument, "init_hw_device") &&
                 (text = cuda_device_of(text)))
            ret = check_device(text, true, shared_libavutil, log);
    }
    return ret;
}
