/* Noticing SIGINT and SIGTERM while waiting, and ending an ffmpeg command. Thread-safe. */
#ifndef PLUGIN_SIGNALS_H
#define PLUGIN_SIGNALS_H

#include <stdbool.h>

/*
 * Whether the program has caught one of them since this thread began to ask. From the first call
 * until hws_signals_unwatch(), the program's handlers are called by way of ours.
 */
bool hws_signals_interrupted(void *unused);
void hws_signals_unwatch(void);

/* For ffmpeg, which ends on either signal: from now on, one counts for every later wait. */
void hws_signals_watch_always(void);

/*
 * End an ffmpeg command as an operator would, so that its files get closed and its status is not 0.
 * Call it again while ffmpeg carries on. Returns true once ffmpeg has ignored that for too long.
 */
bool hws_signals_end_ffmpeg(void);

#endif
