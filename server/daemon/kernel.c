/* Serving modules, textures and launches. What a kernel does with its parameters is not checked. */
#include <stdlib.h>

#include "server/daemon/ptx.h"
#include "server/daemon/serve.h"

typedef struct Module {
    HwsObject object;
    HwsModule *shared;
} Module;

typedef struct Function {
    HwsObject object;
    CUfunction handle;
    HwsSignature signature;
} Function;

typedef struct Texture {
    HwsObject object;
    CUtexObject handle;
} Texture;

static void destroy_module(HwsJob *job, HwsObject *object)
{
    hws_job_drain(job);
    hws_modules_release(&job->shared->modules, ((Module *)object)->shared);
    free(object);
}

static void destroy_function(HwsJob *job, HwsObject *object)
{
    free(object);
}

/* Its slot may go to another job at once, so no kernel may still be waiting to read it. */
static void destroy_texture(HwsJob *job, HwsObject *object)
{
    hws_job_drain(job);
    HWS_CU(&hws_stderr, cuTexObjectDestroy, ((Texture *)object)->handle);
    free(object);
}

static const HwsObjectType module_type = { "module", destroy_module };
static const HwsObjectType function_type = { "kernel", destroy_function };
static const HwsObjectType texture_type = { "texture", destroy_texture };

static int load_module(HwsServing *call)
{
    const HwsModuleText *form = call->arguments;
    Module *module;
    int result;

    if (!form->size || form->size > HWS_BULK_SIZE)
        return hws_job_end(call->job, "it sent a module that is empty or too large");
    if (!(module = calloc(1, sizeof(*module))))
        return HWS_CUDA_OUT_OF_MEMORY;
    result =
        hws_modules_hold(&call->job->shared->modules, &module->shared, (char *)call->bulk, *form);
    if (result) {
        free(module);
        return result;
    }
    module->object.type = &module_type;
    return hws_reply_with_object(call, &module->object);
}

static int unload_module(HwsServing *call)
{
    return hws_serve_removal(call, &module_type);
}

static int add_function(HwsServing *call, Module *module, const char *name)
{
    Function found = { { &function_type, &module->object } }, *function;
    const HwsModule *shared = module->shared;
    int result = hws_driver.cuModuleGetFunction(&found.handle, shared->handle, name);

    if (result)
        return result;
    if (hws_ptx_signature(&found.signature, shared->text, shared->size, name) < 0)
        return hws_job_end(call->job, "the parameters of one of its kernels are not understood");
    if (!(function = malloc(sizeof(*function))))
        return HWS_CUDA_OUT_OF_MEMORY;
    *function = found;
    *(HwsSignature *)call->reply = found.signature;
    return hws_reply_with_object(call, &function->object);
}

static int get_function(HwsServing *call)
{
    HwsFunctionName *wanted = call->arguments;
    Module *module = hws_object_hold(call->job, &module_type, wanted->module);
    int result;

    if (!module)
        return HWS_ENDED;
    wanted->name[sizeof(wanted->name) - 1] = '\0';
    result = add_function(call, module, wanted->name);
    hws_object_release(call->job, module);
    return result;
}

/* The bytes of a texel, or 0 for a format that is not known. */
static size_t texel_size(const HwsTextureFormat *texture)
{
    static const uint8_t sizes[] = {
        [CU_AD_FORMAT_UNSIGNED_INT8] = 1,
        2,
        4,
        [CU_AD_FORMAT_SIGNED_INT8] = 1,
        2,
        4,
        [CU_AD_FORMAT_HALF] = 2,
        [CU_AD_FORMAT_FLOAT] = 4,
    };

    if (texture->format >= sizeof(sizes) || texture->channels > 4)
        return 0;
    return (size_t)sizes[texture->format] * texture->channels;
}

/* Describes a texture to the driver, and holds the memory that it covers. */
static HwsObject *describe(CUDA_RESOURCE_DESC *resource, HwsJob *job, const HwsTextureFormat *t)
{
    memset(resource, 0, sizeof(*resource));
    if (!t->pitch) {
        resource->resType = CU_RESOURCE_TYPE_LINEAR;
        resource->res.linear.devPtr = t->address;
        resource->res.linear.format = t->format;
        resource->res.linear.numChannels = t->channels;
        resource->res.linear.sizeInBytes = t->width;
        return hws_object_hold_range(job, t->address, t->width);
    }
    resource->resType = CU_RESOURCE_TYPE_PITCH2D;
    resource->res.pitch2D.devPtr = t->address;
    resource->res.pitch2D.format = t->format;
    resource->res.pitch2D.numChannels = t->channels;
    resource->res.pitch2D.width = t->width;
    resource->res.pitch2D.height = t->height;
    resource->res.pitch2D.pitchInBytes = t->pitch;
    return hws_hold_rectangle(
        job, &(HwsRectangle){ t->address, t->pitch, t->width * texel_size(t), t->height });
}

static int create_texture(HwsServing *call)
{
    const HwsTextureFormat *format = call->arguments;
    HwsTextureHandle *reply = call->reply;
    CUDA_RESOURCE_DESC resource;
    HwsObject *memory;
    Texture *texture;
    int result;

    /* What the driver would refuse too. */
    if (!texel_size(format) || format->width > UINT32_MAX ||
        (format->pitch && format->width * texel_size(format) > format->pitch))
        return HWS_CUDA_INVALID_VALUE;
    if (!(memory = describe(&resource, call->job, format)))
        return HWS_ENDED;
    texture = calloc(1, sizeof(*texture));
    result = texture
                 ? hws_driver.cuTexObjectCreate(&reply->handle, &resource, &format->sampling, NULL)
                 : HWS_CUDA_OUT_OF_MEMORY;
    hws_object_release(call->job, memory);
    if (result) {
        free(texture);
        return result;
    }
    *texture = (Texture){ { &texture_type }, reply->handle };
    return hws_reply_with_object(call, &texture->object);
}

static int remove_texture(HwsServing *call)
{
    return hws_serve_removal(call, &texture_type);
}

static int start_kernel(const Function *function, const HwsLaunch *l, CUstream stream)
{
    /* With room to spare, in case the driver reads the PTX differently. */
    _Alignas(16) uint8_t packed[2 * HWS_MAX_PARAMETER_BYTES] = { 0 };
    void *parameters[HWS_MAX_PARAMETERS];
    size_t offset = 0;

    memcpy(packed, l + 1, function->signature.packed_size);
    for (int i = 0; i < HWS_MAX_PARAMETERS; i++) {
        parameters[i] = packed + offset;
        offset += hws_align(function->signature.sizes[i], 8);
    }
    return hws_driver.cuLaunchKernel(function->handle, l->grid[0], l->grid[1], l->grid[2],
                                     l->block[0], l->block[1], l->block[2], l->shared_bytes, stream,
                                     parameters, NULL);
}

static int launch(HwsServing *call)
{
    const HwsLaunch *launch = call->arguments;
    Function *function = hws_object_hold(call->job, &function_type, launch->function);
    int result;

    if (!function)
        return HWS_ENDED;
    if (call->size == sizeof(*launch) + function->signature.packed_size)
        result = start_kernel(function, launch, call->job->stream);
    else
        result = hws_job_end(call->job, "it sent parameters that do not fit their kernel");
    hws_object_release(call->job, function);
    return result;
}

const HwsHandler hws_kernel_handlers[HWS_OP_COUNT] = {
    [HWS_OP_LOAD_MODULE] = { "cuModuleLoadData", load_module, sizeof(HwsModuleText),
                             sizeof(uint64_t) },
    [HWS_OP_UNLOAD_MODULE] = { "cuModuleUnload", unload_module, sizeof(uint64_t) },
    [HWS_OP_GET_FUNCTION] = { "cuModuleGetFunction", get_function, sizeof(HwsFunctionName),
                              sizeof(HwsSignature) },
    [HWS_OP_CREATE_TEXTURE] = { "cuTexObjectCreate", create_texture, sizeof(HwsTextureFormat),
                                sizeof(HwsTextureHandle) },
    [HWS_OP_DESTROY_TEXTURE] = { "cuTexObjectDestroy", remove_texture, sizeof(uint64_t), 0,
                                 HWS_DEFERRABLE },
    [HWS_OP_LAUNCH] = { "cuLaunchKernel", launch, sizeof(HwsLaunch), 0,
                        HWS_DEFERRABLE | HWS_VARIABLE },
};
