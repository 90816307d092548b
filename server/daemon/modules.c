#include <stdlib.h>

#include "server/daemon/modules.h"

#define MAX_UNUSED 24

static int link_and_load(HwsModule *module)
{
    CUlinkState linker;
    size_t size;
    void *cubin;
    int result, parts = 0;

    if (!hws_driver.cuLinkCreate)
        return HWS_NOT_FORWARDED;
    if ((result = hws_driver.cuLinkCreate(0, NULL, NULL, &linker)))
        return result;
    for (char *part = module->text; part < module->text + module->size && !result; part += size) {
        size = strlen(part) + 1;
        result = ++parts > HWS_MAX_MODULE_PARTS
                     ? HWS_CUDA_INVALID_VALUE
                     : hws_driver.cuLinkAddData(linker, CU_JIT_INPUT_PTX, part, size, "ptx", 0,
                                                NULL, NULL);
    }
    if (!result && !(result = hws_driver.cuLinkComplete(linker, &cubin, &size)))
        result = hws_driver.cuModuleLoadData(&module->handle, cubin);
    HWS_CU(&hws_stderr, cuLinkDestroy, linker);
    return result;
}

static int load(HwsModule *module)
{
    if (module->linked)
        return link_and_load(module);
    /* The driver would take anything else for a binary, and trust the sizes in its header. */
    if (!*module->text || !strchr("/. \t\r\n", *module->text))
        return HWS_CUDA_INVALID_VALUE;
    /*
     * cuModuleLoadData() holds the context's lock while it compiles, which would stop every job for
     * many seconds at a filter's first use. The linker compiles without it.
     */
    if (link_and_load(module) == CUDA_SUCCESS)
        return CUDA_SUCCESS;
    return hws_driver.cuModuleLoadData(&module->handle, module->text);
}

/* The caller holds the lock. */
static HwsModule *find(const HwsModules *modules, const char *text, HwsModuleText form)
{
    HwsModule *module = modules->list;

    while (module && (module->size != form.size || module->linked != !!form.linked ||
                      memcmp(module->text, text, form.size) != 0))
        module = module->next;
    return module;
}

/*
 * Called with the lock held, and drops it while the driver compiles, which can take many seconds.
 */
static int add(HwsModules *modules, HwsModule **added, const char *text, HwsModuleText form)
{
    HwsModule *module = malloc(sizeof(*module) + form.size), **link = &modules->list;
    int result;

    if (!module)
        return HWS_CUDA_OUT_OF_MEMORY;
    *module = (HwsModule){ NULL, form.size, form.linked, true, 1, modules->list };
    memcpy(module->text, text, form.size);
    module->text[form.size - 1] = '\0';
    modules->list = module;
    pthread_mutex_unlock(&modules->lock);
    result = load(module);
    pthread_mutex_lock(&modules->lock);
    module->loading = false;
    pthread_cond_broadcast(&modules->loaded);
    if (!result) {
        *added = module;
        return CUDA_SUCCESS;
    }
    while (*link != module)
        link = &(*link)->next;
    *link = module->next;
    free(module);
    return result;
}

int hws_modules_hold(HwsModules *modules, HwsModule **module, const char *text, HwsModuleText form)
{
    int result = CUDA_SUCCESS;

    pthread_mutex_lock(&modules->lock);
    while ((*module = find(modules, text, form)) && (*module)->loading)
        pthread_cond_wait(&modules->loaded, &modules->lock);
    if (*module)
        (*module)->users++;
    else
        result = add(modules, module, text, form);
    pthread_mutex_unlock(&modules->lock);
    return result;
}

void hws_modules_release(HwsModules *modules, HwsModule *module)
{
    pthread_mutex_lock(&modules->lock);
    module->users--;
    pthread_mutex_unlock(&modules->lock);
    hws_modules_trim(modules, MAX_UNUSED);
}

static HwsModule *take_unused(HwsModules *modules, int keep)
{
    HwsModule **link = &modules->list, *module;

    pthread_mutex_lock(&modules->lock);
    while ((module = *link) && (module->users || keep-- > 0))
        link = &module->next;
    if (module)
        *link = module->next;
    pthread_mutex_unlock(&modules->lock);
    return module;
}

void hws_modules_trim(HwsModules *modules, int keep)
{
    for (HwsModule *module; (module = take_unused(modules, keep)); free(module))
        HWS_CU(&hws_stderr, cuModuleUnload, module->handle);
}
