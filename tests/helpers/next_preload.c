/* The common kind of preload, which finds the function that it wraps with RTLD_NEXT. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

__attribute__((visibility("default"))) int puts(const char *text)
{
    int (*next)(const char *) = dlsym(RTLD_NEXT, "puts");
    Dl_info object, self;

    if (!dladdr(next, &object) || !dladdr("", &self) || object.dli_fbase == self.dli_fbase)
        abort();
    fputs("wrapped ", stdout);
    return next(text);
}
