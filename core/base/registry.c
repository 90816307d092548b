#include <search.h>
#include <stdlib.h>

#include "core/base/registry.h"

typedef struct Entry {
    uintptr_t key;
    void *value;
} Entry;

static int compare(const void *left, const void *right)
{
    const Entry *a = left, *b = right;
    return (a->key > b->key) - (a->key < b->key);
}

bool hws_registry_add(HwsRegistry *registry, uintptr_t key, void *value, void **replaced)
{
    Entry *entry = malloc(sizeof(*entry)), **node;
    bool inserted;

    if (!entry)
        return false;
    *entry = (Entry){ key, value };
    pthread_rwlock_wrlock(&registry->lock);
    node = tsearch(entry, &registry->root, compare);
    inserted = node && *node == entry;
    if (node && !inserted) {
        if (replaced)
            *replaced = (*node)->value;
        (*node)->value = value;
    }
    pthread_rwlock_unlock(&registry->lock);
    if (!inserted)
        free(entry);
    return node; /* NOLINT(clang-analyzer-unix.Malloc): the tree holds the entry */
}

void *hws_registry_find(HwsRegistry *registry, uintptr_t key)
{
    Entry **node;
    void *value;

    pthread_rwlock_rdlock(&registry->lock);
    node = tfind(&(Entry){ key }, &registry->root, compare);
    value = node ? (*node)->value : NULL;
    pthread_rwlock_unlock(&registry->lock);
    return value;
}

void *hws_registry_remove(HwsRegistry *registry, uintptr_t key)
{
    Entry **node, *entry;
    void *value;

    pthread_rwlock_wrlock(&registry->lock);
    node = tfind(&(Entry){ key }, &registry->root, compare);
    if ((entry = node ? *node : NULL))
        tdelete(entry, &registry->root, compare);
    pthread_rwlock_unlock(&registry->lock);
    value = entry ? entry->value : NULL;
    free(entry);
    return value;
}
