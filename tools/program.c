#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "tools/program.h"

#if defined(__aarch64__)
#define OWN_MACHINE EM_AARCH64
#else
#define OWN_MACHINE EM_X86_64
#endif

#define MAX_SEGMENTS 64
#define MAX_DYNAMIC_ENTRIES 1024

static bool read_at(int fd, void *buffer, size_t size, uint64_t offset)
{
    return offset <= INT64_MAX && pread(fd, buffer, size, (off_t)offset) == (ssize_t)size;
}

/* Reads what there is of a string, which may end the file. */
static void read_string(int fd, char text[256], uint64_t offset)
{
    ssize_t length = offset <= INT64_MAX ? pread(fd, text, 255, (off_t)offset) : 0;
    text[HWS_MAX(length, 0)] = '\0';
}

bool program_is_wrapper(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    char start[256];

    if (fd < 0)
        return false;
    read_string(fd, start, 0);
    close(fd);
    return hws_starts_with(start, "#!/bin/sh\n" WRAPPER_MARK);
}

/* Removes the quotes from the word at *text, in place, and steps over it and the space after it. */
static char *take_word(char **text)
{
    char *word = *text, *from = word, *to = word;

    for (bool quoted = false; *from && (quoted || *from != ' '); from++) {
        if (*from == '\'')
            quoted = !quoted;
        else if (!quoted && *from == '\\' && from[1])
            *to++ = *++from;
        else if (quoted || *from == '-' || *from == 'o')
            *to++ = *from;
        else
            return NULL;
    }
    if (!*from)
        return NULL;
    *text = from + 1;
    *to = '\0';
    return strdup(word);
}

char **program_read_wrapper(const char *path)
{
    enum { MAX_WORDS = 5, MAX_SIZE = 128 * 1024 };
    char **words = calloc(MAX_WORDS + 1, sizeof(*words)), *script = calloc(1, MAX_SIZE), *text;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), count = 0;
    bool whole = false;

    /* The command is the third line, and the last. */
    if (words && script && fd >= 0 && read(fd, script, MAX_SIZE - 1) > 0 &&
        (text = strchr(script, '\n')) && (text = strchr(text + 1, '\n')) &&
        hws_starts_with(text, "\nexec ")) {
        text += strlen("\nexec ");
        while (!whole && count < MAX_WORDS && (words[count] = take_word(&text))) {
            whole = !strcmp(text, "\"$@\"\n");
            count++;
        }
    }
    if (fd >= 0)
        close(fd);
    free(script);
    if (whole)
        return words;
    while (count)
        free(words[--count]);
    free((void *)words);
    return NULL;
}

static int check_executable(const char *path)
{
    struct stat status;

    if (stat(path, &status) < 0)
        return -errno;
    return S_ISREG(status.st_mode) && access(path, X_OK) == 0 ? 0 : -EACCES;
}

int program_find(char path[PATH_MAX], const char *name)
{
    const char *folders = getenv("PATH");
    int error = -ENOENT;

    if (strchr(name, '/'))
        return snprintf(path, PATH_MAX, "%s", name) < PATH_MAX ? check_executable(path)
                                                               : -ENAMETOOLONG;
    for (folders = folders ? folders : "/usr/local/bin:/usr/bin:/bin"; *name; folders++) {
        int length = (int)strcspn(folders, ":");

        if (snprintf(path, PATH_MAX, "%.*s%s/%s", length, folders, length ? "" : ".", name) <
            PATH_MAX) {
            int ret = check_executable(path);
            if (!ret && !program_is_wrapper(path))
                return 0;
            if (ret == -EACCES)
                error = ret;
        }
        if (!*(folders += length))
            break;
    }
    return error;
}

static uint64_t file_offset(const Elf64_Phdr *segments, int count, uint64_t address)
{
    for (int i = 0; i < count; i++)
        if (segments[i].p_type == PT_LOAD && address - segments[i].p_vaddr < segments[i].p_filesz)
            return address - segments[i].p_vaddr + segments[i].p_offset;
    return UINT64_MAX;
}

static bool needs_libavutil(int fd, const Elf64_Phdr *segments, int count,
                            const Elf64_Phdr *dynamic)
{
    Elf64_Dyn entries[MAX_DYNAMIC_ENTRIES];
    size_t size = HWS_MIN(dynamic->p_filesz / sizeof(*entries), MAX_DYNAMIC_ENTRIES);
    uint64_t strings = UINT64_MAX;
    char name[256];

    if (!read_at(fd, entries, size * sizeof(*entries), dynamic->p_offset))
        return false;
    for (size_t i = 0; i < size; i++)
        if (entries[i].d_tag == DT_STRTAB)
            strings = file_offset(segments, count, entries[i].d_un.d_ptr);
    for (size_t i = 0; i < size && strings != UINT64_MAX; i++) {
        if (entries[i].d_tag != DT_NEEDED)
            continue;
        read_string(fd, name, strings + entries[i].d_un.d_val);
        if (hws_starts_with(hws_basename(name), "libavutil"))
            return true;
    }
    return false;
}

static Program inspect_elf(int fd)
{
    Program program = { LINKAGE_STATIC, false };
    Elf64_Phdr segments[MAX_SEGMENTS];
    Elf64_Ehdr header;
    char loader[256];

    if (!read_at(fd, &header, sizeof(header), 0) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return (Program){ LINKAGE_OTHER, false };
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != OWN_MACHINE)
        return (Program){ LINKAGE_FOREIGN, false };
    if (header.e_phnum > MAX_SEGMENTS ||
        !read_at(fd, segments, header.e_phnum * sizeof(*segments), header.e_phoff))
        return (Program){ LINKAGE_OTHER, false };

    for (int i = 0; i < header.e_phnum; i++) {
        if (segments[i].p_type == PT_INTERP) {
            read_string(fd, loader, segments[i].p_offset);
            program.linkage = strstr(loader, "ld-musl") ? LINKAGE_MUSL : LINKAGE_DYNAMIC;
        } else if (segments[i].p_type == PT_DYNAMIC) {
            program.shared_libavutil = needs_libavutil(fd, segments, header.e_phnum, &segments[i]);
        }
    }
    return program;
}

/* The loader ignores LD_PRELOAD for a program that gains privileges as it starts. */
static bool gains_privileges(const char *path)
{
    struct statvfs mount;
    struct stat status;

    if (stat(path, &status) < 0 || (statvfs(path, &mount) == 0 && mount.f_flag & ST_NOSUID))
        return false;
    return (status.st_mode & S_ISUID && status.st_uid != getuid()) ||
           (status.st_mode & S_ISGID && status.st_gid != getgid()) ||
           (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0);
}

Program program_inspect(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    Program program = { LINKAGE_OTHER, false };

    if (fd >= 0) {
        program = inspect_elf(fd);
        close(fd);
    }
    if ((fd < 0 || program.linkage == LINKAGE_DYNAMIC) && gains_privileges(path))
        program.linkage = LINKAGE_PRIVILEGED;
    return program;
}

const char *program_obstacle(Program program)
{
    switch (program.linkage) {
    case LINKAGE_STATIC:
        return "is fully static";
    case LINKAGE_MUSL:
        return "is built for musl, not glibc";
    case LINKAGE_FOREIGN:
        return "is built for another processor";
    case LINKAGE_PRIVILEGED:
        return "is setuid, setgid or has file capabilities";
    default:
        return NULL;
    }
}

int program_self(char path[PATH_MAX])
{
    return realpath("/proc/self/exe", path) ? 0 : -errno;
}

int program_sibling(char path[PATH_MAX], const char *subfolder, const char *name)
{
    /* As installed; as in the build folder and the relocatable archive; and all in one folder. */
    const char *const places[] = { subfolder, "../lib/hwslim", "." };
    char self[PATH_MAX], candidate[2 * PATH_MAX];
    int ret = program_self(self);

    for (int i = 0; i < HWS_COUNT(places) && ret >= 0; i++) {
        snprintf(candidate, sizeof(candidate), "%.*s%s/%s", (int)(hws_basename(self) - self), self,
                 places[i], name);
        if (realpath(candidate, path))
            return 0;
    }
    return -ENOENT;
}
