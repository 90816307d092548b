/* For the tests of the encoder wrapper: encode random pictures, and check each that comes out. */
#ifndef TESTS_ENCODING_H
#define TESTS_ENCODING_H

#include "tests/media.h"

enum { WIDTH = 176, HEIGHT = 144 };

/* An encoder, and a decoder that checks what comes out of it. */
typedef struct Run {
    AVBufferRef *device;
    HwslimEncoder *encoder;
    AVCodecContext *decoder;
    uint32_t seed;
    int sent, packets, pictures;
    uint32_t keys; /* a bit for each key frame's time stamp */
} Run;

/* Open the encoder with these options, and a device unless the run has one. */
int start(Run *run, const char *text);

void stop(Run *run);

/* Send a frame and check the packets that are ready. NULL flushes. */
int feed(Run *run, const AVFrame *frame);

/* The run's next picture, in host memory. The caller frees it. */
AVFrame *next_frame(Run *run, enum AVPictureType type);

/* Feed the next picture. */
int send_host(Run *run, enum AVPictureType type);

/* Feed so many pictures, then flush. */
int encode_some(Run *run, int frames);

#endif
