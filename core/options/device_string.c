#include <errno.h>
#include <stdio.h>
#include <strings.h>

#include "core/options/device_string.h"

void hws_device_string_init(HwsDeviceString *device, unsigned scope)
{
    *device = (HwsDeviceString){ .scope = scope, .primary_ctx = -1, .current_ctx = -1 };
    hws_options_init(&device->options);
}

int hws_device_string_set(void *opaque, const char *key, const char *value, const HwsLog *log)
{
    HwsDeviceString *device = opaque;
    bool primary = !strcasecmp(key, "primary_ctx");
    int64_t flag;

    if (!primary && strcasecmp(key, "current_ctx") != 0)
        return hws_options_set(&device->options, key, value, device->scope, log);
    if (!value || hws_number_parse(value, HWS_UNIT_BOOL, &flag) < 0)
        return hws_fail(log, -EINVAL, "%s cannot be '%.64s'. It takes 0 or 1", key,
                        value ? value : "");
    *(primary ? &device->primary_ctx : &device->current_ctx) = (int)flag;
    device->loose_flag |= flag && *value != '1';
    return 0;
}

typedef struct Parse {
    HwsDeviceString *device;
    int items, listed;
} Parse;

static void set_name(HwsDeviceString *device, const char *name)
{
    int64_t index;

    snprintf(device->name, sizeof(device->name), "%s", name);
    if (hws_number_parse(name, HWS_UNIT_COUNT, &index) < 0 || index > INT_MAX)
        device->odd_name = hws_options_set(&device->options, "device", name, HWS_IN_ANY, NULL) < 0;
}

static bool names_gpu(const char *text)
{
    HwsOptions options = { 0 };
    return hws_options_set(&options, "device", text, HWS_IN_ANY, NULL) == 0;
}

static int take_item(void *opaque, const char *key, const char *value, const HwsLog *log)
{
    Parse *parse = opaque;
    HwsDeviceString *device = parse->device;

    if (!parse->items++ && !value && hws_option_find(key) < 0) {
        set_name(device, key);
        return 0;
    }
    /* As in CUDA_VISIBLE_DEVICES. FFmpeg reads the first number and ignores the rest. */
    if (!value && *device->name && names_gpu(key)) {
        if (!parse->listed++)
            hws_log(log, HWS_WARNING,
                    "a device is one GPU, so only the first of the list is used: %s", device->name);
        return 0;
    }
    if (device->odd_name)
        return hws_fail(log, -EINVAL,
                        "'%s' is not a GPU: options follow an index, a UUID or auto. Those of a "
                        "named device go in its -init_hw_device",
                        device->name);
    return hws_device_string_set(device, key, value, log);
}

int hws_device_string_parse(HwsDeviceString *device, const char *text, const HwsLog *log)
{
    Parse parse = { device, 0 };
    return hws_pairs_parse(text, take_item, &parse, log);
}
