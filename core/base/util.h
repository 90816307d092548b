/* Small definitions that every part uses. */
#ifndef CORE_BASE_UTIL_H
#define CORE_BASE_UTIL_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

#define HWS_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define HWS_MIN(a, b) ((a) < (b) ? (a) : (b))
#define HWS_MAX(a, b) ((a) > (b) ? (a) : (b))
#define HWS_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

#define HWS_KIB INT64_C(1024)
#define HWS_MIB (1024 * HWS_KIB)
#define HWS_GIB (1024 * HWS_MIB)

/* Times are in microseconds, as in libavutil. */
#define HWS_MILLISECOND INT64_C(1000)
#define HWS_SECOND (1000 * HWS_MILLISECOND)

/* A figure that could not be had. */
#define HWS_UNKNOWN INT64_MIN

/* Bytes as the nearest MiB, for "%d". */
static inline int hws_mib(int64_t bytes)
{
    return (int)((bytes + (bytes < 0 ? -HWS_MIB : HWS_MIB) / 2) / HWS_MIB);
}

static inline int64_t hws_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * HWS_SECOND + now.tv_nsec / 1000;
}

/* May return early on a signal, so callers loop on a deadline. */
static inline void hws_sleep(int64_t time)
{
    struct timespec pause = { time / HWS_SECOND, time % HWS_SECOND * 1000 };
    nanosleep(&pause, NULL);
}

static inline bool hws_starts_with(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

static inline const char *hws_basename(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Whether the first length bytes of text are one of the space-separated words in list. */
static inline bool hws_in_list(const char *list, const char *text, size_t length)
{
    while (*list) {
        size_t size = strcspn(list, " ");
        if (size == length && !strncmp(list, text, length))
            return true;
        list += size + (list[size] == ' ');
    }
    return false;
}

#endif
