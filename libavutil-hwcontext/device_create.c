/* hwslim_device_create(): options from a device string and a dictionary. */
#include "libavutil-hwcontext/device.h"

#include <strings.h>

#include "core/options/device_string.h"

static bool is_known(const char *key)
{
    int id = hws_option_find(key);

    if (id >= 0)
        return hws_option_table[id].scope & HWS_IN_LIBRARY;
    return !strcasecmp(key, "primary_ctx") || !strcasecmp(key, "current_ctx");
}

/* Reads the name and the dictionary into given, and copies what is not ours to unknown. */
static int read_arguments(HwsDeviceString *given, AVDictionary **unknown, const char *name,
                          const AVDictionary *options, const HwsLog *log)
{
    const AVDictionaryEntry *entry = NULL;
    int ret;

    hws_device_string_init(given, HWS_IN_LIBRARY);
    ret = hws_device_string_parse(given, name ? name : "", log);
    if (ret >= 0 && *given->name && !hws_options_given(&given->options, HWS_OPT_DEVICE))
        ret = hws_device_string_set(given, "device", given->name, log);
    while (ret >= 0 && (entry = av_dict_get(options, "", entry, AV_DICT_IGNORE_SUFFIX)))
        ret = is_known(entry->key) ? hws_device_string_set(given, entry->key, entry->value, log)
                                   : av_dict_set(unknown, entry->key, entry->value, 0);
    if (ret >= 0 && (given->primary_ctx > 0 || given->current_ctx > 0))
        ret = hws_device_string_set(given, "context",
                                    given->primary_ctx > 0 ? "primary" : "current", log);
    return ret;
}

int hwslim_device_create(AVBufferRef **device, const char *name, AVDictionary **options)
{
    const HwsLog *log = HWS_AV_LOG(NULL);
    AVDictionary *unknown = NULL;
    HwsDeviceString given;
    int ret = read_arguments(&given, &unknown, name, options ? *options : NULL, log);

    *device = NULL;
    if (ret >= 0 && (ret = hws_device_open(device, &given.options, log)) >= 0 && options)
        FFSWAP(AVDictionary *, *options, unknown);
    av_dict_free(&unknown);
    return ret;
}
