/* decode_threads: adding -threads to the CUDA inputs of an ffmpeg command. */
#ifndef CORE_COMMAND_THREADS_H
#define CORE_COMMAND_THREADS_H

#include "core/command/command.h"
#include "core/command/spares.h"

typedef struct HwsThreading {
    int64_t option; /* decode_threads: a count, HWS_AUTO or HWS_KEEP */
    bool on_server; /* the job is expected to run there */
} HwsThreading;

/**
 * Copy a command's arguments, with decode_threads applied.
 *
 * @param[out] argv   NULL on failure. One free() releases it; the original words are borrowed.
 * @param[out] spares what the plugin has to know about the result
 * @return 0, or having logged the cause, -ENOMEM or -EINVAL for a count that cannot be applied
 */
int hws_command_add_threads(const HwsCommand *command, HwsThreading threading, char ***argv,
                            HwsSpares *spares, const HwsLog *log);

#endif
