/*
 * How the libraries reach their instances.
 *
 * The plugin and each library hold a copy of core/. If the plugin is in the process, the libraries
 * use its copy through this table, so that there is one pool of contexts, one report and one back
 * end.
 */
#ifndef CORE_INSTANCE_LINK_H
#define CORE_INSTANCE_LINK_H

#include "core/instance/instance.h"

/* The table is no public interface: a library uses only that of a plugin of its own release. */
#define HWS_LINK_SYMBOL "hwslim_plugin_link"

typedef struct HwsLink {
    /* These two never move. */
    const char *release;
    size_t instance_size;

    const HwsBackEnd *(*back_end)(void);

    /* As hws_device_instance_open(), which gets the rest of its set-up from this copy. */
    int (*open)(HwsInstance **instance, HwsContext **context, const HwsOptions *options,
                HwsLog lasting_log, const HwsLog *log);
    void (*close)(HwsInstance **instance, HwsContext **context, const HwsLog *log);

    /*
     * Around the making of libavutil's device. unbind() returns whether FFmpeg's calls for it will
     * be seen; if not, the instance's figures are unknown from then on.
     */
    void (*bind)(HwsInstance *instance, CUstream stream);
    bool (*unbind)(HwsInstance *instance);

    /*
     * Make a context current on behalf of an instance, which may be NULL. They return a CUresult.
     */
    int (*push)(CUcontext context, HwsInstance *instance);
    int (*pop)(CUcontext *context);

    void (*footprint)(const HwsContext *context, HwsFootprint *footprint);
    HwsSummary (*summary)(HwsInstance *instance);
    int (*allocate)(HwsInstance *instance, CUdeviceptr *address, size_t size);
    int (*free)(HwsInstance *instance, CUdeviceptr address);
} HwsLink;

/*
 * The plugin's table, or NULL. The first call also makes the plugin's back end that of this copy of
 * core/, so it has to come before the driver is loaded. Thread-safe.
 */
const HwsLink *hws_link_find(void);

#endif
