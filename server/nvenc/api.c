/*
 * Finding the NVENC API version that FFmpeg was built for. It exports no word of that, but its code
 * stores a version word into each structure, and every such word contains the API version.
 */
#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include "server/nvenc/api.h"
#include "server/nvenc/layout.h"

#define FIRST_MAJOR 8
#define MAJORS 32
#define MINORS 4

/*
 * The revisions of the session's parameters, the function list and a mapping, which have not
 * changed since API 8. Other code has one such word by chance now and then, but not all three.
 */
#define WANTED (1 << 1 | 1 << 2 | 1 << 4)

#define CHUNK (16 * 1024)

typedef struct Search {
    uint8_t seen[MAJORS][MINORS]; /* a bit for each revision */
    uint16_t low_halves[32];      /* aarch64: the last constant that each register was given */
    int api;
} Search;

static void note_word(Search *search, uint32_t word)
{
    uint32_t major = word & 0xffff, minor = word >> 24 & 15, revision = word >> 16 & 0xff;

    if (word >> 28 != 7 || major < FIRST_MAJOR || major >= MAJORS || minor >= MINORS ||
        revision >= 8)
        return;
    search->seen[major][minor] |= 1 << revision;
    if ((search->seen[major][minor] & WANTED) == WANTED)
        search->api = hws_api_number(word);
}

/* An x86 instruction holds a constant as it is, at any alignment. */
static void search_bytes(Search *search, const uint8_t *code, size_t size)
{
    uint32_t word;

    for (size_t i = 0; i + 4 <= size; i++) {
        if (code[i + 3] >> 4 == 7 && !code[i + 1]) {
            memcpy(&word, code + i, 4);
            note_word(search, word);
        }
    }
}

/* On aarch64, MOVZ sets a register to the low half, and MOVK with a shift of 16 adds the high. */
static void search_aarch64(Search *search, const uint8_t *code, size_t size)
{
    uint32_t instruction;

    for (size_t i = 0; i + 4 <= size; i += 4) {
        memcpy(&instruction, code + i, 4);
        uint32_t operation = instruction & 0x7fe00000, half = instruction >> 5 & 0xffff;
        uint16_t *low = &search->low_halves[instruction & 31];

        if (operation == 0x52800000)
            *low = (uint16_t)half;
        else if (operation == 0x72a00000)
            note_word(search, half << 16 | *low);
    }
}

/* It reads the file rather than the mapping, whose pages would then count as the job's. */
static void search_segment(Search *search, int fd, const ElfW(Phdr) * segment, bool aarch64)
{
    uint8_t code[CHUNK + 3];

    for (size_t done = 0; done < segment->p_filesz && !search->api; done += CHUNK) {
        ssize_t size = pread(fd, code, HWS_MIN(sizeof(code), segment->p_filesz - done),
                             (off_t)(segment->p_offset + done));
        if (size <= 0)
            return;
        (aarch64 ? search_aarch64 : search_bytes)(search, code, (size_t)size);
    }
}

int hws_nvenc_file_api(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    Search search = { 0 };
    ElfW(Ehdr) file;
    ElfW(Phdr) segment;

    if (fd < 0)
        return 0;
    if (read(fd, &file, sizeof(file)) != sizeof(file) || memcmp(file.e_ident, ELFMAG, SELFMAG) != 0)
        file.e_phnum = 0;
    for (int i = 0; i < file.e_phnum; i++)
        if (pread(fd, &segment, sizeof(segment), (off_t)(file.e_phoff + i * sizeof(segment))) ==
                sizeof(segment) &&
            segment.p_type == PT_LOAD && segment.p_flags & PF_X)
            search_segment(&search, fd, &segment, file.e_machine == EM_AARCH64);
    close(fd);
    return search.api;
}

static int find_libavcodec(struct dl_phdr_info *object, size_t size, void *path)
{
    if (!hws_starts_with(hws_basename(object->dlpi_name), "libavcodec"))
        return 0;
    *(const char **)path = object->dlpi_name;
    return 1;
}

int hws_nvenc_program_api(void)
{
    const char *path = "/proc/self/exe";

    dl_iterate_phdr(find_libavcodec, &path);
    return hws_nvenc_file_api(path);
}

bool hws_nvenc_api_is_known(int api)
{
    return hws_api_find(api) != HWS_API_UNKNOWN;
}
