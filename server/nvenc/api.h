/* NVENC API versions: which the server can forward, and which an FFmpeg build uses. */
#ifndef SERVER_NVENC_API_H
#define SERVER_NVENC_API_H

#include <stdbool.h>

/* API versions are 16 * major + minor. Whether this one can be forwarded. */
bool hws_nvenc_api_is_known(int api);

/*
 * The API version that this process's FFmpeg was built for, before it has loaded NVENC; 0 if that
 * cannot be told. It reads the code of libavcodec, or of the program if that is linked in, which
 * takes milliseconds. A wrong answer does no harm beyond an error: the version that the job then
 * really uses is checked. Thread-safe.
 */
int hws_nvenc_program_api(void);

/* The same for an ELF file. */
int hws_nvenc_file_api(const char *path);

#endif
