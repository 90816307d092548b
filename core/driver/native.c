/* The back end that calls NVIDIA's libraries. They are loaded at run time and never unloaded. */
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>

#include "core/driver/driver.h"

static char paths[HWS_LIBRARY_COUNT][PATH_MAX];

static const char *load(HwsDriver *table, HwsLibrary library)
{
    static const char *const names[HWS_LIBRARY_COUNT] = { "libcuda.so.1", "libnvcuvid.so.1",
                                                          "libnvidia-encode.so.1" };
    void *handle = dlopen(names[library], RTLD_LAZY);
    struct link_map *object;

    if (!handle)
        return dlerror();
    for (const HwsCall *call = hws_calls; call < hws_calls + HWS_CALL_COUNT; call++)
        if (call->library == library)
            hws_call_set(table, call, dlsym(handle, call->symbol));
    if (dlinfo(handle, RTLD_DI_LINKMAP, &object) < 0 || !realpath(object->l_name, paths[library]))
        *paths[library] = '\0';
    /* A missing optional symbol must not show up in the program's next dlerror(). */
    dlerror();
    return NULL;
}

const char *hws_native_path(HwsLibrary library)
{
    return paths[library];
}

const HwsBackEnd hws_native_back_end = { .load = load };
