#include <pthread.h>
#include <stdio.h>

#include "core/base/util.h"
#include "plugin/thunk.h"

_Static_assert(sizeof(HwsThunk) == HWS_THUNK_SLOT_SIZE, "thunks.S counts on this size");

/* In thunks.S. */
extern char hws_thunk_code[], hws_thunk_pass_slot[];

/* A slot with an empty name is free. */
HwsThunk hws_thunk_slots[HWS_THUNK_COUNT];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int used; /* no slot from here on has ever been taken */

static HwsThunk *find(const void *key, const char *name)
{
    for (HwsThunk *thunk = hws_thunk_slots; thunk < hws_thunk_slots + used; thunk++)
        if (thunk->key == key && !strncmp(thunk->name, name, sizeof(thunk->name) - 1))
            return thunk;
    return NULL;
}

HwsThunk *hws_thunk_get(const void *key, const char *name)
{
    HwsThunk *thunk;

    pthread_mutex_lock(&lock);
    if (!(thunk = find(key, name))) {
        if (!(thunk = find(NULL, "")) && used < HWS_THUNK_COUNT)
            thunk = &hws_thunk_slots[used++];
        if (thunk) {
            thunk->key = key;
            snprintf(thunk->name, sizeof(thunk->name), "%s", name);
        }
    }
    pthread_mutex_unlock(&lock);
    return thunk;
}

const void *hws_thunk_find(const char *name, const void *data)
{
    const void *key = NULL;

    pthread_mutex_lock(&lock);
    for (int i = 0; i < used && !key; i++)
        if (hws_thunk_slots[i].data == data && !strcmp(hws_thunk_slots[i].name, name))
            key = hws_thunk_slots[i].key;
    pthread_mutex_unlock(&lock);
    return key;
}

void hws_thunk_release(const void *key, const char *name)
{
    HwsThunk *thunk;

    pthread_mutex_lock(&lock);
    if ((thunk = find(key, name))) {
        thunk->target = NULL;
        thunk->data = NULL;
        thunk->key = NULL;
        *thunk->name = '\0';
    }
    pthread_mutex_unlock(&lock);
}

void hws_thunk_bind(HwsThunk *thunk, int (*function)(void *first, HwsThunk *thunk))
{
    pthread_mutex_lock(&lock);
    if (!thunk->target) {
        thunk->function = (void *)function;
        thunk->target = hws_thunk_pass_slot;
    }
    pthread_mutex_unlock(&lock);
}

void *hws_thunk_entry(const HwsThunk *thunk)
{
    return hws_thunk_code + (thunk - hws_thunk_slots) * HWS_THUNK_CODE_SIZE;
}
