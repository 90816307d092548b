#include "core/options/device_string.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = to_text(data, size);
    HwsDeviceString device;

    hws_device_string_init(&device, HWS_IN_DEVICE);
    if (hws_device_string_parse(&device, text, &counting_log) < 0) {
        REQUIRE(errors_logged == 1);
    } else {
        REQUIRE(memchr(device.name, '\0', sizeof(device.name)));
        require_round_trip(&device.options);
    }
    free(text);
    return 0;
}
