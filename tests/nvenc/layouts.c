/*
 * For nvenc_layout_test.sh: prints what the server and the simulator believe of NVENC's structures.
 *
 *   layouts pointers API    a line for each pointer field that the server knows of
 *   layouts claims API      C statements, which must hold with that version's header
 *   layouts api [FILE]      the API version that a file, or this process, was built for
 */
#include <stdio.h>
#include <stdlib.h>

#include "server/nvenc/api.h"
#include "server/nvenc/layout.h"
#include "tests/sim/encoder_versions.h"

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the structures nest */
static void print_pointers(HwsApi api, const char *path, HwsStruct type)
{
    char longer[256];

    for (const HwsField *field = hws_layouts[type].fields; field->name; field++) {
        if (api < field->first || api > field->last)
            continue;
        snprintf(longer, sizeof(longer), "%s.%s", path, field->name);
        if (hws_field_is_pointer(field))
            puts(longer);
        else if (field->treatment == HWS_FIELD_EMBEDDED)
            print_pointers(api, longer, field->element);
    }
}

/* The member of a union that a field's name leads through must be its codec's. */
static bool codec_fits_name(const HwsField *field)
{
    HwsCodec codec = strstr(field->name, "MeOnly")  ? HWS_CODEC_MOTION
                     : strstr(field->name, ".h264") ? HWS_CODEC_H264
                     : strstr(field->name, ".hevc") ? HWS_CODEC_HEVC
                     : strstr(field->name, ".av1")  ? HWS_CODEC_AV1
                                                    : HWS_CODEC_NONE;
    return field->codec == codec;
}

static void claim_field(HwsApi api, const char *type, const HwsField *field)
{
    const HwsLayout *element = &hws_layouts[field->element];
    bool embedded = field->treatment == HWS_FIELD_EMBEDDED;

    printf("CLAIM(\"the codec of %s\" && %d);\n", field->name, codec_fits_name(field));
    if (field->treatment == HWS_FIELD_FLAG_OFF)
        printf("FLAG(%s, %s, %u, %u);\n", type, field->name, field->offset, field->size);
    else
        printf("FIELD(%s, %s, %u, %u);\n", type, field->name, field->offset,
               embedded ? element->sizes[api] : field->size);
    if (field->element)
        printf("CLAIM(_Generic(%sMEMBER(%s, %s), %s *: 1, default: 0));\n", embedded ? "&" : "",
               type, field->name, element->name);
    if (field->element_size)
        printf("TARGET(%s, %s, %u);\n", type, field->name, field->element_size);
    if (field->count_name)
        printf("FIELD(%s, %s, %u, 4);\n", type, field->count_name, field->count_offset);
}

static void claim_server(HwsApi api)
{
    printf("CLAIM(NVENCAPI_VERSION == %#x);\n", hws_version_word(api, 0));
    printf("CLAIM(NV_ENCODE_API_FUNCTION_LIST_VER == %#x);\n",
           hws_version_word(api, HWS_FUNCTION_LIST_REVISION));
    for (const HwsLayout *layout = hws_layouts + 1; layout < hws_layouts + HWS_STRUCT_COUNT;
         layout++) {
        printf("CLAIM(sizeof(%s) == %u);\n", layout->name, layout->sizes[api]);
        printf("CLAIM(sizeof(%s) <= %d);\n", layout->name, HWS_STRUCT_MAX);
        if (layout->revisions[api])
            printf("CLAIM(%s_VER == %#x);\n", layout->name,
                   hws_version_word(api, layout->revisions[api]));
        for (const HwsField *field = layout->fields; field->name; field++)
            if (api >= field->first && api <= field->last)
                claim_field(api, layout->name, field);
    }
}

static void claim_picture(const char *codec, const char *name, unsigned offset, int size,
                          int target_size)
{
    if (offset)
        printf("FIELD(NV_ENC_PIC_PARAMS, codecPicParams.%sPicParams.%s, %u, %d);\n", codec, name,
               offset, size);
    if (offset && target_size)
        printf("TARGET(NV_ENC_PIC_PARAMS, codecPicParams.%sPicParams.%s, %d);\n", codec, name,
               target_size);
}

static void claim_simulator(const SimApi *api)
{
#define NAME(name) "NV_ENC_" #name,
    static const char *const names[] = { SIM_STRUCTS(NAME) }, *codecs[] = { "h264", "hevc", "av1" };

    for (int i = 0; i < SIM_STRUCT_COUNT; i++)
        printf("CLAIM(sizeof(%s) == %u && %s_VER == %#x);\n", names[i], api->sizes[i], names[i],
               api->words[i]);
    printf("FIELD(NV_ENC_PIC_PARAMS, qpDeltaMap, %u, 8);\n", api->qp_map);
    for (int i = 0; i < HWS_COUNT(codecs); i++) {
        claim_picture(codecs[i], i < 2 ? "seiPayloadArray" : "obuPayloadArray", api->payloads[i], 8,
                      0);
        claim_picture(codecs[i], i < 2 ? "seiPayloadArrayCnt" : "obuPayloadArrayCnt",
                      api->payload_count[i], 4, 0);
        claim_picture(codecs[i], "pMaxCll", api->light_level[i], 8, SIM_LIGHT_LEVEL_SIZE);
        claim_picture(codecs[i], "pMasteringDisplay", api->mastering[i], 8, SIM_MASTERING_SIZE);
        claim_picture(codecs[i], "p3DReferenceDisplayInfo", api->displays[i], 8, SIM_DISPLAYS_SIZE);
    }
}

static HwsApi parse_api(const char *text)
{
    char *rest;
    long major = strtol(text, &rest, 10);

    return *rest == '.' ? hws_api_find((int)(16 * major + strtol(rest + 1, NULL, 10)))
                        : HWS_API_UNKNOWN;
}

int main(int argc, char **argv)
{
    HwsApi api = argc == 3 ? parse_api(argv[2]) : HWS_API_UNKNOWN;

    if (argc >= 2 && !strcmp(argv[1], "api")) {
        int number = argc > 2 ? hws_nvenc_file_api(argv[2]) : hws_nvenc_program_api();
        printf("%d.%d\n", number >> 4, number & 15);
    } else if (api == HWS_API_UNKNOWN) {
        return EXIT_FAILURE;
    } else if (!strcmp(argv[1], "pointers")) {
        for (int type = 1; type < HWS_STRUCT_COUNT; type++)
            print_pointers(api, hws_layouts[type].name, type);
    } else {
        claim_server(api);
        claim_simulator(&sim_apis[api]);
    }
    return EXIT_SUCCESS;
}
