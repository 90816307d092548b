/* Somebody else's preload: it hooks dlsym() too, and wraps a function with RTLD_NEXT. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPORT __attribute__((visibility("default")))

static int (*real_init)(unsigned);

static int wrap_init(unsigned flags)
{
    fputs("other preload: cuInit\n", stderr);
    return real_init(flags);
}

EXPORT void *dlsym(void *handle, const char *name)
{
    void *(*real)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    void *found = real(handle, name);

    if (!found || strcmp(name, "cuInit") != 0)
        return found;
    real_init = found;
    return wrap_init;
}
