/* Choosing between the driver and the server for this process. */
#ifndef PLUGIN_SERVER_H
#define PLUGIN_SERVER_H

#include "core/command/command.h"

/*
 * Call it once, before any driver library is loaded. It may start a server. command is NULL outside
 * an ffmpeg command. lost is called once, on any thread, if the job later loses its server.
 *
 * Returns 1 if the forwarding back end is now in use; 0 for the native one, with the reason in note
 * under server=auto; or, under server=1, -errno having logged the cause.
 */
int hws_plugin_choose_back_end(const HwsOptions *options, const HwsCommand *command, char note[160],
                               void (*lost)(const char *cause), const HwsLog *log);

#endif
