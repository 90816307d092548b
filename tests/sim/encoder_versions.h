/*
 * What differs between the NVENC API versions that the simulated driver takes. It shares nothing
 * with the server's description of the same structures, so that it can catch a mistake there.
 * Fields that are not named here are at the same offsets in every version.
 */
#ifndef TESTS_SIM_ENCODER_VERSIONS_H
#define TESTS_SIM_ENCODER_VERSIONS_H

#include <stdint.h>

/* X(name without NV_ENC_) */
#define SIM_STRUCTS(X)                                                                             \
    X(OPEN_ENCODE_SESSION_EX_PARAMS)                                                               \
    X(CAPS_PARAM)                                                                                  \
    X(PRESET_CONFIG)                                                                               \
    X(CONFIG)                                                                                      \
    X(INITIALIZE_PARAMS)                                                                           \
    X(RECONFIGURE_PARAMS)                                                                          \
    X(SEQUENCE_PARAM_PAYLOAD)                                                                      \
    X(CREATE_INPUT_BUFFER)                                                                         \
    X(CREATE_BITSTREAM_BUFFER)                                                                     \
    X(REGISTER_RESOURCE)                                                                           \
    X(MAP_INPUT_RESOURCE)                                                                          \
    X(LOCK_INPUT_BUFFER)                                                                           \
    X(LOCK_BITSTREAM)                                                                              \
    X(PIC_PARAMS)

#define SIM_STRUCT_NAME(name) SIM_##name,
typedef enum SimStruct { SIM_STRUCTS(SIM_STRUCT_NAME) SIM_STRUCT_COUNT } SimStruct;

/* The largest structure. */
#define SIM_STRUCT_MAX 5128

typedef struct SimApi {
    int number; /* 121 for 12.1 */
    uint32_t words[SIM_STRUCT_COUNT];
    unsigned sizes[SIM_STRUCT_COUNT];

    /* Offsets in NV_ENC_PIC_PARAMS, for H.264, HEVC and AV1 where there are three; 0 if absent. */
    unsigned qp_map, payload_count[3], payloads[3], light_level[3], mastering[3], displays[3];
} SimApi;

#define SIM_LIGHT_LEVEL_SIZE 4
#define SIM_MASTERING_SIZE 24
#define SIM_DISPLAYS_SIZE 960

#define SIM_API_COUNT 6
extern const SimApi sim_apis[SIM_API_COUNT];

#endif
