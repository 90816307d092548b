#include <stdlib.h>

#include "server/daemon/ptx.h"

#define SPACE " \t\r\n"

/* What follows the kernel's name in its definition, or NULL. */
static const char *find_entry(const char *text, size_t size, const char *name)
{
    const char *end = text + size;
    size_t length = strlen(name);

    while ((text = memmem(text, end - text, ".entry", 6))) {
        text += 6;
        text += strspn(text, SPACE);
        if (!strncmp(text, name, length) && text[length] && strchr(SPACE "({", text[length]))
            return text + length + strspn(text + length, SPACE);
    }
    return NULL;
}

/* The size of a declaration such as ".param .u64 x" or ".param .align 8 .b8 x[96]", or 0. */
static size_t declared_size(const char *text, size_t length)
{
    const char *bracket = memchr(text, '[', length);
    size_t count = bracket ? strtoul(bracket + 1, NULL, 10) : 1;

    if (count > HWS_MAX_PARAMETER_BYTES || memmem(text, length, ".v", 2))
        return 0;
    for (size_t i = 0; i + 2 < length; i++) {
        if (text[i] == '.' && strchr("bfsu", text[i + 1]) && strchr("123456789", text[i + 2])) {
            size_t bits = strtoul(text + i + 2, NULL, 10);
            return bits <= 128 ? bits / 8 * count : 0;
        }
    }
    return 0;
}

int hws_ptx_signature(HwsSignature *signature, const char *text, size_t size, const char *name)
{
    *signature = (HwsSignature){ 0 };
    if (!(text = find_entry(text, size, name)))
        return -ENOENT;
    if (*text != '(' || text[1 + strspn(text + 1, SPACE)] == ')')
        return 0;
    while (*text == '(' || *text == ',') {
        size_t length = strcspn(++text, ",)"), bytes = declared_size(text, length);

        if (!bytes || signature->count == HWS_MAX_PARAMETERS ||
            hws_align(bytes, 8) > HWS_MAX_PARAMETER_BYTES - signature->packed_size)
            return -EINVAL;
        signature->sizes[signature->count++] = (uint16_t)bytes;
        signature->packed_size += hws_align(bytes, 8);
        text += length;
    }
    return *text == ')' ? 0 : -EINVAL;
}
