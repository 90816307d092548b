/*
 * libcuda: modules, textures and launches. No PTX is run. It is read for each kernel's parameters
 * and stack frame; the kernels that tests look at have stand-ins here, and the rest do nothing.
 */
#include <stdio.h>

#include "libavutil-hwcontext/convert_pixel.h"
#include "tests/sim/sim.h"

#define MAX_PARAMETERS 48

typedef struct Module {
    Object object;
    char *ptx;
} Module;

typedef struct Function {
    Object object;
    char name[128];
    size_t sizes[MAX_PARAMETERS], frame;
    int count;
} Function;

typedef struct Plane {
    uint8_t *data;
    size_t pitch;
    int width, height;
    int channels, bytes; /* of one sample */
} Plane;

typedef struct Texture {
    Object object;
    Plane plane;
} Texture;

static void finish_module(Object *object)
{
    free(((Module *)object)->ptx);
}

EXPORT int cuModuleLoadData(CUmodule *handle, const void *image)
{
    Module *module;
    ENTER();
    NEED_CONTEXT(context);
    module = sim_new(MODULE, sizeof(*module), context);
    module->ptx = strdup(image);
    module->object.finish = finish_module;
    *handle = (CUmodule)module;
    return 0;
}

EXPORT int cuModuleUnload(CUmodule handle)
{
    ENTER_RELEASING(UNKNOWN);
    NEED(Module, module, MODULE, handle);
    sim_delete(module);
    return injected;
}

/* The linker joins texts, and its "cubin" is the result. */
EXPORT int cuLinkCreate(unsigned count, void *options, void **values, CUlinkState *handle)
{
    Module *linker;
    ENTER();
    NEED_CONTEXT(context);
    linker = sim_new(MODULE, sizeof(*linker), context);
    linker->ptx = strdup("");
    linker->object.finish = finish_module;
    *handle = (CUlinkState)linker;
    return 0;
}

EXPORT int cuLinkAddData(CUlinkState handle, int type, void *data, size_t size, const char *name,
                         unsigned count, void *options, void **values)
{
    char *joined;
    ENTER();
    NEED(Module, linker, MODULE, handle);
    if (type != CU_JIT_INPUT_PTX ||
        asprintf(&joined, "%s%.*s\n", linker->ptx, (int)size, (char *)data) < 0)
        return INVALID_VALUE;
    free(linker->ptx);
    linker->ptx = joined;
    return 0;
}

EXPORT int cuLinkComplete(CUlinkState handle, void **cubin, size_t *size)
{
    ENTER();
    NEED(Module, linker, MODULE, handle);
    *cubin = linker->ptx;
    *size = strlen(linker->ptx) + 1;
    return 0;
}

EXPORT int cuLinkDestroy(CUlinkState handle)
{
    ENTER_RELEASING(UNKNOWN);
    NEED(Module, linker, MODULE, handle);
    sim_delete(linker);
    return injected;
}

/* The size of a declaration such as ".u64 name" or ".align 8 .b8 name[96]". */
static size_t declared_size(const char *text)
{
    size_t length = strcspn(text, ",);");
    const char *bracket = memchr(text, '[', length);

    if (bracket)
        return strtoul(bracket + 1, NULL, 10);
    return strtoul(text + strcspn(text, "0123456789"), NULL, 10) / 8;
}

EXPORT int cuModuleGetFunction(CUfunction *handle, CUmodule module_handle, const char *name)
{
    const char *entry, *end, *text;
    Function *function;
    char heading[160];
    ENTER();
    NEED_CONTEXT(context);
    NEED(Module, module, MODULE, module_handle);

    snprintf(heading, sizeof(heading), ".entry %s(", name);
    if (!(entry = strstr(module->ptx, heading)))
        return NOT_FOUND;
    function = sim_new(FUNCTION, sizeof(*function), module);
    snprintf(function->name, sizeof(function->name), "%s", name);
    end = strchr(entry, ')');
    for (text = entry; (text = strstr(text + 1, ".param ")) && text < end;)
        if (function->count < MAX_PARAMETERS)
            function->sizes[function->count++] = declared_size(text);
    end = strstr(end, ".entry ");
    if ((text = memmem(entry, end ? (size_t)(end - entry) : strlen(entry), ".local .align", 13)))
        function->frame = declared_size(text);
    *handle = (CUfunction)function;
    return 0;
}

static bool locate(Plane *plane, CUdeviceptr address)
{
    size_t row = (size_t)plane->width * plane->channels * plane->bytes;

    plane->data = sim_memory_at(address, (plane->height - 1) * plane->pitch + row);
    return plane->data && plane->pitch >= row && sim_memory_context(address) == sim_current();
}

EXPORT int cuTexObjectCreate(CUtexObject *handle, const CUDA_RESOURCE_DESC *resource,
                             const CUDA_TEXTURE_DESC *sampling, const void *view)
{
    Plane plane = { NULL,
                    resource->res.pitch2D.pitchInBytes,
                    (int)resource->res.pitch2D.width,
                    (int)resource->res.pitch2D.height,
                    (int)resource->res.pitch2D.numChannels,
                    resource->res.pitch2D.format == CU_AD_FORMAT_UNSIGNED_INT8 ? 1 : 2 };
    Texture *texture;
    ENTER();
    NEED_CONTEXT(context);

    if (resource->resType != CU_RESOURCE_TYPE_PITCH2D || plane.pitch % 32 ||
        resource->res.pitch2D.devPtr % PITCH_ALIGNMENT ||
        !locate(&plane, resource->res.pitch2D.devPtr))
        return VIOLATION(INVALID_VALUE, "a bad pitch, address or size");
    texture = sim_new(TEXTURE, sizeof(*texture), context);
    texture->plane = plane;
    *handle = (uintptr_t)texture;
    return 0;
}

EXPORT int cuTexObjectDestroy(CUtexObject handle)
{
    ENTER_RELEASING(UNKNOWN);
    NEED(Texture, texture, TEXTURE, (void *)(uintptr_t)handle);
    sim_delete(texture);
    return injected;
}

/* One channel of scale_cuda's work. */
typedef struct Scaling {
    Plane from, to;
    int from_channel, to_channel;
} Scaling;

static uint8_t *top_byte(const Plane *plane, int x, int y, int channel)
{
    return plane->data + y * plane->pitch + (x * plane->channels + channel + 1) * plane->bytes - 1;
}

static void run_scaling(void *data)
{
    const Scaling *job = data;
    const Plane *from = &job->from, *to = &job->to;

    for (int y = 0; y < to->height; y++) {
        const uint8_t *in = top_byte(from, 0, y * from->height / to->height, job->from_channel);
        uint8_t *out = top_byte(to, 0, y, job->to_channel);
        size_t in_step = (size_t)from->channels * from->bytes,
               out_step = (size_t)to->channels * to->bytes;
        uint64_t position = 0, step = ((uint64_t)from->width << 32) / to->width;

        for (int x = 0; x < to->width; x++, position += step)
            out[x * out_step] = in[(position >> 32) * in_step];
    }
}

/* Subsample_METHOD[_h|_v]_FROM_TO[_uv], by nearest neighbour. Its first parameters have never
 * changed. */
static int launch_scaling(const char *name, const void *parameters, CUstream stream)
{
    const struct {
        void *textures[4];
        CUdeviceptr planes[4];
        int width, height, pitch;
    } *given = parameters;
    bool chroma = strstr(name, "_uv");
    const char *to = (const char *)memrchr(name, '_', strlen(name) - (chroma ? 3 : 0)) + 1;
    bool paired = chroma && (*to == 'n' || *to == 's' || to[1] == '0');
    bool deep = to[1] == '0' || strstr(to, "16") || strstr(to, "10");
    int result = 0;

    for (int i = 0; i <= chroma && !result; i++) {
        const Texture *texture = sim_get(TEXTURE, given->textures[chroma]);
        Scaling job = { .to = { NULL, given->pitch, given->width, given->height, 1 + paired,
                                1 + deep },
                        .to_channel = paired ? i : 0 };

        if (texture && i && texture->plane.channels == 1)
            texture = sim_get(TEXTURE, given->textures[2]);
        if (!texture || !locate(&job.to, given->planes[chroma + (i && !paired)]))
            return VIOLATION(ILLEGAL_ADDRESS, "a bad texture or plane");
        job.from = texture->plane;
        job.from_channel = job.from.channels == 2 ? i : 0;
        result = sim_enqueue(stream, run_scaling, &job, sizeof(job));
    }
    return result;
}

static void run_conversion(void *data)
{
    const HwsConversion *job = data;

    for (int y = 0; y < job->height; y++)
        for (int x = 0; x < job->width; x++)
            hws_convert_pixel(job, x, y);
}

static int launch_conversion(const void *parameters, CUstream stream)
{
    HwsConversion job = *(const HwsConversion *)parameters;
    Plane from = { NULL, job.from_pitch, job.width, job.height, 4, 1 << job.from_type };
    Plane to = { NULL, job.to_pitch, job.width, job.height, job.to_channels, 1 << job.to_type };

    if (!locate(&from, job.from) || !locate(&to, job.to) || (job.to | job.to_pitch) % to.bytes)
        return VIOLATION(ILLEGAL_ADDRESS, "out of bounds, or misaligned");
    job.from = (uintptr_t)from.data;
    job.to = (uintptr_t)to.data;
    return sim_enqueue(stream, run_conversion, &job, sizeof(job));
}

static void run_inversion(void *data)
{
    const Plane *plane = data;

    for (int y = 0; y < plane->height; y++)
        for (int x = 0; x < plane->width; x++)
            plane->data[y * plane->pitch + x] ^= 255;
}

/* invert*(pixels, pitch, width, height), of the tests and the examples. */
static int launch_inversion(const void *parameters, CUstream stream)
{
    const struct {
        CUdeviceptr pixels;
        int pitch, width, height;
    } *given = parameters;
    Plane plane = { NULL, given->pitch, given->width, given->height, 1, 1 };

    if (!locate(&plane, given->pixels))
        return VIOLATION(ILLEGAL_ADDRESS, "out of bounds");
    return sim_enqueue(stream, run_inversion, &plane, sizeof(plane));
}

/* What a word of a kernel's parameters is, in terms that are the same in every process. */
static uint32_t hash_word(uint32_t hash, const void *word)
{
    const Texture *texture;
    CUdeviceptr value;

    memcpy(&value, word, sizeof(value));
    if ((texture = sim_get(TEXTURE, (void *)(uintptr_t)value)))
        return sim_hash(hash, &texture->plane.width, 4 * sizeof(int));
    return sim_memory_at(value, 1) ? sim_hash(hash, "memory", 6) : sim_hash(hash, word, 8);
}

/* Logs a launch with a digest of its parameters. Structures are left out: they have padding. */
static void trace(const Function *function, void **parameters, unsigned grid_x, unsigned grid_y)
{
    uint32_t hash = 1;

    for (int i = 0; i < function->count; i++) {
        if (function->sizes[i] == 8)
            hash = hash_word(hash, parameters[i]);
        else if (function->sizes[i] < 8)
            hash = sim_hash(hash, parameters[i], function->sizes[i]);
    }
    sim_log("launch: %s %ux%u %08x", function->name, grid_x, grid_y, hash);
}

EXPORT int cuLaunchKernel(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                          unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                          CUstream stream, void **parameters, void **extra)
{
    _Alignas(16) uint8_t packed[4096] = { 0 };
    size_t size = 0;
    int result;
    ENTER();
    NEED_CONTEXT(context);
    NEED(Function, function, FUNCTION, handle);

    if (function->object.context != context)
        return VIOLATION(INVALID_HANDLE, "a kernel of another context");
    if (!grid_x || !grid_y || grid_y > 65535 || block_x * block_y * block_z - 1 >= 1024)
        return VIOLATION(INVALID_VALUE, "a bad grid or block");
    if (function->frame > context->limits[CU_LIMIT_STACK_SIZE] &&
        (result = sim_set_stack(context, function->frame)))
        return result;
    for (int i = 0; i < function->count; size += function->sizes[i++]) {
        size = ALIGN(size, HWS_MIN(function->sizes[i], 8));
        memcpy(packed + size, parameters[i], function->sizes[i]);
    }
    if (sim_setting("HWSIM_TRACE", 0))
        trace(function, parameters, grid_x, grid_y);
    if (hws_starts_with(function->name, "Subsample_"))
        return launch_scaling(function->name, packed, stream);
    if (!strcmp(function->name, "hwslim_convert"))
        return launch_conversion(packed, stream);
    if (hws_starts_with(function->name, "invert"))
        return launch_inversion(packed, stream);
    return 0;
}
