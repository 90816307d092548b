/* For the libraries' tests: devices, and frames of random pixels. av_log() goes to test_log. */
#ifndef TESTS_MEDIA_H
#define TESTS_MEDIA_H

#include "tests/test.h"

#include <hwslim/interop.h>
#include <hwslim/nvenc.h>
#include <libavutil/hwcontext_cuda.h>
#include <libavutil/opt.h>
#include <semaphore.h>

AVBufferRef *open_device(const char *name);
CUcontext context_of(const AVBufferRef *device);
HwslimFootprint footprint_of(const AVBufferRef *device);
AVDictionary *dictionary(const char *text);

AVFrame *empty_frame(enum AVPixelFormat format, int width, int height);
void fill_frame(AVFrame *frame, uint32_t seed);
AVFrame *random_frame(enum AVPixelFormat format, int width, int height, uint32_t seed);
bool same_pixels(const AVFrame *a, const AVFrame *b);

/* Copy between the host and pitched GPU memory, and wait. */
void write_gpu(const AVBufferRef *device, void *to, size_t pitch, const void *from, size_t width,
               size_t height);
void read_gpu(const AVBufferRef *device, void *to, const void *from, size_t pitch, size_t width,
              size_t height);

/* Hold up a stream until gate is posted. */
void stall(const AVBufferRef *device, CUstream stream, sem_t *gate);

/* How many formats FFmpeg's CUDA frames have, and which. */
int cuda_formats(AVBufferRef *device, enum AVPixelFormat formats[64]);

#endif
