/* Which jobs can use the server. */
#ifndef SERVER_POLICY_H
#define SERVER_POLICY_H

#include "core/command/command.h"

/*
 * Why a job with server=auto or server=1 cannot use the server, as a static clause such as "it uses
 * a libnpp filter"; or NULL. command is NULL outside an ffmpeg command.
 */
const char *hws_server_obstacle(const HwsOptions *options, const HwsCommand *command);

/*
 * Whether an ffmpeg command will run on the server, as far as can be told before it starts. Under
 * server=auto, one that may use NVENC does not count: that depends on what has been verified.
 */
bool hws_server_is_expected(const HwsOptions *options, const HwsCommand *command);

/* Refuse a job that has server=1 and an obstacle. Returns 0, or -EINVAL having logged the cause. */
int hws_server_check_command(const HwsOptions *options, const HwsCommand *command,
                             const HwsLog *log);

/* Log why a job with server=1 cannot use the server, and return -EINVAL. */
int hws_server_refuse(const char *obstacle, const HwsLog *log);

#endif
