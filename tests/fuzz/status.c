/*
 * Another user's files in the runtime folder, from the reader to each output format. The input is
 * a byte of flags, then the contents of a job file or of a failure log.
 */
#include <fcntl.h>
#include <locale.h>
#include <unistd.h>
#include <wchar.h>

#include "core/base/lockfile.h"
#include "tests/fuzz/fuzz.h"
#include "tools/launcher/status.h"

enum { SEAL = 1, LOCK = 2, BY_KIND = 4, REPEAT = 8, LOG = 16, TWICE = 32 };

static char folder_name[] = "/tmp/hwslim-fuzz.XXXXXX";
static int folder, job_file, log_file;

static void remove_folder(void)
{
    unlinkat(folder, HWS_JOB_PREFIX "0", 0);
    unlinkat(folder, HWS_FAILURES_PREFIX "0-0", 0);
    rmdir(folder_name);
}

static void make_folder(void)
{
    REQUIRE(setlocale(LC_CTYPE, "C.UTF-8"));
    REQUIRE(mkdtemp(folder_name) && setenv(HWS_ENV_RUNTIME_DIR, folder_name, 1) == 0);
    REQUIRE((folder = open(folder_name, O_RDONLY)) >= 0);
    REQUIRE((job_file = openat(folder, HWS_JOB_PREFIX "0", O_RDWR | O_CREAT, 0600)) >= 0);
    REQUIRE((log_file = openat(folder, HWS_FAILURES_PREFIX "0-0", O_RDWR | O_CREAT, 0600)) >= 0);
    atexit(remove_folder);
}

/* No fuzzer finds a checksum, so records are usually sealed here. Returns how many there are. */
static int fill_file(int fd, const uint8_t *data, size_t size, size_t record_size,
                     const char *magic, int flags)
{
    union {
        HwsJobRecord jobs[2];
        HwsFailureLog log;
    } contents = { 0 };
    uint8_t *bytes = (uint8_t *)&contents;
    size_t room = flags & TWICE ? HWS_MIN(2 * record_size, sizeof(contents)) : record_size;
    size_t length = flags & REPEAT && size ? room : HWS_MIN(size, room);

    for (size_t at = 0; at < length; at += size)
        memcpy(bytes + at, data, HWS_MIN(size, length - at));
    if (flags & SEAL)
        length = (length + record_size - 1) / record_size * record_size;
    for (size_t at = 0; at < length; at += record_size) {
        HwsRecordHeader *header = (HwsRecordHeader *)(bytes + at);

        if (flags & SEAL)
            hws_record_seal(header, record_size, magic);
        /* The reader waits for such a record to be completed, which would only slow us down. */
        else if (header->version <= HWS_RECORD_VERSION && (header->version || header->checksum))
            header->version += 2;
    }
    REQUIRE(ftruncate(fd, length) == 0 && pwrite(fd, bytes, length, 0) == (ssize_t)length);
    return length / record_size;
}

/* These checks give the fuzzer nothing to explore, and are much faster without its counters. */
#define CHECKER __attribute__((no_sanitize("coverage", "address", "undefined")))

/* Judged by libc's decoder and not by ours. */
CHECKER static void require_text(const char *text)
{
    mbstate_t state = { 0 };
    wchar_t c;

    for (size_t length; *text; text += length) {
        c = (unsigned char)*text;
        length = c < 0x80 ? 1 : mbrtowc(&c, text, 4, &state);
        REQUIRE(length <= 4 && c <= 0x10ffff);
        REQUIRE(c == '\n' || (c >= ' ' && c < 0x7f) || c >= 0xa0);
        REQUIRE((c < 0x2028 || c > 0x202e) && (c < 0x2066 || c > 0x2069));
    }
}

/* Every line closes its quotes, so no name has got out of its string. */
CHECKER static void require_closed_quotes(const char *text)
{
    for (bool quoted = false; *text; text++) {
        if (*text == '\\')
            REQUIRE(quoted && *++text && strchr("\"\\u", *text));
        else if (*text == '"')
            quoted = !quoted;
        REQUIRE(*text != '\n' || !quoted);
    }
}

CHECKER static void require_distinct_series(char *text)
{
    for (char *line = text, *end; (end = strchr(line, '\n')); line = end + 1) {
        const char *value = memrchr(line, ' ', end - line);

        REQUIRE(value);
        if (*line != '#' && line > text)
            REQUIRE(!memmem(end, strlen(end), line - 1, value - line + 2));
    }
}

static void check_formats(const StatusView *view, bool by_kind)
{
    for (int format = 0; format < 3; format++) {
        size_t size;
        char *text;
        FILE *file = open_memstream(&text, &size);

        REQUIRE(file);
        if (format == 0)
            status_write_table(file, view, INT_MAX, by_kind);
        else if (format == 1)
            status_write_json(file, view);
        else
            REQUIRE(status_write_prometheus(file, view) == 0);
        REQUIRE(fclose(file) == 0 && strlen(text) == size);
        require_text(text);
        if (format > 0)
            require_closed_quotes(text);
        if (format == 2)
            require_distinct_series(text);
        free(text);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static StatusView view;
    int flags = size ? *data : 0, records;
    struct flock lock = { .l_type = flags & LOCK ? F_WRLCK : F_UNLCK };

    if (!size)
        return 0;
    if (!folder)
        make_folder();
    records = fill_file(job_file, data + 1, flags & LOG ? 0 : size - 1, sizeof(HwsJobRecord),
                        HWS_JOB_MAGIC, flags);
    fill_file(log_file, data + 1, flags & LOG ? size - 1 : 0, sizeof(HwsFailureLog),
              HWS_FAILURES_MAGIC, flags);
    REQUIRE(fcntl(job_file, F_OFD_SETLK, &lock) == 0);

    REQUIRE(hws_snapshot_take(&view.snapshot) == 0);
    REQUIRE(view.snapshot.job_count == (flags & SEAL && flags & LOCK ? records : 0));
    check_formats(&view, flags & BY_KIND);
    hws_snapshot_free(&view.snapshot);
    return 0;
}
