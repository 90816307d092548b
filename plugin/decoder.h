/* NVDEC decoders that start with one surface and grow as pictures need more. */
#ifndef PLUGIN_DECODER_H
#define PLUGIN_DECODER_H

#include "plugin/surfaces.h"

/* Whether decoders grow in this process, on this driver. */
bool hws_decoder_grows(void);

/* Have decoders made on this thread write their handle to *handle, until called with NULL. */
void hws_decoder_watch(CUvideodecoder *handle);

/* The map for the parser that feeds a decoder, or NULL if that is not one that grows. */
HwsSurfaceMap *hws_decoder_map(CUvideodecoder handle);

#endif
