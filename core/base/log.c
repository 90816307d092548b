#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/base/log.h"
#include "core/base/text.h"

bool hws_verbose(void)
{
    const char *value = getenv(HWS_ENV_VERBOSE);
    return value && *value && strcmp(value, "0") != 0;
}

static void write_stderr(void *opaque, HwsLevel level, const char *line)
{
    if (level != HWS_VERBOSE || hws_verbose())
        fprintf(stderr, "hwslim: %s\n", line);
}

const HwsLog hws_stderr = { write_stderr, NULL };

void hws_log(const HwsLog *log, HwsLevel level, const char *format, ...)
{
    int saved_errno = errno;
    char line[1024];
    va_list args;

    if (!log)
        return;
    va_start(args, format);
    vsnprintf(line, sizeof(line), format, args);
    va_end(args);

    /* Messages quote what users typed, which must not forge a line or drive a terminal. */
    hws_text_make_printable(line);
    log->write(log->opaque, level, line);
    errno = saved_errno;
}
