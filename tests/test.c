#include "tests/test.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_SKIP 77

static struct {
    const char *name;
    void (*function)(void);
} tests[128];
static int test_count;

static pthread_mutex_t messages_lock = PTHREAD_MUTEX_INITIALIZER;
static char messages[65536];

void test_register(const char *name, void (*function)(void))
{
    tests[test_count].name = name;
    tests[test_count++].function = function;
}

void test_fail(const char *file, int line, const char *format, ...)
{
    va_list args;

    fprintf(stderr, "%s%s:%d: failed: ", messages, file, line);
    va_start(args, format);
    vfprintf(stderr, format, args);
    va_end(args);
    fputc('\n', stderr);
    _exit(EXIT_FAILURE);
}

void test_skip(const char *reason)
{
    fprintf(stderr, "%s\n", reason);
    _exit(EXIT_SKIP);
}

void test_equal(const char *file, int line, const char *text, int64_t value, int64_t expected)
{
    if (value != expected)
        test_fail(file, line, "%s is %lld, not %lld", text, (long long)value, (long long)expected);
}

static void collect(void *opaque, HwsLevel level, const char *line)
{
    size_t length;

    pthread_mutex_lock(&messages_lock);
    if ((length = strlen(messages)) > sizeof(messages) / 2)
        length = 0;
    snprintf(messages + length, sizeof(messages) - length, "%s\n", line);
    pthread_mutex_unlock(&messages_lock);
}

const HwsLog test_log = { collect, NULL };

bool test_said(const char *text)
{
    if (!strstr(messages, text))
        return false;
    *messages = '\0';
    return true;
}

uint32_t test_random(uint32_t *state)
{
    *state = *state * 1664525 + 1013904223;
    return *state >> 8;
}

bool on_simulator(void)
{
    return getenv("HWSIM_LOG");
}

void need_simulator(void)
{
    if (!on_simulator())
        test_skip("needs the simulated driver");
}

void *test_driver_function(const char *name)
{
    void *library = dlopen("libcuda.so.1", RTLD_LAZY),
         *function = library ? dlsym(library, name) : NULL;

    CHECK(function);
    return function;
}

int64_t sim_count(const char *what)
{
    return ((int64_t(*)(const char *))test_driver_function("hwsim_count"))(what);
}

void sim_fail(const char *what)
{
    ((void (*)(const char *))test_driver_function("hwsim_fail"))(what);
}

enum { NOTICED = 10, TOLERATED, NOT_REACHED };

#define FAILURE_LOG "failure.log"

static bool was_logged(const char *text)
{
    FILE *file = fopen(FAILURE_LOG, "r");
    bool found = false;
    char line[256];

    CHECK(file);
    while (!found && fgets(line, sizeof(line), file))
        found = hws_starts_with(line, text);
    fclose(file);
    return found;
}

static int fail_one_call(int (*scenario)(void), int number)
{
    CUcontext current = NULL;
    char failure[32];
    int ret;

    /* FFmpeg itself misuses the driver as it cleans up after some failures. */
    remove(FAILURE_LOG);
    setenv("HWSIM_LOG", FAILURE_LOG, 1);
    snprintf(failure, sizeof(failure), "*:%d", number);
    sim_fail(failure);
    ret = scenario();
    if (sim_count("calls") < number) {
        OK(ret);
        return NOT_REACHED;
    }
    sim_fail(NULL);
    EQUAL(sim_count("objects"), 0);
    EQUAL(sim_count("bytes"), 0);
    OK(hws_driver_init(NULL));
    OK(hws_driver.cuCtxGetCurrent(&current));
    CHECK(!current);
    /* libavcodec's NVENC stops closing if a push or pop fails, so get past LeakSanitizer. */
    if (was_logged("encoder") &&
        (was_logged("injected: cuCtxPush") || was_logged("injected: cuCtxPop")))
        _exit(ret < 0 ? NOTICED : TOLERATED);
    return ret < 0 ? NOTICED : TOLERATED;
}

void fail_each_call(int (*scenario)(void))
{
    int number = 0, noticed = 0, status;

    need_simulator();
    do {
        pid_t child = fork();

        number++;
        if (!child)
            exit(fail_one_call(scenario, number));
        CHECK(child > 0 && waitpid(child, &status, 0) == child);
        if (!WIFEXITED(status) || WEXITSTATUS(status) < NOTICED ||
            WEXITSTATUS(status) > NOT_REACHED)
            test_fail(__FILE__, __LINE__, "status %#x with call %d failing", status, number);
        noticed += WEXITSTATUS(status) == NOTICED;
    } while (WEXITSTATUS(status) != NOT_REACHED);
    /* The rest are queries with a default, and calls that give things back. */
    CHECK(noticed > number / 3);
}

int main(int argc, char **argv)
{
    bool list = argc == 2 && !strcmp(argv[1], "--list");

    for (int i = 0; i < test_count && argc == 2; i++) {
        if (list) {
            puts(tests[i].name);
        } else if (!strcmp(argv[1], tests[i].name)) {
            tests[i].function();
            return EXIT_SUCCESS;
        }
    }
    if (!list)
        fprintf(stderr, "usage: %s --list | TEST\n", argv[0]);
    return !list;
}
