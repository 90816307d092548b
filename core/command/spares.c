#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/command/spares.h"

/* "COUNT" or "COUNT,idle" */
#define ENV_SPARES "HWSLIM_SPARES"

#define MAX_DECODE_SURFACES 32

int hws_spares_to_environment(const HwsSpares *spares)
{
    char text[32];

    snprintf(text, sizeof(text), "%d%s", spares->count, spares->idle ? ",idle" : "");
    return (spares->added ? setenv(ENV_SPARES, text, 1) : unsetenv(ENV_SPARES)) < 0 ? -ENOMEM : 0;
}

HwsSpares hws_spares_from_environment(void)
{
    const char *text = getenv(ENV_SPARES);
    char *rest;
    long count = text ? strtol(text, &rest, 10) : -1;

    if (count < 0 || count > MAX_DECODE_SURFACES)
        return (HwsSpares){ 0 };
    return (HwsSpares){ true, (int)count, !strcmp(rest, ",idle") };
}

void hws_spares_fit(const HwsSpares *spares, CUVIDDECODECREATEINFO *info, bool grows)
{
    unsigned long asked = info->ulNumDecodeSurfaces, count = asked;
    /* FFmpeg 9.0 stops at the limit by itself, which may have cut off the spares already. */
    bool has_all = asked != MAX_DECODE_SURFACES && asked > (unsigned long)spares->count;

    if (!spares->added)
        return;
    if (!grows && has_all && spares->idle)
        count -= spares->count;
    info->ulNumDecodeSurfaces = HWS_MIN(count, MAX_DECODE_SURFACES);
    if (info->ulNumOutputSurfaces == asked)
        info->ulNumOutputSurfaces = info->ulNumDecodeSurfaces;
}
