/* Preloaded, this passes for a libavcodec that was built for NVENC API 13.1. */
#include <stdint.h>

void set_versions(volatile uint32_t *word);

void set_versions(volatile uint32_t *word)
{
    *word = 0x7101000d;
    *word = 0x7102000d;
    *word = 0x7104000d;
}
