/* What the libFuzzer targets share. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include <stdio.h>
#include <stdlib.h>

#include "core/options/options.h"

#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0 : (puts("not true: " #condition), fflush(stdout), abort()))

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int errors_logged;

static void count_errors(void *opaque, HwsLevel level, const char *line)
{
    errors_logged += level == HWS_ERROR && *line;
}

static const HwsLog counting_log = { count_errors };

/* A copy with a final NUL and no room to spare, so that reading past it is caught. */
static inline char *to_text(const uint8_t *data, size_t size)
{
    char *text = calloc(1, size + 1);

    REQUIRE(text);
    errors_logged = 0;
    return memcpy(text, data, size);
}

/* The launcher hands options to the plugin as text, so what is accepted must survive that. */
static inline void require_round_trip(const HwsOptions *options)
{
    static char text[HWS_PAIRS_MAX + 1];
    HwsOptions again;

    hws_options_init(&again);
    REQUIRE(hws_options_serialize(options, text) == 0);
    REQUIRE(hws_options_parse(&again, text, HWS_IN_ANY, NULL) == 0);
    REQUIRE(again.given == options->given);
    REQUIRE(!memcmp(again.value, options->value, sizeof(again.value)));
    REQUIRE(!strcmp(again.device, options->device) && !strcmp(again.report, options->report));
    REQUIRE(!strcmp(again.name, options->name));
}

#endif
