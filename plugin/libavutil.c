/*
 * Two functions of a shared libavutil, interposed: one to see a device's options, one to add the
 * name cuda_slim. The declarations here are the same in every release, so no header is needed.
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "plugin/cuda.h"
#include "plugin/owner.h"

#define EXPORT __attribute__((visibility("default")))

enum { TYPE_NONE = 0, TYPE_CUDA = 2, DICT_IGNORE_SUFFIX = 2, USE_CURRENT_CONTEXT = 2 };

typedef struct Entry {
    char *key, *value;
} Entry;

EXPORT int av_hwdevice_find_type_by_name(const char *name);
EXPORT int av_hwdevice_ctx_create(void **device, int type, const char *name, void *options,
                                  int flags);

/* The definition that caller would have been bound to without us. */
static void *find_real(const char *name, const void *caller)
{
    void *next = dlsym(RTLD_NEXT, name), *own = NULL, *handle;
    Dl_info object, self;

    /* Another preload wants it too. */
    if (next && dladdr(next, &object) &&
        !hws_starts_with(hws_basename(object.dli_fname), "libavutil"))
        return next;
    /* A module that was loaded privately, as Python's are, brings a libavutil of its own. */
    if (dladdr(caller, &object) && (handle = dlopen(object.dli_fname, RTLD_LAZY | RTLD_NOLOAD))) {
        own = dlsym(handle, name);
        dlclose(handle);
    }
    dlerror();
    if (own && dladdr(own, &object) && dladdr((void *)find_real, &self) &&
        object.dli_fbase != self.dli_fbase)
        return own;
    return next;
}

int av_hwdevice_find_type_by_name(const char *name)
{
    int (*real)(const char *) = find_real(__func__, __builtin_return_address(0));

    if (!real)
        return TYPE_NONE;
    return real(name && !strcmp(name, "cuda_slim") ? "cuda" : name);
}

typedef struct Libavutil {
    int (*create)(void **, int, const char *, void *, int);
    const Entry *(*dict_get)(const void *, const char *, const Entry *, int);
    int (*dict_set)(void **, const char *, const char *, int);
    void (*dict_free)(void **);
    void (*buffer_unref)(void **);
} Libavutil;

static int read_device(HwsDeviceString *device, const Libavutil *av, const char *name,
                       const void *options)
{
    const Entry *entry = NULL;
    int ret;

    hws_device_string_init(device, HWS_IN_DEVICE);
    ret = hws_device_string_parse(device, name ? name : "", &hws_stderr);
    while (ret >= 0 && (entry = av->dict_get(options, "", entry, DICT_IGNORE_SUFFIX)))
        ret = hws_device_string_set(device, entry->key, entry->value, &hws_stderr);
    if (ret >= 0 && device->odd_name)
        hws_log(&hws_stderr, HWS_WARNING, "'%s' names no GPU or device; FFmpeg will use GPU %ld",
                device->name, strtol(device->name, NULL, 0));
    return ret;
}

static int create_cuda(void **device, const Libavutil *av, const char *name, const void *options,
                       int flags)
{
    HwsOpening opening = { 0 };
    const HwsDeviceString *given = &opening.device;
    void *own_options = NULL;
    int ret = read_device(&opening.device, av, name, options);

    /* libavutil gets its own options alone, in the spelling that it understands. */
    if (ret >= 0 && given->primary_ctx >= 0)
        ret = av->dict_set(&own_options, "primary_ctx", given->primary_ctx ? "1" : "0", 0);
    if (ret >= 0 && given->current_ctx >= 0)
        ret = av->dict_set(&own_options, "current_ctx", given->current_ctx ? "1" : "0", 0);
    if (flags & USE_CURRENT_CONTEXT && given->current_ctx < 0)
        opening.device.current_ctx = 1;
    if (ret >= 0) {
        hws_cuda_set_opening(&opening);
        ret = av->create(device, TYPE_CUDA, *given->name ? given->name : NULL, own_options, flags);
        if (ret >= 0 && !opening.has_context && (ret = hws_cuda_limit_current()) < 0)
            av->buffer_unref(device);
        hws_cuda_set_opening(NULL);
    }
    av->dict_free(&own_options);
    return ret;
}

int av_hwdevice_ctx_create(void **device, int type, const char *name, void *options, int flags)
{
    const void *caller = __builtin_return_address(0);
    Libavutil av = { .create = find_real(__func__, caller) };

    *device = NULL;
    if (!av.create)
        return hws_fail(&hws_stderr, -ENOSYS, "cannot find this program's libavutil");
    /* libhwslim has read its own options, and only wants its context wrapped. */
    if (type == TYPE_CUDA && !hws_owner_binding()) {
        av.dict_get = find_real("av_dict_get", caller);
        av.dict_set = find_real("av_dict_set", caller);
        av.dict_free = find_real("av_dict_free", caller);
        av.buffer_unref = find_real("av_buffer_unref", caller);
    }
    if (!av.dict_get || !av.dict_set || !av.dict_free || !av.buffer_unref)
        return av.create(device, type, name, options, flags);
    return create_cuda(device, &av, name, options, flags);
}
