// Few of these differ in more than a line, so all systems share this file.
#define _DEFAULT_SOURCE
#include "runtime/os/bundle_process.h"
#include "runtime/os/bundle_windows.h"

#include <stdlib.h>
#include <string.h>

#ifndef __wasi__
#include <signal.h>
#endif

#if defined(_WIN32) || defined(__wasi__)

void *bundle_os_reserve(size_t bytes) {
    return calloc(bytes, 1);
}

int64_t bundle_os_parent(void) {
    return 0;
}

void bundle_os_survive_file_limits(void) {
}

#else

#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

void *bundle_os_reserve(size_t bytes) {
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

int64_t bundle_os_parent(void) {
    return getppid();
}

void bundle_os_survive_file_limits(void) {
    signal(SIGXFSZ, SIG_IGN);
}

#endif

int bundle_os_terminal_width(void) {
#if defined(_WIN32)
    HANDLE console = GetStdHandle(STD_ERROR_HANDLE);
    CONSOLE_SCREEN_BUFFER_INFO screen;
    DWORD mode;
    return GetConsoleScreenBufferInfo(console, &screen) && GetConsoleMode(console, &mode) &&
                   SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING)
               ? screen.dwSize.X
               : 0;
#elif defined(__wasi__)
    return 0;
#else
    const char *terminal = getenv("TERM");
    if (!isatty(STDERR_FILENO) || !terminal || !strcmp(terminal, "dumb"))
        return 0;
    struct winsize size = {0};
    return !ioctl(STDERR_FILENO, TIOCGWINSZ, &size) && size.ws_col ? size.ws_col : 80;
#endif
}

void bundle_os_catch_interrupts(void (*handle)(int number)) {
#ifdef __wasi__
    (void)handle;
#else
    signal(SIGINT, handle);
    signal(SIGTERM, handle);
#endif
}
