/* The table through which every driver call goes, and the back end that fills it. */
#ifndef CORE_DRIVER_DRIVER_H
#define CORE_DRIVER_DRIVER_H

#include <errno.h>
#include <stddef.h>

#include "core/base/log.h"
#include "core/driver/calls.h"

/* A driver library is missing, or does not work. */
#define HWS_ERROR_NO_DRIVER (-ELIBACC)

/* Values from the CUDA driver API that nv-codec-headers leaves out. */
enum {
    HWS_CUDA_INVALID_VALUE = 1,
    HWS_CUDA_OUT_OF_MEMORY = 2,
    HWS_CUDA_NO_DEVICE = 100,
    HWS_CUDA_INVALID_DEVICE = 101,
    HWS_CUDA_NOT_SUPPORTED = 801,
    HWS_CUDA_MPS_FIRST_ERROR = 805,
    HWS_CUDA_MPS_LAST_ERROR = 810,
    HWS_ATTRIBUTE_THREADS_PER_MULTIPROCESSOR = 39,
};

/* The most decode surfaces that NVDEC allows. */
#define HWS_MAX_SURFACES 32

/* Why a program's own pool of frames does not bound a decoder, and what does. */
#define HWS_NO_POOL_FOR_NVDEC                                                                      \
    "NVDEC decodes into surfaces of its own and takes no pool of frames, so leave the decoder's "  \
    "hw_frames_ctx unset, and bound it with the device's max_memory"

/* The driver rounds a large allocation up to a multiple of this. */
#define HWS_GRANULE (2 * HWS_MIB)

typedef enum HwsLibrary { HWS_CUDA, HWS_NVDEC, HWS_NVENC, HWS_LIBRARY_COUNT } HwsLibrary;

/* An entry of calls.h, as data. */
typedef struct HwsCall {
    const char *symbol;
    HwsLibrary library;
    bool required;
    size_t offset; /* in HwsDriver */
} HwsCall;

#define HWS_CALL_COUNT ((int)(sizeof(HwsDriver) / sizeof(void *)))
extern const HwsCall hws_calls[HWS_CALL_COUNT];

/* The call that the driver exports under this name, or NULL. */
const HwsCall *hws_call_find(const char *symbol);

/* A table's function for a call; NULL if it has none. */
void *hws_call_get(const HwsDriver *table, const HwsCall *call);
void hws_call_set(HwsDriver *table, const HwsCall *call, void *function);

struct HwsOptions;

/* What stands under the table: NVIDIA's libraries, or something in their place. */
typedef struct HwsBackEnd {
    /* Set table's entries for one library. Returns NULL, or why it cannot. Called once for each. */
    const char *(*load)(HwsDriver *table, HwsLibrary library);

    /*
     * Set only if contexts live in another process, which then takes the turn, sets the limits and
     * owns the context's memory. It replaces cuCtxCreate(), and also leaves the context current.
     * limits are indexed by CUlimit; a negative one stays as the driver has it.
     * Returns 0, or -errno having logged the cause.
     */
    int (*join_context)(CUcontext *handle, CUdevice device, const int64_t *limits,
                        const struct HwsOptions *options, const HwsLog *log);
} HwsBackEnd;

extern const HwsBackEnd hws_native_back_end;

/* The back end in use: the native one, unless another was chosen. */
const HwsBackEnd *hws_back_end(void);

/* Choose another. Call it before any library is loaded; it is not thread-safe. */
void hws_back_end_use(const HwsBackEnd *back_end);

/* The back end's functions. A library's entries are usable once it has been loaded. */
extern HwsDriver hws_driver;

/* Load one library without starting it. Thread-safe. Returns 0 or HWS_ERROR_NO_DRIVER. */
int hws_driver_load(HwsLibrary library, const HwsLog *log);

/* The same, but it returns NULL, or the bare cause of the failure. */
const char *hws_driver_error(HwsLibrary library);

/* The file that the native back end loaded a library from, with links resolved; or "". */
const char *hws_native_path(HwsLibrary library);

/* Load libcuda and start it. Returns 0, HWS_ERROR_NO_DRIVER, or -ENODEV if it sees no GPU. */
int hws_driver_init(const HwsLog *log);

/* Log what a result of cuInit() means, and return it as hws_driver_init() does. */
int hws_driver_explain_start(int result, const HwsLog *log);

const char *hws_cuda_error_name(int result);

/* Turn a CUresult into 0, -ENOMEM or -EIO, and log a failure. */
int hws_cuda_check(const HwsLog *log, int result, const char *call);

#define HWS_CU(log, function, ...) hws_cuda_check(log, hws_driver.function(__VA_ARGS__), #function)

static inline int hws_cuda_enter(CUcontext context, const HwsLog *log)
{
    return HWS_CU(log, cuCtxPushCurrent, context);
}

/* Undo hws_cuda_enter(). Returns ret if that is an error, so that the first error wins. */
static inline int hws_cuda_leave(int ret, const HwsLog *log)
{
    CUcontext popped;
    int err = HWS_CU(log, cuCtxPopCurrent, &popped);
    return ret < 0 || err >= 0 ? ret : err;
}

#endif
