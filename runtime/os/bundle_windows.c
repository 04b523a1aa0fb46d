// bundle_os.h for Windows. Its narrow functions read text in a local code page, so every path is
// converted, and goes to a wide one.
#include "runtime/os/bundle_windows.h"
#include "runtime/os/bundle_os.h"

#ifdef _WIN32

#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <malloc.h>
#include <stdlib.h>

enum { WIDE_TEXT_LENGTH = 4096 };

typedef wchar_t WideText[WIDE_TEXT_LENGTH];

// Always returns false.
static bool set_errno(DWORD error) {
    switch (error) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_DRIVE:
    case ERROR_BAD_NETPATH: errno = ENOENT; break;
    case ERROR_ACCESS_DENIED:
    case ERROR_SHARING_VIOLATION:
    case ERROR_USER_MAPPED_FILE:
    case ERROR_WRITE_PROTECT: errno = EACCES; break;
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_COMMITMENT_LIMIT: errno = ENOMEM; break;
    case ERROR_DISK_FULL: errno = ENOSPC; break;
    case ERROR_INSUFFICIENT_BUFFER:
    case ERROR_FILENAME_EXCED_RANGE: errno = ENAMETOOLONG; break;
    case ERROR_NO_UNICODE_TRANSLATION: errno = EILSEQ; break;
    case ERROR_INVALID_NAME: errno = EINVAL; break;
    default: errno = EIO;
    }
    return false;
}

static bool widen_text(WideText wide, const char *text) {
    return MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, wide, WIDE_TEXT_LENGTH) ||
           set_errno(GetLastError());
}

// Returns the bytes that the text needs with its terminator, and writes it only if they fit.
static size_t narrow_text(char *text, size_t bytes, const wchar_t *wide) {
    const int needed = WideCharToMultiByte(CP_UTF8, 0, wide, -1, NULL, 0, NULL, NULL);
    if ((size_t)needed <= bytes)
        WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, needed, NULL, NULL);
    return (size_t)needed;
}

void *bundle_os_allocate(size_t bytes) {
    return _aligned_malloc(bytes ? bytes : 1, 64);
}

void bundle_os_free(void *memory) {
    _aligned_free(memory);
}

double bundle_os_seconds(void) {
    LARGE_INTEGER ticks;
    LARGE_INTEGER per_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&per_second);
    return (double)ticks.QuadPart / (double)per_second.QuadPart;
}

FILE *bundle_os_open(const char *path, const char *mode) {
    WideText wide_path;
    WideText wide_mode;
    return widen_text(wide_path, path) && widen_text(wide_mode, mode)
               ? _wfopen(wide_path, wide_mode)
               : NULL;
}

// shell32 is loaded only here, so that a program which just uses the library does not link to it.
char **bundle_os_arguments(char **given) {
    typedef wchar_t **WINAPI Splitter(const wchar_t *line, int *count);
    const FARPROC found = GetProcAddress(LoadLibraryW(L"shell32.dll"), "CommandLineToArgvW");
    int count = 0;
    wchar_t **wide = found ? ((Splitter *)(void (*)(void))found)(GetCommandLineW(), &count) : NULL;
    size_t bytes = 0;
    for (int i = 0; i < count; i++)
        bytes += narrow_text(NULL, 0, wide[i]);
    char **words = wide ? calloc(((size_t)count + 1) * sizeof *words + bytes, 1) : NULL;
    for (size_t i = 0, used = 0; words && i < (size_t)count; i++) {
        words[i] = (char *)(words + count + 1) + used;
        used += narrow_text(words[i], bytes - used, wide[i]);
    }
    LocalFree(wide);
    return words ? words : given;
}

#if !BUNDLE_FREESTANDING

// Others may read the file, and rename or delete it, but not write to it. NULL on failure.
static HANDLE open_handle(const char *path, DWORD access, DWORD disposition) {
    WideText wide;
    if (!widen_text(wide, path))
        return NULL;
    const DWORD sharing =
        FILE_SHARE_READ | FILE_SHARE_DELETE | (access & GENERIC_WRITE ? 0 : FILE_SHARE_WRITE);
    HANDLE file = CreateFileW(wide, access, sharing, NULL, disposition, 0, NULL);
    if (file != INVALID_HANDLE_VALUE)
        return file;
    const DWORD error = GetLastError();
    const DWORD attributes = GetFileAttributesW(wide);
    set_errno(error);
    if (attributes != INVALID_FILE_ATTRIBUTES && attributes & FILE_ATTRIBUTE_DIRECTORY)
        errno = EISDIR;
    SetLastError(error);
    return NULL;
}

// ---- Memory

// Windows gives them only to a process with a privilege that few have.
void *bundle_os_allocate_large_pages(size_t bytes) {
    (void)bytes;
    return NULL;
}

static const char *map_handle(HANDLE file, size_t *bytes) {
    LARGE_INTEGER size;
    if (!GetFileSizeEx(file, &size))
        return NULL;
    *bytes = (size_t)size.QuadPart;
    if (!size.QuadPart)
        return "";
    HANDLE mapping = CreateFileMappingW(file, NULL, PAGE_READONLY, 0, 0, NULL);
    if (!mapping)
        return NULL;
    const char *contents = MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, 0);
    CloseHandle(mapping);
    return contents;
}

const char *bundle_os_map(const char *path, size_t *bytes) {
    HANDLE file = open_handle(path, GENERIC_READ, OPEN_EXISTING);
    if (!file)
        return NULL;
    const char *contents = map_handle(file, bytes);
    if (!contents)
        set_errno(GetLastError());
    CloseHandle(file);
    return contents;
}

void bundle_os_unmap(const char *contents, size_t bytes) {
    if (bytes)
        UnmapViewOfFile(contents);
}

// Unlocking pages that are not locked takes them out of the working set.
void bundle_os_evict(const char *contents, size_t offset, size_t bytes) {
    VirtualUnlock((char *)contents + offset, bytes);
}

// ---- Files

// Windows cannot wait for a file that another process has open, so it is tried again.
enum { RETRY_MILLISECONDS = 20, TRIES_FOR_A_WRITER = 30000, TRIES_FOR_A_READER = 100 };

FILE *bundle_os_open_draft(const char *draft) {
    HANDLE file;
    for (int tries = 1; !(file = open_handle(draft, GENERIC_WRITE, CREATE_ALWAYS)); tries++) {
        if (GetLastError() != ERROR_SHARING_VIOLATION || tries == TRIES_FOR_A_WRITER)
            return NULL;
        Sleep(RETRY_MILLISECONDS);
    }
    const int descriptor = _open_osfhandle((intptr_t)file, _O_WRONLY | _O_BINARY);
    FILE *stream = descriptor < 0 ? NULL : _fdopen(descriptor, "wb");
    if (descriptor < 0)
        CloseHandle(file);
    else if (!stream)
        _close(descriptor);
    return stream;
}

// A file cannot be replaced while it is read, which scanners of viruses and indexers do unasked.
bool bundle_os_publish_draft(FILE *file, const char *draft, const char *path) {
    WideText from;
    WideText to;
    if (ferror(file) || fflush(file) || _commit(_fileno(file)) || !widen_text(from, draft) ||
        !widen_text(to, path))
        return false;
    for (int tries = 1; !MoveFileExW(from, to, MOVEFILE_REPLACE_EXISTING); tries++) {
        set_errno(GetLastError());
        if (errno != EACCES || tries == TRIES_FOR_A_READER)
            return false;
        Sleep(RETRY_MILLISECONDS);
    }
    return true;
}

bool bundle_os_exists(const char *path) {
    WideText wide;
    return widen_text(wide, path) &&
           (GetFileAttributesW(wide) != INVALID_FILE_ATTRIBUTES || set_errno(GetLastError()));
}

bool bundle_os_remove(const char *path) {
    WideText wide;
    return widen_text(wide, path) && (DeleteFileW(wide) || set_errno(GetLastError()));
}

void bundle_os_touch(const char *path) {
    HANDLE file = open_handle(path, FILE_WRITE_ATTRIBUTES, OPEN_EXISTING);
    if (!file)
        return;
    FILETIME now;
    GetSystemTimeAsFileTime(&now);
    SetFileTime(file, NULL, NULL, &now);
    CloseHandle(file);
}

// It takes its parent's permissions, and those in a user's profile are private.
void bundle_os_make_folder(const char *path) {
    WideText wide;
    if (widen_text(wide, path))
        CreateDirectoryW(wide, NULL);
}

static int64_t join_halves(DWORD high, DWORD low) {
    return (int64_t)((uint64_t)high << 32 | low);
}

void bundle_os_list(const char *folder, bundle_os_visitor *visit, void *context) {
    char pattern[WIDE_TEXT_LENGTH];
    WideText wide;
    if (snprintf(pattern, sizeof pattern, "%s/*", folder) >= WIDE_TEXT_LENGTH ||
        !widen_text(wide, pattern))
        return;
    WIN32_FIND_DATAW file;
    HANDLE listing = FindFirstFileW(wide, &file);
    if (listing == INVALID_HANDLE_VALUE)
        return;
    do {
        char name[3 * MAX_PATH];
        const FILETIME changed = file.ftLastWriteTime;
        narrow_text(name, sizeof name, file.cFileName);
        visit(&(bundle_os_file){name, join_halves(file.nFileSizeHigh, file.nFileSizeLow),
                                join_halves(changed.dwHighDateTime, changed.dwLowDateTime)},
              context);
    } while (FindNextFileW(listing, &file));
    FindClose(listing);
}

size_t bundle_os_variable(const char *name, char *value, size_t bytes) {
    WideText wide;
    const wchar_t *text = widen_text(wide, name) ? _wgetenv(wide) : NULL;
    return narrow_text(value, bytes, text ? text : L"") - 1;
}

#endif
#endif
