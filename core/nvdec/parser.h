/*
 * The layer between NVIDIA's parser and the callbacks of a *_cuvid decoder, which applies the map
 * of parser_map.h. Calls for one parser must not overlap. Those that return int return a CUresult.
 */
#ifndef CORE_NVDEC_PARSER_H
#define CORE_NVDEC_PARSER_H

#include "core/nvdec/decoder.h"

typedef struct HwsParser HwsParser;

/*
 * In place of cuvidCreateVideoParser(). *parser stays NULL if the driver's parser is used as it is.
 * decoders maps handles to HwsDecoder, and must outlive the parser.
 */
int hws_parser_create(HwsParser **parser, HwsInstance *instance, HwsRegistry *decoders,
                      CUvideoparser *handle, CUVIDPARSERPARAMS *params);

int hws_parser_destroy(HwsParser *parser);

/* Call it for each new decoder: one that is made in a parser's callback is that parser's. */
void hws_parser_adopt(CUvideodecoder decoder);

#endif
