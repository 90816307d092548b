#include "core/options/options.h"

/* clang-format off */
const HwsOption hws_option_table[HWS_OPTION_COUNT] = {
    [HWS_OPT_STACK_SIZE] = {
        "stack_size", "bytes of stack per GPU thread",
        .unit = HWS_UNIT_BYTES, .scope = HWS_IN_ANY, .initial = HWS_AUTO, .max = 512 * HWS_KIB,
        .names = { { "auto", HWS_AUTO }, { "driver", HWS_KEEP } },
    },
    [HWS_OPT_PRINTF_FIFO_SIZE] = {
        "printf_fifo_size", "size of the buffer behind printf() in kernels",
        .unit = HWS_UNIT_BYTES, .scope = HWS_IN_ANY, .initial = HWS_KEEP, .max = 4 * HWS_GIB,
        .names = { { "driver", HWS_KEEP } },
    },
    [HWS_OPT_MALLOC_HEAP_SIZE] = {
        "malloc_heap_size", "size of the heap behind malloc() in kernels",
        .unit = HWS_UNIT_BYTES, .scope = HWS_IN_ANY, .initial = HWS_KEEP, .max = 1024 * HWS_GIB,
        .names = { { "driver", HWS_KEEP } },
    },
    [HWS_OPT_SHARE] = {
        "share", "one context for all requests with the same GPU and limits",
        .unit = HWS_UNIT_BOOL, .scope = HWS_IN_ANY, .initial = 1, .max = 1,
    },
    [HWS_OPT_CONTEXT] = {
        "context", "make a context, or borrow one (library only)",
        .type = HWS_TYPE_CHOICE, .scope = HWS_IN_LIBRARY, .initial = HWS_CONTEXT_OWN,
        .max = HWS_CONTEXT_CURRENT,
        .names = { { "own", HWS_CONTEXT_OWN }, { "primary", HWS_CONTEXT_PRIMARY },
                   { "current", HWS_CONTEXT_CURRENT } },
    },
    [HWS_OPT_CONNECTIONS] = {
        "connections", "CUDA_DEVICE_MAX_CONNECTIONS, unless that is already set",
        .scope = HWS_IN_COMMAND, .initial = 1, .min = 1, .max = 32,
        .names = { { "driver", HWS_KEEP } },
    },
    [HWS_OPT_DECODE_THREADS] = {
        "decode_threads", "threads of a CUDA decoder that was given no count",
        .scope = HWS_IN_COMMAND | HWS_IN_LIBRARY, .initial = HWS_AUTO, .min = 1,
        .max = HWS_MAX_DECODE_THREADS,
        .names = { { "auto", HWS_AUTO }, { "keep", HWS_KEEP } },
    },
    [HWS_OPT_DECODE_SURFACES] = {
        "decode_surfaces", "allocate decode surfaces on demand, or all at once",
        .type = HWS_TYPE_CHOICE, .scope = HWS_IN_COMMAND, .initial = HWS_SURFACES_GROW,
        .max = HWS_SURFACES_GROW,
        .names = { { "grow", HWS_SURFACES_GROW }, { "fixed", HWS_SURFACES_FIXED } },
    },
    [HWS_OPT_DEVICE] = {
        "device", "the GPU to use, in place of the one FFmpeg asks for",
        .type = HWS_TYPE_GPU, .scope = HWS_IN_ANY,
    },
    [HWS_OPT_MIN_FREE] = {
        "min_free", "start only when this much GPU memory is free",
        .unit = HWS_UNIT_BYTES, .scope = HWS_IN_ANY, .max = 1000 * HWS_GIB,
    },
    [HWS_OPT_WAIT] = {
        "wait", "how long to wait for memory, or for a turn to start",
        .unit = HWS_UNIT_TIME, .scope = HWS_IN_ANY, .initial = 10 * HWS_SECOND,
        .max = 86400 * HWS_SECOND,
    },
    [HWS_OPT_MPS] = {
        "mps", "join the daemon of 'hwslim mps'",
        .unit = HWS_UNIT_BOOL, .scope = HWS_IN_COMMAND, .max = 1,
    },
    [HWS_OPT_SM_SHARE] = {
        "sm_share", "percentage of the GPU's multiprocessors under MPS",
        .unit = HWS_UNIT_PERCENT, .scope = HWS_IN_COMMAND, .initial = 5, .min = 1, .max = 100,
    },
    [HWS_OPT_REPORT] = {
        "report", "file that gets a JSON report at exit; %p is the process id",
        .type = HWS_TYPE_PATH, .scope = HWS_IN_COMMAND,
    },
    [HWS_OPT_MAX_MEMORY] = {
        "max_memory", "the most GPU memory that this job or library device may hold",
        .unit = HWS_UNIT_BYTES, .scope = HWS_IN_ANY, .max = 1000 * HWS_GIB,
        .names = { { "none", 0 } },
    },
    [HWS_OPT_NAME] = {
        "name", "its label in 'hwslim status', metrics and reports",
        .type = HWS_TYPE_LABEL, .scope = HWS_IN_ANY,
    },
    [HWS_OPT_SERVER] = {
        "server", "share the context of this user's server; auto: where the command allows it",
        .unit = HWS_UNIT_BOOL, .scope = HWS_IN_COMMAND, .max = 1,
        .names = { { "auto", HWS_AUTO } },
    },
};
/* clang-format on */
