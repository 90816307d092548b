#include "server/nvenc/marshal.h"

#include <ffnvcodec/nvEncodeAPI.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

#include "server/wire.h"

/* One byte for each macroblock. */
#define QP_MAP_ROOM ((size_t)(HWS_ENCODE_SIZE_MAX / 16) * (HWS_ENCODE_SIZE_MAX / 16))

typedef struct Copy {
    struct Copy *next;
    uint8_t bytes[];
} Copy;

static bool applies(const HwsMarshal *marshal, const HwsField *field)
{
    return marshal->api >= field->first && marshal->api <= field->last &&
           (field->codec == HWS_CODEC_NONE || field->codec == marshal->codec);
}

static size_t struct_size(const HwsMarshal *marshal, HwsStruct type)
{
    return hws_layouts[type].sizes[marshal->api];
}

static int refuse(HwsMarshal *marshal, int status, HwsStruct type, const char *field,
                  const char *what)
{
    snprintf(marshal->why, sizeof(marshal->why), "%s.%s%s", hws_layouts[type].name, field, what);
    return status;
}

/*
 * Copy size bytes from the caller to the packed form, or from there to new memory of at least room
 * bytes. *data is the source when packing, and becomes the copy. Returns an NVENCSTATUS.
 */
static int transfer(HwsMarshal *marshal, void **data, size_t size, size_t room)
{
    uint8_t *packed = marshal->packed + marshal->position;
    Copy *copy;

    if (size > HWS_PACKED_MAX - marshal->position) {
        snprintf(marshal->why, sizeof(marshal->why), "more than %d MiB of data for one picture",
                 hws_mib(HWS_PACKED_MAX));
        return NV_ENC_ERR_INVALID_PARAM;
    }
    marshal->position += hws_align(size, 8);
    if (!marshal->unpacking) {
        *data = memcpy(packed, *data, size);
        return 0;
    }
    if (!(copy = calloc(1, sizeof(*copy) + HWS_MAX(size, room))))
        return NV_ENC_ERR_OUT_OF_MEMORY;
    copy->next = marshal->copies;
    marshal->copies = copy;
    *data = memcpy(copy->bytes, packed, size);
    return 0;
}

static bool is_zero(const uint8_t *bytes, size_t size)
{
    return !*bytes && !memcmp(bytes, bytes + 1, size - 1);
}

/* NOLINTBEGIN(misc-no-recursion): as deep as the structures nest, which is 3 */

static int walk(HwsMarshal *marshal, HwsStruct type, uint8_t *copy);

static int carry(HwsMarshal *marshal, HwsStruct type, const HwsField *field, uint8_t *copy)
{
    size_t size = field->element ? struct_size(marshal, field->element) : field->element_size;
    uint32_t count = 1;
    void *target;
    int status;

    memcpy(&target, copy + field->offset, sizeof(target));
    if (field->count_name)
        memcpy(&count, copy + field->count_offset, sizeof(count));
    if (!target && field->count_name && count)
        return refuse(marshal, NV_ENC_ERR_INVALID_PTR, type, field->count_name, " without data");
    if (!target)
        return 0;
    if (field->element && count > HWS_PAYLOADS_MAX)
        return refuse(marshal, NV_ENC_ERR_INVALID_PARAM, type, field->count_name, " above 1024");

    status = transfer(marshal, &target, count * size,
                      field->treatment == HWS_FIELD_QP_MAP ? QP_MAP_ROOM : 0);
    memcpy(copy + field->offset, &target, sizeof(target));
    for (uint32_t i = 0; field->element && i < count && !status; i++)
        status = walk(marshal, field->element, (uint8_t *)target + i * size);
    return status;
}

static int treat(HwsMarshal *marshal, HwsStruct type, const HwsField *field, uint8_t *copy)
{
    uint8_t *bytes = copy + field->offset;
    bool refused = false;

    switch (field->treatment) {
    case HWS_FIELD_CARRIED:
    case HWS_FIELD_QP_MAP:
        return carry(marshal, type, field, copy);
    case HWS_FIELD_EMBEDDED:
        return walk(marshal, field->element, bytes);
    case HWS_FIELD_RESULT:
        memset(bytes, 0, field->size);
        break;
    case HWS_FIELD_REFUSED:
    case HWS_FIELD_ZERO:
        refused = !is_zero(bytes, field->size);
        break;
    case HWS_FIELD_FLAG_OFF:
        refused = *bytes >> field->size & 1;
        break;
    case HWS_FIELD_HANDLE:
        break;
    }
    return refused ? refuse(marshal, NV_ENC_ERR_UNSUPPORTED_PARAM, type, field->name, "") : 0;
}

/* Check a structure that has been copied, and copy what it points to. */
static int walk(HwsMarshal *marshal, HwsStruct type, uint8_t *copy)
{
    const HwsLayout *layout = &hws_layouts[type];
    uint32_t revision = layout->revisions[marshal->api];
    int status = 0;

    if (revision && *(const uint32_t *)copy != hws_version_word(marshal->api, revision))
        return refuse(marshal, NV_ENC_ERR_INVALID_VERSION, type, "version",
                      " from another API version than the session's");
    if (type == HWS_INITIALIZE_PARAMS)
        marshal->codec =
            hws_codec_find(marshal->api, copy + offsetof(NV_ENC_INITIALIZE_PARAMS, encodeGUID));
    if (type == HWS_CONFIG && marshal->codec == HWS_CODEC_NONE)
        return refuse(marshal, NV_ENC_ERR_UNSUPPORTED_PARAM, type, "encodeCodecConfig",
                      " for a codec that this API version lacks");
    for (const HwsField *field = layout->fields; field->name && !status; field++)
        if (applies(marshal, field))
            status = treat(marshal, type, field, copy);
    return status;
}

/* Give values the pointers that original has. */
static void keep_pointers(const HwsMarshal *marshal, HwsStruct type, uint8_t *values,
                          const uint8_t *original)
{
    for (const HwsField *field = hws_layouts[type].fields; field->name; field++) {
        if (applies(marshal, field) && hws_field_is_pointer(field))
            memcpy(values + field->offset, original + field->offset, field->size);
        else if (field->treatment == HWS_FIELD_EMBEDDED)
            keep_pointers(marshal, field->element, values + field->offset,
                          original + field->offset);
    }
}

/* NOLINTEND(misc-no-recursion) */

static int marshal_struct(HwsMarshal *marshal, HwsStruct type, void **params)
{
    int status = transfer(marshal, params, struct_size(marshal, type), 0);
    return status ? status : walk(marshal, type, *params);
}

int hws_marshal_pack(HwsMarshal *marshal, HwsStruct type, const void *params)
{
    void *source = (void *)params;
    uint32_t word = hws_version_word(marshal->api, hws_layouts[type].revisions[marshal->api]);

    if (!params)
        return refuse(marshal, NV_ENC_ERR_INVALID_PTR, type, "version", " through a NULL pointer");
    /* A structure of another version may be shorter, so it must not be copied first. */
    if (*(const uint32_t *)params != word)
        return walk(marshal, type, source);
    return marshal_struct(marshal, type, &source);
}

int hws_marshal_unpack(HwsMarshal *marshal, HwsStruct type, void **params)
{
    marshal->unpacking = true;
    return marshal_struct(marshal, type, params);
}

void hws_marshal_free(HwsMarshal *marshal)
{
    for (Copy *copy; (copy = marshal->copies); free(copy))
        marshal->copies = copy->next;
}

/* Writes only if something has changed, as a caller may share a structure between threads. */
static void copy_values(const HwsMarshal *marshal, HwsStruct type, void *to, const void *from)
{
    size_t size = struct_size(marshal, type);
    uint8_t values[HWS_STRUCT_MAX];

    memcpy(values, from, size);
    keep_pointers(marshal, type, values, to);
    if (memcmp(to, values, size) != 0)
        memcpy(to, values, size);
}

/* It is the only pointer that these structures carry, so it is packed right after them. */
static void *find_config(HwsStruct type, void *params)
{
    if (type == HWS_RECONFIGURE_PARAMS)
        return ((NV_ENC_RECONFIGURE_PARAMS *)params)->reInitEncodeParams.encodeConfig;
    return type == HWS_INITIALIZE_PARAMS ? ((NV_ENC_INITIALIZE_PARAMS *)params)->encodeConfig
                                         : NULL;
}

void hws_marshal_put_results(const HwsMarshal *marshal, HwsStruct type, void *params)
{
    const void *config = find_config(type, params);

    copy_values(marshal, type, marshal->packed, params);
    if (config)
        copy_values(marshal, HWS_CONFIG, marshal->packed + struct_size(marshal, type), config);
}

void hws_marshal_take_results(const HwsMarshal *marshal, HwsStruct type, void *params)
{
    void *config = find_config(type, params);

    copy_values(marshal, type, params, marshal->packed);
    if (config)
        copy_values(marshal, HWS_CONFIG, config, marshal->packed + struct_size(marshal, type));
}
