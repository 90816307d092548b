/*
 * Texture objects. FFmpeg's filters make and destroy the same few for every frame, and each would
 * be a round trip and a turn at the driver's lock. So one that is destroyed is kept for reuse.
 */
#include <pthread.h>
#include <stdlib.h>

#include "server/client/parts.h"

#define MAX_KEPT 512

typedef struct Texture {
    HwsTextureFormat format;
    HwsTextureHandle remote;
    bool in_use;
    struct Texture *next;
} Texture;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Texture *textures;
static int kept;

/* Takes textures off the list: all of them, or those that are only kept. */
static Texture *detach(bool all)
{
    Texture *detached = NULL;

    pthread_mutex_lock(&lock);
    for (Texture **link = &textures, *texture; (texture = *link);) {
        if (texture->in_use && !all) {
            link = &texture->next;
            continue;
        }
        *link = texture->next;
        texture->next = detached;
        detached = texture;
    }
    kept = 0;
    pthread_mutex_unlock(&lock);
    return detached;
}

void hws_remote_drop_textures(void)
{
    for (Texture *texture = detach(false), *next; texture; texture = next) {
        next = texture->next;
        hws_remote_defer(HWS_OP_DESTROY_TEXTURE, &texture->remote.id, sizeof(uint64_t));
        free(texture);
    }
}

void hws_remote_forget_textures(void)
{
    for (Texture *texture = detach(true), *next; texture; texture = next) {
        next = texture->next;
        free(texture);
    }
}

static bool describe(HwsTextureFormat *format, const CUDA_RESOURCE_DESC *resource)
{
    if (resource->resType == CU_RESOURCE_TYPE_LINEAR)
        *format = (HwsTextureFormat){ resource->res.linear.devPtr,
                                      .width = resource->res.linear.sizeInBytes,
                                      .format = resource->res.linear.format,
                                      .channels = resource->res.linear.numChannels };
    else if (resource->resType == CU_RESOURCE_TYPE_PITCH2D)
        *format =
            (HwsTextureFormat){ resource->res.pitch2D.devPtr, resource->res.pitch2D.pitchInBytes,
                                resource->res.pitch2D.width,  resource->res.pitch2D.height,
                                resource->res.pitch2D.format, resource->res.pitch2D.numChannels };
    else
        return false;
    return true;
}

static bool reuse(CUtexObject *handle, const void *format)
{
    Texture *texture;

    pthread_mutex_lock(&lock);
    for (texture = textures; texture; texture = texture->next) {
        if (!texture->in_use &&
            !memcmp(format, (void *)&texture->format, sizeof(texture->format))) {
            texture->in_use = true;
            kept--;
            *handle = texture->remote.handle;
            break;
        }
    }
    pthread_mutex_unlock(&lock);
    return texture;
}

static int create(CUtexObject *handle, const CUDA_RESOURCE_DESC *resource,
                  const CUDA_TEXTURE_DESC *sampling, const void *view)
{
    HwsTextureFormat format;
    Texture *texture;
    int result;

    if (view || !describe(&format, resource))
        return hws_remote_refuse("cuTexObjectCreate for an array or a view");
    /* FFmpeg asks for this when it has run out of surfaces, and carries on after the error. */
    if (!format.address)
        return HWS_CUDA_INVALID_VALUE;
    format.sampling = *sampling;
    if (!hws_link_is_lost() && reuse(handle, &format))
        return CUDA_SUCCESS;
    if (!(texture = malloc(sizeof(*texture))))
        return HWS_CUDA_OUT_OF_MEMORY;
    *texture = (Texture){ format, .in_use = true };
    if ((result = HWS_CALL(HWS_OP_CREATE_TEXTURE, &format, &texture->remote))) {
        free(texture);
        return result;
    }
    *handle = texture->remote.handle;
    pthread_mutex_lock(&lock);
    texture->next = textures;
    textures = texture;
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

static int destroy(CUtexObject handle)
{
    Texture *texture;
    bool too_many;

    pthread_mutex_lock(&lock);
    for (texture = textures; texture && (!texture->in_use || texture->remote.handle != handle);)
        texture = texture->next;
    if (texture) {
        texture->in_use = false;
        kept++;
    }
    too_many = kept > MAX_KEPT;
    pthread_mutex_unlock(&lock);
    if (too_many)
        hws_remote_drop_textures();
    return texture ? CUDA_SUCCESS : HWS_CUDA_INVALID_VALUE;
}

void hws_remote_add_textures(HwsDriver *table)
{
    table->cuTexObjectCreate = create;
    table->cuTexObjectDestroy = destroy;
}
