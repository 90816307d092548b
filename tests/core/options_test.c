#include "core/base/json.h"
#include "core/options/device_string.h"
#include "tests/test.h"

static HwsOptions options;

static int parse(const char *text)
{
    hws_options_init(&options);
    return hws_options_parse(&options, text, HWS_IN_ANY, &test_log);
}

static int64_t value_of(const char *text, int id)
{
    OK(parse(text));
    return options.value[id];
}

TEST(sizes_mean_what_people_intend)
{
    EQUAL(value_of("min_free=1K", HWS_OPT_MIN_FREE), 1000);
    EQUAL(value_of("min_free=1Ki", HWS_OPT_MIN_FREE), 1024);
    EQUAL(value_of("min_free=512MiB", HWS_OPT_MIN_FREE), 536870912);
    EQUAL(value_of("min_free=512 mib", HWS_OPT_MIN_FREE), 536870912);
    EQUAL(value_of("min_free=600MB", HWS_OPT_MIN_FREE), 600000000);
    EQUAL(value_of("min_free=1.5GiB", HWS_OPT_MIN_FREE), 1610612736);
    EQUAL(value_of("stack_size=0128", HWS_OPT_STACK_SIZE), 128);
}

TEST(times_booleans_and_names_are_read_as_typed)
{
    EQUAL(value_of("wait=2", HWS_OPT_WAIT), 2000000);
    EQUAL(value_of("wait=.25s", HWS_OPT_WAIT), 250000);
    EQUAL(value_of("wait=500ms", HWS_OPT_WAIT), 500000);
    EQUAL(value_of("wait=2min", HWS_OPT_WAIT), 120000000);
    EQUAL(value_of("share=False", HWS_OPT_SHARE), 0);
    EQUAL(value_of("mps=true", HWS_OPT_MPS), 1);
    EQUAL(value_of("sm_share=10%", HWS_OPT_SM_SHARE), 10);
    EQUAL(value_of(" Stack-Size = DRIVER ,\r\n", HWS_OPT_STACK_SIZE), HWS_KEEP);
    EQUAL(value_of("stack_size=16,stack_size=32", HWS_OPT_STACK_SIZE), 32);
}

TEST(bad_values_name_the_option_and_its_range)
{
    static const char *const values[] = { "",
                                          "-1",
                                          "12x",
                                          "1 2",
                                          "1.5",
                                          "513KiB",
                                          "0x80",
                                          "1e3",
                                          "K",
                                          ".",
                                          "99999999999999999999",
                                          "9223372036854775807Ki",
                                          "18446744073709551744" };
    char text[64];

    for (int i = 0; i < HWS_COUNT(values); i++) {
        snprintf(text, sizeof(text), "stack_size=%s", values[i]);
        EQUAL(parse(text), -EINVAL);
        SAID("It takes 0 to 512KiB, auto or driver");
        EQUAL(options.given, 0);
    }
    EQUAL(parse("share"), -EINVAL);
    SAID("share needs a value");
    EQUAL(parse("share=2"), -EINVAL);
    EQUAL(parse("decode_surfaces=1"), -EINVAL);
    SAID("It takes grow or fixed");
    EQUAL(parse("device=typo"), -EINVAL);
    EQUAL(parse("report="), -EINVAL);
}

TEST(caps_names_servers_and_slices_are_read_as_typed)
{
    char name[HWS_NAME_SIZE + 8] = "name=";

    EQUAL(value_of("server=True", HWS_OPT_SERVER), 1);
    EQUAL(value_of("server=yes", HWS_OPT_SERVER), 1);
    EQUAL(value_of("server=off", HWS_OPT_SERVER), 0);
    EQUAL(value_of("server= AUTO\r\n", HWS_OPT_SERVER), HWS_AUTO);
    EQUAL(value_of("max_memory=512MiB", HWS_OPT_MAX_MEMORY), 536870912);
    EQUAL(value_of("max_memory=1G,max_memory=None", HWS_OPT_MAX_MEMORY), 0);
    OK(parse("name= Front door\\, left=1 ,device=mig-A011"));
    CHECK(!strcmp(options.name, "Front door, left=1") && !strcmp(options.device, "MIG-a011"));
    CHECK(!test_said(" "));
    OK(parse("name=a,name="));
    CHECK(!*options.name);
    EQUAL(parse("server=2"), -EINVAL);
    SAID("It takes 0, 1 or auto");
    memset(name + 5, 'x', HWS_NAME_SIZE);
    EQUAL(parse(name), -EINVAL);
    SAID("127 bytes");
}

TEST(likely_mistakes_are_named)
{
    OK(parse("name=door wait=5"));
    SAID("'wait=5' is taken as part of name");
    OK(parse("report='r.json'"));
    SAID("the quotes in report='r.json'");
    OK(parse("max_memory=512"));
    SAID("Did you mean max_memory=512MiB?");
    OK(parse("min_free=0,min_free=600KiB,max_memory=600000000,stack_size=600,report=a;b=c.json"));
    CHECK(!test_said(" "));
    EQUAL(parse("min_free=\"1GiB\""), -EINVAL);
    SAID("without quotes");
    EQUAL(parse("\"min_free=1GiB\""), -EINVAL);
    SAID("quotes around the list");
    EQUAL(parse("min_free=1GiB;wait=5"), -EINVAL);
    SAID("Put commas between options");
}

TEST(a_typo_gets_the_nearest_key)
{
    EQUAL(parse("stak_size=1"), -EINVAL);
    SAID("Did you mean 'stack_size'?");
    EQUAL(parse("threads=1"), -EINVAL);
    SAID("Did you mean 'decode_threads'?");
    EQUAL(parse("colour=1"), -EINVAL);
    SAID("'hwslim options' lists them");
}

TEST(a_string_past_the_limit_is_refused)
{
    static char text[HWS_PAIRS_MAX + 2];

    memset(text, ',', HWS_PAIRS_MAX);
    OK(parse(text));
    text[HWS_PAIRS_MAX] = ',';
    EQUAL(parse(text), -EINVAL);
    SAID("at most 16384 bytes");
}

TEST(messages_cannot_forge_lines)
{
    EQUAL(parse("a\\\nb\033[0m=1"), -EINVAL);
    SAID("'a?b?[0m'");
}

TEST(any_options_survive_serializing)
{
    static char text[HWS_PAIRS_MAX + 1];
    uint32_t seed = 1;

    for (int round = 0; round < 2000; round++) {
        HwsOptions original;

        hws_options_init(&original);
        for (int id = 0; id < HWS_OPTION_COUNT; id++) {
            const HwsOption *option = &hws_option_table[id];
            int64_t random = (int64_t)test_random(&seed) << test_random(&seed) % 30;
            original.value[id] = option->min + random % (option->max - option->min + 1);
        }
        snprintf(original.device, sizeof(original.device), "%d", round % 8);
        for (int i = 0; i <= round % 9; i++)
            original.report[i] = " ,=\\\n'a\xc3"[test_random(&seed) % 8];
        memcpy(original.name, original.report, 10);
        original.given = (1U << HWS_OPTION_COUNT) - 1;
        OK(hws_options_serialize(&original, text));
        OK(parse(text));
        OK(memcmp(options.value, original.value, sizeof(options.value)));
        OK(strcmp(options.report, original.report));
        OK(strcmp(options.name, original.name));
        OK(strcmp(options.device, original.device));
    }
}

static int parse_device(HwsDeviceString *device, const char *text)
{
    hws_device_string_init(device, HWS_IN_DEVICE);
    return hws_device_string_parse(device, text, &test_log);
}

TEST(device_strings_have_a_name_and_options)
{
    HwsDeviceString device;

    OK(parse_device(&device, "1,stack_size=64,primary_ctx=true"));
    OK(strcmp(device.name, "1"));
    EQUAL(device.options.given, 1 << HWS_OPT_STACK_SIZE);
    EQUAL(device.primary_ctx, 1);
    OK(parse_device(&device, "gpu-AB12"));
    OK(strcmp(device.options.device, "GPU-ab12"));
    OK(parse_device(&device, ",share=0"));
    EQUAL(device.options.value[HWS_OPT_SHARE], 0);
    EQUAL(parse_device(&device, "gpu,stack_size=64"), -EINVAL);
    SAID("'gpu' is not a GPU");
    EQUAL(parse_device(&device, "0,mps=1"), -EINVAL);
    SAID("Use: hwslim -o mps=1");
}

TEST(json_keeps_text_as_text)
{
    char text[128] = "";
    HwsJson json = { .file = fmemopen(text, sizeof(text), "w") };

    hws_json_string(&json, NULL, "\"\\\n\xc3\xa9\xff\xc0\x80\xed\xa0\x80");
    fclose(json.file);
    OK(strcmp(text, "\"\\\"\\\\\\u000a\xc3\xa9\\ufffd\\ufffd\\ufffd\\ufffd\\ufffd\\ufffd\""));
}
