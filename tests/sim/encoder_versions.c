/* libnvidia-encode: checking a structure against its API version. */
#include <sys/mman.h>
#include <unistd.h>

#include "tests/sim/encoder.h"

/* All structures end in at least this many reserved bytes, the reconfiguration's flags apart. */
#define RESERVED_TAIL 248

const SimApi *sim_api(uint32_t version)
{
    int number = (int)(version & 0xff) * 10 + (int)(version >> 24 & 15);

    for (int i = 0; i < SIM_API_COUNT; i++)
        if (sim_apis[i].number == number && number <= sim_setting("HWSIM_NVENC_API", 130))
            return &sim_apis[i];
    return NULL;
}

bool sim_readable(const void *data, size_t size)
{
    size_t before = (uintptr_t)data % (size_t)sysconf(_SC_PAGESIZE);

    return data && !msync((char *)data - before, before + size, MS_ASYNC);
}

bool sim_struct_is(const SimApi *api, SimStruct type, const void *params)
{
    static const uint8_t zeros[RESERVED_TAIL];
    size_t size = api->sizes[type];

    return sim_readable(params, size) && *(const uint32_t *)params == api->words[type] &&
           (type == SIM_RECONFIGURE_PARAMS ||
            !memcmp((const uint8_t *)params + size - sizeof(zeros), zeros, sizeof(zeros)));
}
