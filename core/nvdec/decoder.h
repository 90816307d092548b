/*
 * The layer for an NVDEC decoder. It counts the decoder's memory, and puts growth, surface reuse
 * and output copies together. Each function stands in for the cuvid call of that name and returns a
 * CUresult. Decoding, mapping and unmapping may overlap, from any threads.
 */
#ifndef CORE_NVDEC_DECODER_H
#define CORE_NVDEC_DECODER_H

#include "core/instance/instance.h"
#include "core/nvdec/parser_map.h"

typedef struct HwsDecoder HwsDecoder;

/* *decoder is NULL on failure, and otherwise holds a reference to the instance. */
int hws_decoder_create(HwsDecoder **decoder, HwsInstance *instance, CUvideodecoder *handle,
                       const CUVIDDECODECREATEINFO *info);
int hws_decoder_destroy(HwsDecoder *decoder);
int hws_decoder_reconfigure(HwsDecoder *decoder, const CUVIDRECONFIGUREDECODERINFO *format);
int hws_decoder_decode(HwsDecoder *decoder, CUVIDPICPARAMS *picture);
int hws_decoder_map(HwsDecoder *decoder, int number, CUdeviceptr *pixels, unsigned *pitch,
                    CUVIDPROCPARAMS *params);
int hws_decoder_unmap(HwsDecoder *decoder, CUdeviceptr pixels);

/* The map for the parser that feeds it, or NULL if the decoder does not grow. */
HwsSurfaceMap *hws_decoder_parser_map(HwsDecoder *decoder);

#endif
