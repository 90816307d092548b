/*
 * Function pointers that carry a little data, for handing to FFmpeg's loader. Thread-safe.
 *
 * thunks.S has a fixed number of entry points. Each jumps to the target in its own slot, with the
 * arguments as they came.
 */
#ifndef PLUGIN_THUNK_H
#define PLUGIN_THUNK_H

#define HWS_THUNK_COUNT 4096
#define HWS_THUNK_SLOT_SIZE 80

#ifdef __x86_64__
#define HWS_THUNK_CODE_SIZE 16
#else
#define HWS_THUNK_CODE_SIZE 32
#endif

#ifndef __ASSEMBLER__

typedef struct HwsThunk {
    void *_Atomic target;
    void *function; /* for hws_thunk_bind() */
    const void *key;
    void *_Atomic data;
    char name[48];
} HwsThunk;

/*
 * The thunk for a key and a name, made if need be; its target is then NULL. NULL if none is left.
 */
HwsThunk *hws_thunk_get(const void *key, const char *name);

/* The key of the thunk with this name and data, or NULL. */
const void *hws_thunk_find(const char *name, const void *data);

/* Give back the thunk for a key and a name, if there is one. Nobody may call it afterwards. */
void hws_thunk_release(const void *key, const char *name);

/* Make a thunk call function with its caller's first argument, and then the thunk itself. */
void hws_thunk_bind(HwsThunk *thunk, int (*function)(void *first, HwsThunk *thunk));

/* The address to call. */
void *hws_thunk_entry(const HwsThunk *thunk);

#endif
#endif
