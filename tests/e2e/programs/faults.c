// Preloaded into dnnc, this counts the calls that change files. At number $FAULT_AT it kills the
// process or, if $FAULT is "full", fills the disk. With "no-links" it acts as a FAT volume does.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

static bool fault_is(const char *name) {
    const char *fault = getenv("FAULT");
    return fault && !strcmp(fault, name);
}

typedef enum { NEEDS_NOTHING, NEEDS_SPACE, NEEDS_LINKS } Need;

static bool fails(Need need) {
    static long calls;
    const char *at = getenv("FAULT_AT");
    const bool is_due = at && ++calls >= strtol(at, NULL, 10);
    if (is_due && fault_is("kill"))
        raise(SIGKILL);
    errno = fault_is("full") ? ENOSPC : EPERM;
    return fault_is("full") ? is_due && need != NEEDS_NOTHING
                            : fault_is("no-links") && need == NEEDS_LINKS;
}

#define INTERCEPT(type, name, need, parameters, arguments)                                         \
    type name parameters {                                                                         \
        type(*real) parameters = (type(*) parameters)dlsym(RTLD_NEXT, #name);                      \
        return fails(need) ? -1 : real arguments;                                                  \
    }

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved
INTERCEPT(ssize_t, write, NEEDS_SPACE, (int file, const void *at, size_t n), (file, at, n))
INTERCEPT(int, mkdir, NEEDS_SPACE, (const char *path, mode_t mode), (path, mode))
INTERCEPT(int, link, NEEDS_LINKS, (const char *from, const char *to), (from, to))
INTERCEPT(int, symlink, NEEDS_LINKS, (const char *from, const char *to), (from, to))
INTERCEPT(int, rename, NEEDS_NOTHING, (const char *from, const char *to), (from, to))
INTERCEPT(int, unlink, NEEDS_NOTHING, (const char *path), (path))
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
