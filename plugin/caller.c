/* Telling FFmpeg's code from everyone else's, in stripped and statically linked builds too. */
#include <link.h>

#include "core/base/util.h"
#include "plugin/hook.h"

/* A message of libavutil's CUDA code in every release, lying among the names that it looks up. */
static const char marker[] = "Could not dynamically load CUDA";

/* Larger read-only segments belong to libraries of GPU kernels, and would be slow to page in. */
#define MAX_SEGMENT (256 * HWS_MIB)

typedef struct Search {
    uintptr_t caller;
    const char *name;
    HwsCaller result;
} Search;

static const ElfW(Phdr) * segment_of(const struct dl_phdr_info *object, uintptr_t address)
{
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD &&
            address - (object->dlpi_addr + segment->p_vaddr) < segment->p_memsz)
            return segment;
    }
    return NULL;
}

static bool holds_marker(const struct dl_phdr_info *object, const char *name)
{
    /* The loader's lock guards these. They are good for as long as nothing has been unloaded. */
    static const char *last_start;
    static unsigned long long last_unloads;
    static bool last_result;
    const ElfW(Phdr) *segment = segment_of(object, (uintptr_t)name);
    const char *start;

    if (!segment || segment->p_flags & PF_W || segment->p_filesz > MAX_SEGMENT)
        return false;
    start = name - ((uintptr_t)name - (object->dlpi_addr + segment->p_vaddr));
    if (start && (start != last_start || object->dlpi_subs != last_unloads)) {
        last_result = memmem(start, segment->p_filesz, marker, sizeof(marker) - 1);
        last_start = start;
        last_unloads = object->dlpi_subs;
    }
    return last_result;
}

static int visit(struct dl_phdr_info *object, size_t size, void *opaque)
{
    const char *file = hws_basename(object->dlpi_name);
    Search *search = opaque;

    if (!segment_of(object, search->caller))
        return 0;
    /* By prefix, since Python wheels rename their copies: libavutil-1a2b3c4d.so.59. */
    if (hws_starts_with(file, "libavutil") || hws_starts_with(file, "libavcodec"))
        search->result = HWS_CALLER_LIBAV;
    else if (!segment_of(object, (uintptr_t)marker) && holds_marker(object, search->name))
        search->result = HWS_CALLER_CONTAINS_LIBAV;
    return 1;
}

HwsCaller hws_caller_identify(const void *caller, const char *name)
{
    Search search = { (uintptr_t)caller, name, HWS_CALLER_OTHER };

    dl_iterate_phdr(visit, &search);
    return search.result;
}
