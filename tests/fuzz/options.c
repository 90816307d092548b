#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = to_text(data, size);
    HwsOptions options;

    hws_options_init(&options);
    if (hws_options_parse(&options, text, HWS_IN_ANY, &counting_log) < 0)
        REQUIRE(errors_logged == 1);
    else
        require_round_trip(&options);
    free(text);
    return 0;
}
