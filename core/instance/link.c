#include <dlfcn.h>

#include "core/instance/link.h"

static const HwsLink *plugin;

static void find(void)
{
    const HwsLink *link = dlsym(RTLD_DEFAULT, HWS_LINK_SYMBOL);

    if (!link) {
        dlerror();
    } else if (!strcmp(link->release, HWSLIM_VERSION) &&
               link->instance_size == sizeof(HwsInstance)) {
        hws_back_end_use(link->back_end());
        plugin = link;
    }
}

const HwsLink *hws_link_find(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, find);
    return plugin;
}
