/*
 * Spare surfaces: those that the launcher adds to a decoder's pool in place of the threads that it
 * takes away. The launcher cannot see the stream, so the plugin fits the request to NVDEC.
 */
#ifndef CORE_COMMAND_SPARES_H
#define CORE_COMMAND_SPARES_H

#include "core/driver/driver.h"

/* Zeroed if the launcher added none. */
typedef struct HwsSpares {
    bool added; /* to some decoder, and none in the command can fall back to software */
    int count;  /* that every hwaccel decoder in the command got */
    bool idle;  /* no filter or encoder can hold enough frames to use them */
} HwsSpares;

/* Hand them to the plugin of the next program that is executed. Returns 0 or -ENOMEM. */
int hws_spares_to_environment(const HwsSpares *spares);

HwsSpares hws_spares_from_environment(void);

/*
 * Lower a request to what NVDEC allows. Unless the decoder will grow, every surface costs memory,
 * so also take back the spares if they are idle. Any others must stay, since FFmpeg counts on them.
 */
void hws_spares_fit(const HwsSpares *spares, CUVIDDECODECREATEINFO *info, bool grows);

#endif
