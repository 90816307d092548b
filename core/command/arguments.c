#include "core/command/arguments.h"

/* ffmpeg's options, 5.1 to 9.0, that take no value; most have a "no" form. The rest take one. */
static const char switches[] =
    "report hide_banner y n ignore_unknown copy_unknown recast_media accurate_seek benchmark "
    "benchmark_all stdin dump hex re copyts start_at_zero shortest bitexact xerror copyinkf "
    "auto_conversion_filters stats debug_ts find_stream_info vn an sn dn psnr vstats qphist "
    "force_fps autorotate autoscale fix_sub_duration fix_sub_duration_heartbeat print_graphs "
    "display_hflip display_vflip intra deinterlace";

/* These take a number in FFmpeg 5.1, and nothing in later releases. */
static const char former_numbers[] = "autorotate autoscale";

/* These print something and exit. Their value is optional. */
static const char queries[] =
    "h ? help -help sources sinks L license version buildconf formats muxers demuxers devices "
    "codecs "
    "decoders encoders bsfs protocols filters pix_fmts layouts sample_fmts dispositions colors "
    "hwaccels";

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

bool hws_argument_ends_group(const HwsArgument *argument)
{
    return !argument->name || hws_argument_is(argument, "i dec");
}

bool hws_argument_covers_video(const HwsArgument *argument)
{
    return !*argument->specifier ||
           hws_in_list("v V", argument->specifier, strlen(argument->specifier));
}

static bool is_switch(const char *name, size_t length, const char *next)
{
    if (hws_in_list(queries, name, length))
        return !next || *next == '-';
    if (hws_in_list(former_numbers, name, length))
        return !next || !*next || next[strspn(next, "0123456789")];
    return hws_in_list(switches, name, length) ||
           (hws_starts_with(name, "no") && hws_in_list(switches, name + 2, length - 2));
}

/* A value that looks like an option suggests a switch that is not in the list. */
static bool is_odd_value(const char *name, size_t length, const char *value)
{
    if (!value)
        return true;
    return value[0] == '-' && is_letter(value[1]) && !hws_in_list("i", name, length) &&
           !memmem(name, length, "flags", 5);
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
        if (!is_switch(text, length, argv[index + 1])) {
            argument->value = argv[index + 1];
            argument->doubtful |= is_odd_value(text, length, argv[index + 1]);
        }
    }
    return true;
}
