/* How hwslim doctor reads a job's report. */
#include "tests/test.h"
#include "tools/launcher/json_read.h"

static const char text[] =
    "{ \"name\": \"a \\\"b\\\", \\\"n\\\": 1 }]\\u000a\\\\\", \"none\": [],\n"
    "  \"list\": [{ \"n\": 2 }, { \"on\": true, \"n\": -3 }],\n"
    "  \"nn\": 4, \"n\": 5, \"failure\": null }";

TEST(values_are_found_by_their_path)
{
    char name[32];

    EQUAL(json_integer(text, "n"), 5);
    EQUAL(json_integer(text, "list.1.n"), -3);
    EQUAL(json_integer(text, "list.2.n"), HWS_UNKNOWN);
    EQUAL(json_integer(text, "name"), HWS_UNKNOWN);
    CHECK(json_is_true(text, "list.1.on") && !json_is_true(text, "list.0.on"));
    CHECK(!json_find(text, "failure") && !json_find(text, "failure.kind"));
    CHECK(json_find(text, "none") && !json_find(text, "none.0"));
    json_string(name, sizeof(name), text, "name");
    OK(strcmp(name, "a \"b\", \"n\": 1 }] \\"));
    json_string(name, 4, text, "name");
    OK(strcmp(name, "a \""));
}

TEST(text_that_is_cut_short_has_no_later_value)
{
    for (size_t length = 0; length < strlen(text); length++) {
        char *cut = strndup(text, length), name[32];

        CHECK(cut);
        EQUAL(json_integer(cut, "n"), strchr(cut, '5') ? 5 : HWS_UNKNOWN);
        json_string(name, sizeof(name), cut, "name");
        CHECK(hws_starts_with("a \"b\", \"n\": 1 }] \\", name) || name[strlen(name) - 1] == '\\');
        free(cut);
    }
}
