/* A thread-safe map from a driver's handles or addresses to the objects that stand for them. */
#ifndef CORE_BASE_REGISTRY_H
#define CORE_BASE_REGISTRY_H

#include <pthread.h>

#include "core/base/util.h"

typedef struct HwsRegistry {
    pthread_rwlock_t lock;
    void *root;
} HwsRegistry;

/* clang-format off */
#define HWS_REGISTRY_EMPTY { PTHREAD_RWLOCK_INITIALIZER, NULL }
/* clang-format on */

/*
 * Map key to value, which stays the caller's. If the key was taken, its old value goes to *replaced
 * unless that is NULL. Returns false if host memory ran out.
 */
bool hws_registry_add(HwsRegistry *registry, uintptr_t key, void *value, void **replaced);

/* These return the key's value, or NULL. */
void *hws_registry_find(HwsRegistry *registry, uintptr_t key);
void *hws_registry_remove(HwsRegistry *registry, uintptr_t key);

#endif
