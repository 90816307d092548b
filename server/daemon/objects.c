/* What a job owns. Being on the job's list counts as one reference, and so does each child. */
#include <inttypes.h>

#include "server/daemon/job.h"

/* Takes an object and its descendants off the list, and returns them. The caller holds the lock. */
static HwsObject *detach(HwsJob *job, HwsObject *root)
{
    HwsObject *detached = NULL, **last = &detached;

    for (HwsObject **link = &job->objects, *object; (object = *link);) {
        const HwsObject *ancestor = object;

        while (ancestor && ancestor != root)
            ancestor = ancestor->parent;
        if (!ancestor) {
            link = &object->next;
            continue;
        }
        *link = object->next;
        job->object_count--;
        object->removed = true;
        object->next = NULL;
        *last = object;
        last = &object->next;
        /* Descendants are newer, so they have all been seen. */
        if (object == root)
            break;
    }
    return detached;
}

static bool drop_reference(HwsJob *job, HwsObject *object)
{
    bool last;

    pthread_mutex_lock(&job->lock);
    last = !--object->references;
    pthread_mutex_unlock(&job->lock);
    return last;
}

void hws_object_release(HwsJob *job, void *held)
{
    for (HwsObject *object = held, *parent; object && drop_reference(job, object);
         object = parent) {
        const HwsObjectType *type = object->type;

        parent = object->parent;
        type->destroy(job, object);
        job->tallies[type->tally]--;
    }
}

static void release_list(HwsJob *job, HwsObject *list)
{
    for (HwsObject *next; list; list = next) {
        next = list->next;
        hws_object_release(job, list);
    }
}

uint64_t hws_object_add(HwsJob *job, HwsObject *object)
{
    const char *name = object->type->name;
    uint64_t id = 0;
    bool orphan;

    job->tallies[object->type->tally]++;
    pthread_mutex_lock(&job->lock);
    object->references = 1;
    if (object->parent)
        object->parent->references++;
    orphan = object->parent && object->parent->removed;
    if (!orphan && job->object_count < HWS_MAX_OBJECTS) {
        id = object->id = ++job->last_id;
        object->next = job->objects;
        job->objects = object;
        job->object_count++;
    }
    pthread_mutex_unlock(&job->lock);
    if (id)
        return id;
    hws_object_release(job, object);
    if (orphan)
        hws_job_end(job, "it made a %s from something that it had destroyed", name);
    else
        hws_job_end(job, "it has %d objects on the GPU, which is the limit", HWS_MAX_OBJECTS);
    return 0;
}

void *hws_object_hold(HwsJob *job, const HwsObjectType *type, uint64_t id)
{
    HwsObject *object;

    pthread_mutex_lock(&job->lock);
    for (object = job->objects; object && (object->id != id || object->type != type);)
        object = object->next;
    if (object)
        object->references++;
    pthread_mutex_unlock(&job->lock);
    if (!object)
        hws_job_end(job, "it named a %s that it does not have", type->name);
    return object;
}

static bool contains(const HwsObject *object, CUdeviceptr address, size_t size)
{
    return address - object->address < object->size &&
           size <= object->size - (address - object->address);
}

HwsObject *hws_object_hold_range(HwsJob *job, CUdeviceptr address, size_t size)
{
    HwsObject *object;

    pthread_mutex_lock(&job->lock);
    for (object = job->objects; object && !contains(object, address, size);)
        object = object->next;
    if (object)
        object->references++;
    pthread_mutex_unlock(&job->lock);
    if (!object)
        hws_job_end(job, "it named GPU memory that it does not own (%zu bytes at 0x%" PRIx64 ")",
                    size, (uint64_t)address);
    return object;
}

void hws_object_remove(HwsJob *job, void *held)
{
    HwsObject *object = held, *detached;

    pthread_mutex_lock(&job->lock);
    detached = object->removed ? NULL : detach(job, object);
    pthread_mutex_unlock(&job->lock);
    release_list(job, detached);
    hws_object_release(job, object);
}

const HwsObjectType *hws_object_remove_next(HwsJob *job, bool only_urgent)
{
    HwsObject *object, *detached = NULL;
    const HwsObjectType *type = NULL;

    pthread_mutex_lock(&job->lock);
    for (object = job->objects; object && only_urgent && !object->type->urgent;)
        object = object->next;
    if (object) {
        type = object->type;
        detached = detach(job, object);
    }
    pthread_mutex_unlock(&job->lock);
    release_list(job, detached);
    return type;
}
