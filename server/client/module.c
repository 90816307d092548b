/*
 * Modules and kernel launches. Only PTX goes to the server, which reads the sizes of a kernel's
 * parameters from it. So the linker's calls just collect text, and their "cubin" is that text: the
 * server links it when it is loaded.
 */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "server/client/channel.h"
#include "server/client/parts.h"

#define LINKED_MARK "\177hwslim linked"

typedef struct Linked {
    char mark[16];
    size_t size;
    char text[]; /* each part with its terminator */
} Linked;

typedef struct Linker {
    Linked *image;
} Linker;

typedef struct Function {
    HwsSignature signature;
    struct Function *next;
} Function;

typedef struct Module {
    uint64_t id;
    Function *_Atomic functions;
} Module;

/* Nothing is compiled here, so the logs stay empty. Any other option would change the code. */
static int take_options(unsigned count, const CUjit_option *options, void **values)
{
    for (unsigned i = 0; i < count; i++) {
        if (options[i] == CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES ||
            options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
            values[i] = NULL;
        else if (options[i] != CU_JIT_INFO_LOG_BUFFER && options[i] != CU_JIT_ERROR_LOG_BUFFER &&
                 options[i] != CU_JIT_LOG_VERBOSE)
            return hws_remote_refuse("cuLinkCreate or cuLinkAddData with compiler options");
    }
    return CUDA_SUCCESS;
}

static int create_linker(unsigned count, CUjit_option *options, void **values, CUlinkState *handle)
{
    int result = take_options(count, options, values);
    Linker *linker;

    if (result)
        return result;
    if (!(linker = malloc(sizeof(*linker))) || !(linker->image = malloc(sizeof(Linked)))) {
        free(linker);
        return HWS_CUDA_OUT_OF_MEMORY;
    }
    *linker->image = (Linked){ LINKED_MARK };
    *handle = (CUlinkState)linker;
    return CUDA_SUCCESS;
}

static int add_to_linker(CUlinkState handle, int type, void *data, size_t size, const char *name,
                         unsigned count, CUjit_option *options, void **values)
{
    Linker *linker = (Linker *)handle;
    int result = take_options(count, options, values);
    Linked *image;

    if (result)
        return result;
    if (type != CU_JIT_INPUT_PTX)
        return hws_remote_refuse("cuLinkAddData for anything but PTX");
    size = strnlen(data, size);
    if (!(image = realloc(linker->image, sizeof(*image) + linker->image->size + size + 1)))
        return HWS_CUDA_OUT_OF_MEMORY;
    memcpy(image->text + image->size, data, size);
    image->size += size;
    image->text[image->size++] = '\0';
    linker->image = image;
    return CUDA_SUCCESS;
}

static int complete_linker(CUlinkState handle, void **image, size_t *size)
{
    const Linker *linker = (Linker *)handle;

    *image = linker->image;
    if (size)
        *size = sizeof(Linked) + linker->image->size;
    return CUDA_SUCCESS;
}

static int destroy_linker(CUlinkState handle)
{
    free(((Linker *)handle)->image);
    free(handle);
    return CUDA_SUCCESS;
}

static int send_text(uint64_t *id, const char *text, HwsModuleText arguments)
{
    HwsChannel *channel;
    int result;

    if (arguments.size > HWS_BULK_SIZE)
        return hws_remote_refuse("cuModuleLoadData for over 256 MiB of PTX");
    if (!(channel = hws_channel_take(HWS_CHANNEL_PLAIN)))
        return hws_remote_result(HWS_ENDED);
    memcpy(hws_channel_bulk(channel), text, arguments.size);
    result = hws_channel_call(channel, HWS_OP_LOAD_MODULE, &arguments, sizeof(arguments), id,
                              sizeof(*id));
    hws_channel_trim(channel, arguments.size);
    hws_channel_give(channel);
    return hws_remote_result(result);
}

static int load(CUmodule *handle, const void *image)
{
    const Linked *linked = strcmp(image, LINKED_MARK) ? NULL : image;
    Module *module;
    int result;

    if (!linked && !strstr(image, ".version"))
        return hws_remote_refuse("cuModuleLoadData for anything but PTX");
    if (!(module = calloc(1, sizeof(*module))))
        return HWS_CUDA_OUT_OF_MEMORY;
    if (linked)
        result = send_text(&module->id, linked->text, (HwsModuleText){ linked->size, true });
    else
        result = send_text(&module->id, image, (HwsModuleText){ strlen(image) + 1, false });
    if (result)
        free(module);
    else
        *handle = (CUmodule)module;
    return result;
}

static int unload(CUmodule handle)
{
    Module *module = (Module *)handle;
    int result;

    if (!module)
        return HWS_CUDA_INVALID_VALUE;
    result = HWS_TELL(HWS_OP_UNLOAD_MODULE, &module->id);
    for (Function *function = module->functions, *next; function; function = next) {
        next = function->next;
        free(function);
    }
    free(module);
    return result;
}

static int get_function(CUfunction *handle, CUmodule module_handle, const char *name)
{
    Module *module = (Module *)module_handle;
    HwsFunctionName arguments = { module ? module->id : 0 };
    Function *function;
    int result;

    if (!module || strlen(name) >= sizeof(arguments.name))
        return HWS_CUDA_INVALID_VALUE;
    snprintf(arguments.name, sizeof(arguments.name), "%s", name);
    if (!(function = malloc(sizeof(*function))))
        return HWS_CUDA_OUT_OF_MEMORY;
    if ((result = HWS_CALL(HWS_OP_GET_FUNCTION, &arguments, &function->signature))) {
        free(function);
        return result;
    }
    function->next = atomic_exchange(&module->functions, function);
    *handle = (CUfunction)function;
    return CUDA_SUCCESS;
}

static int launch(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                  unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                  CUstream stream, void **parameters, void **extra)
{
    const HwsSignature *signature = handle ? &((Function *)handle)->signature : NULL;
    struct {
        HwsLaunch head;
        uint8_t packed[HWS_MAX_PARAMETER_BYTES];
    } arguments;
    size_t size = 0;

    if (extra)
        return hws_remote_refuse("cuLaunchKernel with packed parameters");
    if (!signature || (signature->count && !parameters))
        return HWS_CUDA_INVALID_VALUE;
    arguments.head = (HwsLaunch){
        signature->id, { grid_x, grid_y, grid_z }, { block_x, block_y, block_z }, shared_bytes
    };
    memset(arguments.packed, 0, signature->packed_size);
    for (uint32_t i = 0; i < signature->count; i++) {
        memcpy(arguments.packed + size, parameters[i], signature->sizes[i]);
        size += hws_align(signature->sizes[i], 8);
    }
    return hws_remote_result(hws_remote_defer(HWS_OP_LAUNCH, &arguments, sizeof(HwsLaunch) + size));
}

void hws_remote_add_modules(HwsDriver *table)
{
    table->cuLinkCreate = create_linker;
    table->cuLinkAddData = add_to_linker;
    table->cuLinkComplete = complete_linker;
    table->cuLinkDestroy = destroy_linker;
    table->cuModuleLoadData = load;
    table->cuModuleUnload = unload;
    table->cuModuleGetFunction = get_function;
    table->cuLaunchKernel = launch;
}
