/* HwslimDevice: core's option table, as AVOptions. */
#include "libavutil-hwcontext/device.h"

#include <libavutil/mem.h>
#include <libavutil/opt.h>
#include <pthread.h>

#define FLAGS (AV_OPT_FLAG_VIDEO_PARAM | AV_OPT_FLAG_DECODING_PARAM | AV_OPT_FLAG_ENCODING_PARAM)

typedef union Value {
    int64_t number;
    int flag;
    char *text; /* NULL or "" if it is not set */
} Value;

struct HwslimDevice {
    const AVClass *class;
    Value values[HWS_OPTION_COUNT];
    AVBufferRef *reference;
};

/* libavutil looks for a name before it reads a number, in which a B would mean "times eight". */
static const char *const stack_sizes[] = { "1KiB",  "2KiB",  "4KiB",   "8KiB",  "16KiB",
                                           "32KiB", "64KiB", "128KiB", "256KiB" };

static AVOption table[4 * HWS_OPTION_COUNT + HWS_COUNT(stack_sizes) + 1];

static const AVClass device_class = {
    .class_name = "hwslim",
    .item_name = av_default_item_name,
    .option = table,
    .version = LIBAVUTIL_VERSION_INT,
};

static enum AVOptionType type_of(int id)
{
    const HwsOption *option = &hws_option_table[id];

    if (option->type == HWS_TYPE_GPU || option->type == HWS_TYPE_LABEL ||
        (option->unit == HWS_UNIT_BYTES && id != HWS_OPT_STACK_SIZE))
        return AV_OPT_TYPE_STRING;
    if (option->unit == HWS_UNIT_BOOL)
        return AV_OPT_TYPE_BOOL;
    return option->unit == HWS_UNIT_TIME ? AV_OPT_TYPE_DURATION : AV_OPT_TYPE_INT64;
}

static AVOption *add_option(AVOption *entry, int id)
{
    const HwsOption *option = &hws_option_table[id];
    AVOption *main = entry++;

    *main = (AVOption){ option->name, option->help,
                        (int)(offsetof(HwslimDevice, values) + id * sizeof(Value)), type_of(id),
                        .flags = FLAGS };
    if (main->type == AV_OPT_TYPE_STRING)
        return entry;
    main->default_val.i64 = option->initial;
    main->min = (double)option->min;
    main->max = (double)option->max;
    for (const HwsName *name = option->names; name->name; name++) {
        main->unit = option->name;
        main->min = FFMIN(main->min, (double)name->value);
        *entry++ =
            (AVOption){ name->name, .type = AV_OPT_TYPE_CONST, .default_val.i64 = name->value,
                        .flags = FLAGS, .unit = option->name };
    }
    /* Without flags, these stay out of the help. */
    for (int i = 0; id == HWS_OPT_STACK_SIZE && i < HWS_COUNT(stack_sizes); i++)
        *entry++ = (AVOption){ stack_sizes[i], .type = AV_OPT_TYPE_CONST,
                               .default_val.i64 = HWS_KIB << i, .unit = option->name };
    return entry;
}

static void build_table(void)
{
    AVOption *entry = table;

    for (int id = 0; id < HWS_OPTION_COUNT; id++)
        if (hws_option_table[id].scope & HWS_IN_LIBRARY)
            entry = add_option(entry, id);
}

const AVClass *hwslim_device_class(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, build_table);
    return &device_class;
}

HwslimDevice *hwslim_device_alloc(void)
{
    HwslimDevice *device = av_mallocz(sizeof(*device));
    HwsOptions inherited;

    if (!device)
        return NULL;
    device->class = hwslim_device_class();
    av_opt_set_defaults(device);

    /*
     * A number cannot show that it was never set, so it starts as HWSLIM has it, and whatever the
     * application sets then wins. Strings, and the limits with their "auto", inherit on opening.
     * That is also when an error in HWSLIM is reported.
     */
    hws_options_from_environment(&inherited, NULL);
    for (int id = HWS_LIMIT_COUNT; id < HWS_OPTION_COUNT; id++)
        if (hws_option_table[id].scope & HWS_IN_LIBRARY && type_of(id) != AV_OPT_TYPE_STRING)
            av_opt_set_int(device, hws_option_table[id].name, inherited.value[id], 0);
    return device;
}

/* As text, so that core checks it like any other. NULL if it is not set. */
static const char *get_text(const HwslimDevice *device, int id, char buffer[32])
{
    const Value *value = &device->values[id];
    HwsOptions options;

    if (type_of(id) == AV_OPT_TYPE_STRING)
        return value->text && *value->text ? value->text : NULL;
    options.value[id] = type_of(id) == AV_OPT_TYPE_BOOL ? value->flag : value->number;
    if (id == HWS_OPT_STACK_SIZE && value->number == HWS_AUTO)
        return NULL;
    return hws_options_get(&options, id, buffer);
}

int hwslim_device_open(HwslimDevice *device)
{
    const HwsLog *log = HWS_AV_LOG(device);
    HwsOptions given;
    int ret = 0;

    if (device->reference)
        return hws_fail(log, AVERROR(EINVAL), "the device is open already");
    hws_options_init(&given);
    for (int id = 0; id < HWS_OPTION_COUNT && ret >= 0; id++) {
        const HwsOption *option = &hws_option_table[id];
        char buffer[32];
        const char *text = option->scope & HWS_IN_LIBRARY ? get_text(device, id, buffer) : NULL;

        if (text)
            ret = hws_options_set(&given, option->name, text, HWS_IN_LIBRARY, log);
    }
    return ret < 0 ? ret : hws_device_open(&device->reference, &given, log);
}

AVBufferRef *hwslim_device_get(const HwslimDevice *device)
{
    return device->reference;
}

int hwslim_device_close(HwslimDevice *device)
{
    return hwslim_device_unref(&device->reference);
}

void hwslim_device_free(HwslimDevice **device)
{
    if (!*device)
        return;
    hwslim_device_close(*device);
    av_opt_free(*device);
    av_freep(device);
}
