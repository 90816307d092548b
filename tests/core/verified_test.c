/* Remembered passes of 'hwslim doctor --verify'. */
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/lockfile.h"
#include "core/instance/verified.h"
#include "tests/test.h"

static const HwsPass pass = { "GPU-a0", "580.65.06", 13 * 16 };

static const char *file_in(const char *folder)
{
    static char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/verified-%u-GPU-a0-13.0", folder, geteuid());
    return path;
}

static void write_file(const char *path, const char *text, size_t size)
{
    FILE *file = fopen(path, "w");

    CHECK(file);
    EQUAL(fwrite(text, 1, size, file), size);
    OK(fclose(file));
}

TEST(a_pass_holds_for_one_card_driver_and_api)
{
    setenv(HWS_ENV_STATE_DIR, "state", 1);
    CHECK(!hws_pass_exists(&pass));
    OK(hws_pass_remember(&pass, &test_log));
    CHECK(hws_pass_exists(&pass));
    CHECK(!hws_pass_exists(&(HwsPass){ "GPU-a1", pass.driver, pass.nvenc_api }));
    CHECK(!hws_pass_exists(&(HwsPass){ pass.gpu_uuid, "580.65.0", pass.nvenc_api }));
    CHECK(!hws_pass_exists(&(HwsPass){ pass.gpu_uuid, pass.driver, 11 * 16 + 1 }));
    EQUAL(hws_pass_remember(&(HwsPass){ "GPU-a0", "", 13 * 16 }, &test_log), -ENOSYS);
    hws_pass_forget(&pass);
    CHECK(!hws_pass_exists(&pass));
}

TEST(a_pass_survives_a_reboot)
{
    unsetenv(HWS_ENV_STATE_DIR);
    unsetenv("XDG_STATE_HOME");
    setenv("HOME", "home", 1);
    OK(hws_pass_remember(&pass, &test_log));
    OK(unlink(file_in(hws_runtime_dir())));
    CHECK(hws_pass_exists(&pass));
    OK(access(file_in("home/.local/state/hwslim"), R_OK));
}

TEST(without_a_state_folder_a_pass_lasts_until_a_reboot)
{
    setenv(HWS_ENV_STATE_DIR, "/dev/null/state", 1);
    OK(hws_pass_remember(&pass, &test_log));
    SAID("only until a reboot");
    CHECK(hws_pass_exists(&pass));
    setenv(HWS_ENV_RUNTIME_DIR, "/dev/null/run", 1);
    EQUAL(hws_pass_remember(&pass, &test_log), -ENOTDIR);
    SAID("cannot be remembered");
}

TEST(a_damaged_pass_counts_as_none)
{
    char text[] = "hwslim-verified 1\ngpu GPU-a0\ndriver 580.65.06\nnvenc-api 13.0\n";
    const char *path = file_in(".");

    setenv(HWS_ENV_STATE_DIR, ".", 1);
    for (size_t size = 0; size <= sizeof(text); size++) {
        write_file(path, text, size);
        EQUAL(hws_pass_exists(&pass), size == strlen(text));
    }
    for (char *byte = text; *byte; byte++) {
        *byte ^= 3;
        write_file(path, text, sizeof(text) - 1);
        CHECK(!hws_pass_exists(&pass));
        *byte ^= 3;
    }
    OK(unlink(path));
    OK(mkfifo(path, 0600));
    CHECK(!hws_pass_exists(&pass));
}

TEST(another_users_pass_counts_as_none)
{
    if (geteuid())
        test_skip("needs root, to give a file away");
    setenv(HWS_ENV_STATE_DIR, "/dev/null/state", 1);
    OK(hws_pass_remember(&pass, &test_log));
    OK(chown(file_in(hws_runtime_dir()), 12345, -1));
    CHECK(!hws_pass_exists(&pass));
}
