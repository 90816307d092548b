/* Finding programs, and telling from their files whether they take a preload. */
#ifndef TOOLS_PROGRAM_H
#define TOOLS_PROGRAM_H

#include <limits.h>

#include "core/base/util.h"

#define PLUGIN_NAME "libhwslim-plugin.so"

/* The second line of a script that 'hwslim wrap' wrote. */
#define WRAPPER_MARK "# Written by 'hwslim wrap'."

enum { EXIT_USAGE = 2, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

typedef enum Linkage {
    LINKAGE_OTHER, /* a script, or a file that cannot be read */
    LINKAGE_DYNAMIC,
    LINKAGE_STATIC,
    LINKAGE_MUSL,
    LINKAGE_FOREIGN, /* for another processor or word size */
    LINKAGE_PRIVILEGED,
} Linkage;

typedef struct Program {
    Linkage linkage;
    bool shared_libavutil;
} Program;

/* Look name up as the shell does, but pass over our own wrappers. Returns 0 or -errno. */
int program_find(char path[PATH_MAX], const char *name);

bool program_is_wrapper(const char *path);

/*
 * The words that a wrapper puts before its arguments, ending with NULL. The caller frees each word
 * and the array. Returns NULL if the script is not as 'hwslim wrap' wrote it.
 */
char **program_read_wrapper(const char *path);

Program program_inspect(const char *path);

/* Why a program cannot take the plugin, to follow its name; NULL if it can. */
const char *program_obstacle(Program program);

/* The running hwslim's own path. Returns 0 or -errno. */
int program_self(char path[PATH_MAX]);

/* A file that was built or installed with hwslim: in subfolder of its folder, or beside it. */
int program_sibling(char path[PATH_MAX], const char *subfolder, const char *name);

#endif
