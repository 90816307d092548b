#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/status/record.h"

static HwsRecordHeader make_header(const unsigned char *record, size_t size, const char *magic)
{
    HwsRecordHeader header = { .version = HWS_RECORD_VERSION, .checksum = 0xcbf29ce484222325 };

    memcpy(header.magic, magic, sizeof(header.magic));
    for (size_t i = sizeof(header); i < size; i++)
        header.checksum = (header.checksum ^ record[i]) * 0x100000001b3;
    return header;
}

void hws_record_seal(void *record, size_t size, const char *magic)
{
    *(HwsRecordHeader *)record = make_header(record, size, magic);
}

bool hws_record_is_valid(const void *record, size_t size, const char *magic)
{
    HwsRecordHeader expected = make_header(record, size, magic);
    return !memcmp(record, &expected, sizeof(expected));
}

void hws_record_set_text(char *field, size_t size, const char *text)
{
    size_t length = strnlen(text, size - 1);

    /* A UTF-8 character has up to three continuation bytes. */
    for (int i = 0; i < 3 && length && (text[length] & 0xc0) == 0x80; i++)
        length--;
    memcpy(field, text, length);
    memset(field + length, 0, size - length);
}

bool hws_record_write(int fd, const void *record, size_t size, int64_t offset)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + size > limit.rlim_cur)
        return false;
    return pwrite(fd, record, size, offset) == (ssize_t)size;
}

int hws_record_open(int folder, const char *name, int access, struct stat *info)
{
    int fd = openat(folder, name, access | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);

    if (fd >= 0 && (fstat(fd, info) < 0 || !S_ISREG(info->st_mode))) {
        close(fd);
        return -1;
    }
    return fd;
}

bool hws_record_lock(int fd)
{
    struct flock lock = { .l_type = F_WRLCK };
    return fcntl(fd, F_OFD_SETLK, &lock) == 0;
}

bool hws_record_is_locked(int fd)
{
    struct flock lock = { .l_type = F_RDLCK };
    return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

uint64_t hws_pid_namespace(void)
{
    struct stat info;
    return stat("/proc/self/ns/pid", &info) == 0 ? info.st_ino : 0;
}

int64_t hws_wall_clock(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * HWS_SECOND + now.tv_nsec / 1000;
}
