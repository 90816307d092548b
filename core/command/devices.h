/* The part of hws_command_read() that is about GPUs and contexts. */
#ifndef CORE_COMMAND_DEVICES_H
#define CORE_COMMAND_DEVICES_H

#include "core/command/command.h"

/* Set gpus_named and own_context, in a command whose inputs have been read. */
void hws_command_read_devices(HwsCommand *command);

#endif
