/* What instances publish, as the reader sees it. */
#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/lockfile.h"
#include "core/base/text.h"
#include "core/status/snapshot.h"
#include "core/status/status.h"
#include "tests/test.h"

static HwsSnapshot seen;

/* Takes a new snapshot, and returns its number of jobs. */
static int look(void)
{
    hws_snapshot_free(&seen);
    OK(hws_snapshot_take(&seen));
    return seen.job_count;
}

static void publish(HwsStatus *status, const char *name, int64_t bytes)
{
    HwsSummary summary = { .started = 1, .usage = { bytes, bytes }, .saved = bytes };

    snprintf(summary.name, sizeof(summary.name), "%s", name);
    hws_status_publish(status, &summary);
}

static HwsStatus *start(const char *name)
{
    HwsStatus *status = hws_status_open();

    CHECK(status);
    publish(status, name, 1);
    return status;
}

static void note(HwsFailure failure, const char *cause)
{
    hws_status_note_failure(&(HwsSummary){ .name = "job" }, failure, cause);
}

/* How many files match; the first one's name goes to first, if that is not NULL. */
static int count_files(const char *pattern, char first[PATH_MAX])
{
    glob_t found = { 0 };
    int count = glob(pattern, 0, NULL, &found) ? 0 : found.gl_pathc;

    if (count && first)
        snprintf(first, PATH_MAX, "%s", *found.gl_pathv);
    globfree(&found);
    return count;
}

static void reap(pid_t child, int expected)
{
    int status;

    CHECK(waitpid(child, &status, 0) == child);
    EQUAL(status, expected);
}

/* Writes a file as another program might, and returns a descriptor that holds its lock. */
static int plant(const char *path, const void *contents, size_t size)
{
    int fd;

    close(hws_runtime_open());
    CHECK((fd = open(path, O_RDWR | O_CREAT | O_TRUNC, 0644)) >= 0);
    CHECK(write(fd, contents, size) == (ssize_t)size && hws_record_lock(fd));
    return fd;
}

static const char *log_path(int index)
{
    static char path[64];

    snprintf(path, sizeof(path), "run/status-failures-%d-%d", (int)geteuid(), index);
    return path;
}

TEST(every_figure_comes_back)
{
    HwsSummary in = {
        .name = "door",
        .gpu_uuid = "GPU-01234567-89ab-cdef-0123-456789abcdef",
        .started = 12345,
        .usage = { 1, 2, 3, { { 4, 5 }, { 6, 7 }, { HWS_UNKNOWN, 9 }, { 10, 11 } }, 8 },
        .decoders = 12,
        .sessions = 13,
        .saved = -14,
        .on_server = true,
        .server_note = "why",
    };
    HwsStatus *status = hws_status_open();
    const HwsSummary *out;

    EQUAL(look(), 0);
    hws_status_publish(status, &in);
    EQUAL(look(), 1);
    out = &seen.jobs->summary;
    CHECK(!memcmp(&out->usage, &in.usage, offsetof(HwsUsage, estimated) + sizeof(unsigned)));
    CHECK(!strcmp(out->name, in.name) && !strcmp(out->gpu_uuid, in.gpu_uuid));
    CHECK(out->started == 12345 && out->decoders == 12 && out->sessions == 13 && out->saved == -14);
    CHECK(out->on_server && !strcmp(out->server_note, "why"));
    CHECK(seen.jobs->pid == getpid() && seen.jobs->uid == geteuid() && !seen.jobs->foreign_pid);
    hws_status_close(&status);
    CHECK(!status && !look() && !count_files("run/*", NULL));
}

/* Later releases must read this, so it is spelt out here in bytes, for a little-endian machine. */
TEST(version_1_of_the_format_stays_readable)
{
    uint64_t job[128] = {
        0x14a737768, 0x1f7ecb71dd3cc91f, 77, 0, 1000, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12
    };
    uint64_t log[512] = { 0x146737768, 0x35698cf124f4730c, 1, 2, 3, 4, 1000, 78, 2 };
    const HwsSummary *out;

    job[17] = INT64_C(1) << 32 | 8;
    job[18] = INT64_C(14) << 32 | 13;
    job[19] = log[9] = 'n';
    job[35] = log[25] = 'a';
    job[41] = log[31] = 't';
    job[127] = log[511] = 99; /* a field of some later release */
    plant("run/status-job-1", job, sizeof(job));
    plant("run/status-failures-1-0", log, sizeof(log));
    EQUAL(look(), 1);
    out = &seen.jobs->summary;
    CHECK(seen.jobs->pid == 77 && out->started == 1000 && out->saved == 4 && out->on_server);
    CHECK(out->usage.current == 1 && out->usage.peak == 2 && out->usage.limit == 3);
    CHECK(out->usage.kinds[0].current == 5 && out->usage.kinds[3].peak == 12);
    CHECK(out->usage.estimated == 8 && out->decoders == 13 && out->sessions == 14);
    CHECK(*out->name == 'n' && *out->gpu_uuid == 'a' && *out->server_note == 't');
    CHECK(seen.failures[HWS_FAILURE_REFUSED] == 1 && seen.failures[HWS_FAILURE_CAPPED] == 2);
    CHECK(seen.failures[HWS_FAILURE_OUT_OF_MEMORY] == 3 && seen.cause_count == 1);
    CHECK(seen.causes->record.pid == 78 && *seen.causes->record.name == 'n');
    CHECK(*seen.causes->record.gpu_uuid == 'a' && *seen.causes->record.cause == 't');
}

TEST(a_thousand_instances_share_one_descriptor)
{
    static HwsStatus *all[1024];
    int descriptors = count_files("/proc/self/fd/*", NULL);

    for (int i = 0; i < HWS_COUNT(all); i++)
        all[i] = start("device");
    EQUAL(count_files("/proc/self/fd/*", NULL), descriptors + 1);
    EQUAL(look(), 1024);
    for (int i = 0; i < HWS_COUNT(all); i += 2)
        hws_status_close(&all[i]);
    EQUAL(look(), 512);
    for (int i = 0; i < HWS_COUNT(all); i++)
        hws_status_close(&all[i]);
    EQUAL(count_files("/proc/self/fd/*", NULL), descriptors);
}

TEST(killed_jobs_are_not_shown_and_their_files_do_not_pile_up)
{
    HwsStatus *living = start("living");

    for (int i = 0; i < 20; i++) {
        pid_t child = fork();

        if (!child) {
            start("killed");
            EQUAL(look(), 2);
            raise(SIGKILL);
        }
        reap(child, SIGKILL);
        EQUAL(look(), 1);
        EQUAL(count_files("run/*", NULL), 2);
    }
    hws_status_close(&living);
}

TEST(a_forked_child_neither_changes_its_parents_line_nor_keeps_it)
{
    int hold[2], ready[2];
    pid_t parent;
    char byte;

    CHECK(pipe(hold) == 0 && pipe(ready) == 0);
    if (!(parent = fork())) {
        HwsStatus *status = start("parent"), *own;

        if (fork())
            pause();
        own = start("child");
        publish(status, "changed", 1);
        hws_status_close(&status);
        close(hold[1]);
        _exit(!own || write(ready[1], "", 1) != 1 || read(hold[0], &byte, 1));
    }
    close(ready[1]);
    CHECK(read(ready[0], &byte, 1) == 1);
    look();
    kill(parent, SIGKILL);
    reap(parent, SIGKILL);
    CHECK(seen.job_count == 2 && !strcmp(seen.jobs[1].summary.name, "parent"));
    CHECK(look() == 1 && !strcmp(seen.jobs->summary.name, "child"));
}

TEST(a_line_goes_at_exec)
{
    pid_t child = fork();
    int status;

    if (!child) {
        start("before");
        execl("/bin/sh", "sh", "-c", "kill -STOP $$", NULL);
        _exit(1);
    }
    CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
    look();
    kill(child, SIGKILL);
    CHECK(!seen.job_count && count_files("run/*", NULL) == 1);
}

TEST(a_removed_file_or_a_closed_descriptor_is_replaced)
{
    HwsStatus *first = start("first"), *second = start("second");
    char path[PATH_MAX];
    struct stat info;
    int fd;

    CHECK(count_files("run/*", path) == 1 && unlink(path) == 0 && rmdir("run") == 0);
    publish(first, "first", 2);
    EQUAL(look(), 2);
    /* As in a daemon that closes everything, and then opens files of its own. */
    CHECK((fd = creat("precious", 0600)) >= 0);
    for (int i = 3; i < 64; i++)
        CHECK(dup2(fd, i) == i);
    publish(first, "first", 3);
    EQUAL(look(), 2);
    hws_status_close(&first);
    hws_status_close(&second);
    for (int i = 3; i < 64; i++)
        CHECK(fstat(i, &info) == 0 && info.st_size == 0);
}

TEST(a_file_size_limit_or_a_missing_folder_does_not_hurt_the_job)
{
    struct rlimit before, none = { 0, RLIM_INFINITY };
    HwsStatus *status;

    OK(getrlimit(RLIMIT_FSIZE, &before));
    none.rlim_max = before.rlim_max;
    OK(setrlimit(RLIMIT_FSIZE, &none));
    status = start("limited");
    note(HWS_FAILURE_CAPPED, "cause");
    OK(setrlimit(RLIMIT_FSIZE, &before));
    CHECK(!look() && !seen.skipped);
    hws_status_close(&status);

    setenv(HWS_ENV_RUNTIME_DIR, "no/such/folder", 1);
    CHECK(!(status = hws_status_open()));
    publish(status, "nowhere", 1);
    note(HWS_FAILURE_CAPPED, "cause");
    hws_status_close(&status);
    EQUAL(look(), 0);
}

static atomic_bool finished;

static void *keep_publishing(void *status)
{
    for (int64_t bytes = 0; !finished; bytes++) {
        publish(status, "busy", bytes);
        note(HWS_FAILURE_CAPPED, "again");
    }
    return NULL;
}

TEST(a_record_that_is_being_written_is_read_whole)
{
    HwsStatus *status = start("busy");
    int64_t count = 0;
    pthread_t writer;

    OK(pthread_create(&writer, NULL, keep_publishing, status));
    for (int i = 0; i < 3000; i++) {
        EQUAL(look(), 1);
        EQUAL(seen.jobs->summary.saved, seen.jobs->summary.usage.current);
        CHECK(seen.failures[HWS_FAILURE_CAPPED] >= count);
        count = seen.failures[HWS_FAILURE_CAPPED];
    }
    finished = true;
    pthread_join(writer, NULL);
    hws_status_close(&status);
}

TEST(failures_of_many_jobs_are_all_counted_in_bounded_space)
{
    pid_t children[8];

    for (int i = 0; i < HWS_COUNT(children); i++) {
        if ((children[i] = fork()))
            continue;
        for (int round = 0; round < 100; round++)
            note(i % HWS_FAILURE_KINDS, "early");
        _exit(0);
    }
    for (int i = 0; i < HWS_COUNT(children); i++)
        reap(children[i], 0);
    hws_sleep(HWS_MILLISECOND);
    note(HWS_FAILURE_REFUSED, "last");
    look();
    for (int kind = 0; kind < HWS_FAILURE_KINDS; kind++)
        EQUAL(seen.failures[kind], 200 + (kind == HWS_FAILURE_REFUSED));
    CHECK(seen.cause_count == HWS_CAUSES_KEPT && !strcmp(seen.causes->record.cause, "last"));
    CHECK(count_files("run/*", NULL) <= HWS_FAILURE_LOGS);
}

TEST(a_failure_is_never_written_through_a_link_or_over_something_else)
{
    HwsFailureLog later = { .header = { HWS_FAILURES_MAGIC, HWS_RECORD_VERSION + 1 } };
    struct stat info;

    close(plant("victim", "", 0));
    OK(symlink("../victim", log_path(0)));
    OK(symlink("../new", log_path(1)));
    OK(link("victim", log_path(2)));
    OK(mkfifo(log_path(3), 0666));
    OK(mkdir(log_path(4), 0777));
    plant(log_path(5), "", 0); /* locked, as by a stopped job */
    close(plant(log_path(6), &later, sizeof(later)));
    note(HWS_FAILURE_REFUSED, "cause");
    look();
    CHECK(seen.failures[HWS_FAILURE_REFUSED] == 1 && seen.skipped == 1);
    CHECK(stat("victim", &info) == 0 && info.st_size == 0 && stat("new", &info) < 0);
    CHECK(stat(log_path(5), &info) == 0 && info.st_size == 0);
}

TEST(odd_files_are_passed_over)
{
    HwsStatus *status = start("real");
    HwsJobRecord record = { .name = "false" };
    struct flock shared = { .l_type = F_RDLCK };

    hws_record_seal(&record, sizeof(record), HWS_JOB_MAGIC);
    plant("elsewhere", &record, sizeof(record));
    OK(symlink("../elsewhere", "run/status-job-link"));
    OK(mkfifo("run/status-job-fifo", 0666));
    OK(mkdir("run/status-job-folder", 0777));
    plant("run/status-job-short", &record, 100);
    /* Anyone can take a read lock, so one must not bring a dead job back. */
    OK(fcntl(plant("run/status-job-dead", &record, sizeof(record)), F_OFD_SETLK, &shared));
    CHECK(look() == 1 && !seen.skipped);

    OK(ftruncate(plant("run/status-job-huge", &record, sizeof(record)), 64 * HWS_GIB));
    record.current++;
    plant("run/status-job-damaged", &record, sizeof(record));
    CHECK(look() == 1 && seen.skipped == 2 && !strcmp(seen.jobs->summary.name, "real"));
    hws_status_close(&status);
}

TEST(absurd_figures_become_unknown)
{
    for (int byte = 0x7f; byte <= 0x81; byte++) {
        const HwsSummary *out;
        HwsJobRecord record;
        HwsFailureLog log;
        int files[2];

        hws_record_seal(memset(&record, byte, sizeof(record)), sizeof(record), HWS_JOB_MAGIC);
        hws_record_seal(memset(&log, byte, sizeof(log)), sizeof(log), HWS_FAILURES_MAGIC);
        files[0] = plant("run/status-job-1", &record, sizeof(record));
        files[1] = plant("run/status-failures-1-0", &log, sizeof(log));
        CHECK(look() == 1 && !seen.skipped && !seen.cause_count && !seen.failures[0]);
        out = &seen.jobs->summary;
        CHECK(out->usage.current == HWS_UNKNOWN && out->usage.kinds[3].peak == HWS_UNKNOWN);
        CHECK(out->saved == HWS_UNKNOWN && out->started == HWS_UNKNOWN && !out->usage.limit);
        CHECK(seen.jobs->pid == HWS_UNKNOWN && !out->sessions && !*out->gpu_uuid);
        CHECK(memchr(out->name, 0, sizeof(out->name)));
        close(files[0]);
        close(files[1]);
    }
}

TEST(printable_text_keeps_letters_and_loses_controls)
{
    static const char *const cases[][2] = {
        { "Tür 前門 🐈 \"\\", "Tür 前門 🐈 \"\\" },
        { "\033[2J\r\n\t\177", "?[2J????" },
        { "\302\233m\302\240", "?m\302\240" },  /* C1's CSI, and the character after C1 */
        { "\342\200\256a\342\200\254", "?a?" }, /* right-to-left override */
        { "\342\201\247a\342\201\251\342\200\250", "?a??" },
        { "\233a\300\233\355\240\200\342\200", "?a???????" }, /* not UTF-8 */
    };

    for (int i = 0; i < HWS_COUNT(cases); i++) {
        char text[64];

        snprintf(text, sizeof(text), "%s", cases[i][0]);
        CHECK(!strcmp(hws_text_make_printable(text), cases[i][1]));
    }
}
