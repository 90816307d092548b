/* The parts of the hwslim command. Each *_main() gets the arguments from its own name on. */
#ifndef TOOLS_LAUNCHER_LAUNCHER_H
#define TOOLS_LAUNCHER_LAUNCHER_H

#include "core/options/options.h"
#include "tools/program.h"

/* Refuse options that are well formed but can do nothing for a program. Returns 0 or -errno. */
int check_effect(const HwsOptions *options, bool is_ffmpeg);

/* Become the program in argv, with the plugin loaded. Returns only an exit status. */
int launch(char **argv, HwsOptions *options);

int doctor_main(int argc, char **argv, const HwsOptions *options);
int mps_main(int argc, char **argv, const HwsOptions *options);
int wrap_main(int argc, char **argv, const HwsOptions *options);

#endif
