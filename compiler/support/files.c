#include "compiler/support/files.h"

#include "compiler/support/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;

static _Noreturn void fail_system(const char *action, const char *path, int error) {
    fail("cannot %s '%s': %s", action, path, strerror(error));
}

Bytes bytes_of(const char *text) {
    return (Bytes){(const uint8_t *)text, strlen(text)};
}

static void unmap(void *contents) {
    munmap((void *)((Bytes *)contents)->at, ((Bytes *)contents)->count);
}

static Strings *read_paths(void) {
    static const char key;
    return session_singleton(&key, sizeof(Strings));
}

Strings files_read(void) {
    return *read_paths();
}

Bytes read_file(const char *path) {
    PUSH(*read_paths(), format("%s", path));
    struct stat status;
    if (stat(path, &status))
        fail_system("read", path, errno);
    if (!S_ISREG(status.st_mode))
        fail("cannot read '%s': it is %s", path,
             S_ISDIR(status.st_mode) ? "a folder" : "not a file");
    if (!status.st_size)
        return bytes_of("");
    int file = open(path, O_RDONLY);
    if (file < 0)
        fail_system("read", path, errno);
    void *mapped = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    int error = errno;
    close(file);
    if (mapped == MAP_FAILED)
        fail_system("read", path, error);
    Bytes *contents = NEW(Bytes);
    *contents = (Bytes){mapped, (size_t)status.st_size};
    session_defer(unmap, contents);
    return *contents;
}

void evict_file(Bytes contents) {
    if (contents.count)
        madvise((void *)contents.at, contents.count, MADV_DONTNEED);
}

// These return 0 or the system's error.
static int write_all(int file, Bytes bytes) {
    while (bytes.count) {
        ssize_t written = write(file, bytes.at, bytes.count);
        if (written < 0 && errno != EINTR)
            return errno;
        if (written > 0)
            bytes = (Bytes){bytes.at + written, bytes.count - (size_t)written};
    }
    return 0;
}

static int write_and_close(int file, Pieces pieces) {
    if (file < 0)
        return errno;
    int error = 0;
    FOR_EACH (piece, pieces)
        error = error ? error : write_all(file, piece);
    return close(file) && !error ? errno : error;
}

static int replace_file(const char *path, Pieces pieces) {
    const char *partial;
    int file;
    long number = getpid(); // which a process in another container may have too
    do {
        partial = format("%s.%ld.partial", path, number++);
        file = open(partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    } while (file < 0 && errno == EEXIST);
    int error = write_and_close(file, pieces);
    if (!error && rename(partial, path))
        error = errno;
    if (error)
        unlink(partial);
    return error;
}

void write_file(const char *path, Pieces pieces) {
    struct stat status;
    bool exists = !stat(path, &status);
    int error = exists && !S_ISREG(status.st_mode) // such as /dev/stdout
                    ? write_and_close(open(path, O_WRONLY | O_CLOEXEC), pieces)
                    : replace_file(exists ? resolve_path(path) : path, pieces);
    if (error)
        fail_system("write", path, error);
}

void write_bytes(const char *path, Bytes contents) {
    write_file(path, (Pieces){&contents, 1, 1});
}

bool path_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool is_same_file(const char *a, const char *b) {
    struct stat first;
    struct stat second;
    return a && b && !stat(a, &first) && !stat(b, &second) && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

void make_folders(const char *path) {
    if (is_folder(path))
        return;
    if (!same_text(path_folder(path), path))
        make_folders(path_folder(path));
    if (mkdir(path, 0777)) {
        int error = errno;
        if (!is_folder(path)) // another process may have been quicker
            fail_system("create the folder", path, error);
    }
}

void rename_path(const char *from, const char *to) {
    if (rename(from, to))
        fail_system("write", to, errno);
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

Strings list_folder(const char *path) {
    DIR *folder = opendir(path);
    if (!folder)
        fail_system("list", path, errno);
    Strings names = {0};
    for (struct dirent *entry; (entry = readdir(folder));)
        if (!same_text(entry->d_name, ".") && !same_text(entry->d_name, ".."))
            PUSH(names, format("%s", entry->d_name));
    closedir(folder);
    if (names.count)
        qsort(names.at, (size_t)names.count, sizeof *names.at, compare_names);
    return names;
}

// Follows no links.
static void remove_entry(int parent, const char *name) {
    int descriptor = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *folder = descriptor < 0 ? NULL : fdopendir(descriptor);
    if (folder) {
        for (struct dirent *entry; (entry = readdir(folder));)
            if (!same_text(entry->d_name, ".") && !same_text(entry->d_name, ".."))
                remove_entry(descriptor, entry->d_name);
        closedir(folder);
    }
    unlinkat(parent, name, descriptor < 0 ? 0 : AT_REMOVEDIR);
}

void remove_tree(const char *path) {
    remove_entry(AT_FDCWD, path);
}

// Where the file system has no locks, the work goes ahead without one.
static int open_locked(const char *path, int flags) {
    int file = open(path, flags | O_CLOEXEC, 0600);
    if (file < 0)
        fail_system("open", path, errno);
    while (flock(file, LOCK_EX) && errno == EINTR)
        continue;
    return file;
}

void with_folder_locked(const char *path, void (*work)(void *), void *argument) {
    int lock = open_locked(path, O_RDONLY | O_DIRECTORY);
    const Failure *failure = attempt(work, argument);
    close(lock);
    if (failure)
        fail_as(failure->kind, "%s", failure->message);
}

// A temporary folder holds this file, which its maker keeps locked for as long as it lives.
static const char owner_mark[] = ".dnnc-temporary";

static void remove_if_abandoned(const char *folder) {
    struct stat status;
    if (lstat(folder, &status) || status.st_uid != geteuid() || !S_ISDIR(status.st_mode))
        return;
    int mark = open(path_join(folder, owner_mark), O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    if (mark < 0)
        return;
    if (!flock(mark, LOCK_EX | LOCK_NB))
        remove_tree(folder);
    close(mark);
}

static void remove_abandoned_folders(void *prefix) {
    Strings names = list_folder(path_folder(prefix));
    FOR_EACH (name, names)
        if (starts_with(name, path_name(prefix)))
            remove_if_abandoned(path_join(path_folder(prefix), name));
}

typedef struct {
    char *path;
    int lock;
} TemporaryFolder;

static void remove_temporary_folder(void *resource) {
    const TemporaryFolder *folder = resource;
    if (folder->lock >= 0)
        close(folder->lock);
    remove_tree(folder->path);
}

const char *make_temporary_folder(const char *prefix) {
    attempt(remove_abandoned_folders, (void *)prefix);
    TemporaryFolder *folder = NEW(TemporaryFolder);
    *folder = (TemporaryFolder){(char *)format("%sXXXXXX", prefix), -1};
    if (!mkdtemp(folder->path))
        fail_system("create a folder in", path_folder(prefix), errno);
    session_defer(remove_temporary_folder, folder);
    // The mark gets its name only once it is locked.
    const char *mark = path_join(folder->path, owner_mark);
    folder->lock = open_locked(format("%s.partial", mark), O_RDWR | O_CREAT);
    rename_path(format("%s.partial", mark), mark);
    return folder->path;
}

const char *environment(const char *name, const char *fallback) {
    const char *value = getenv(name);
    return value && *value ? value : fallback;
}

const char *resolve_path(const char *path) {
    char resolved[PATH_MAX];
    if (!realpath(path, resolved))
        fail_system("find", path, errno);
    return format("%s", resolved);
}

const char *path_join(const char *folder, const char *name) {
    return format("%s%s%s", folder, ends_with(folder, "/") ? "" : "/", name);
}

const char *path_folder(const char *path) {
    const char *slash = strrchr(path, '/');
    return !slash ? "." : slash == path ? "/" : format("%.*s", (int)(slash - path), path);
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_stem(const char *path) {
    const char *name = path_name(path);
    const char *dot = strrchr(name, '.');
    return dot && dot != name ? format("%.*s", (int)(dot - name), name) : name;
}

int start_process(Strings command, const char *log_path) {
    char **arguments = NEW_ARRAY(char *, command.count + 1);
    FOR_EACH (word, command)
        arguments[word_index] = (char *)word;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (log_path) {
        posix_spawn_file_actions_addopen(&actions, 1, log_path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
        posix_spawn_file_actions_adddup2(&actions, 1, 2);
    }
    fflush(NULL);
    pid_t child;
    int error = posix_spawnp(&child, command.at[0], &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error)
        fail_system("start", command.at[0], error);
    return child;
}

int wait_for_process(int *id) {
    int status;
    pid_t ended;
    while ((ended = waitpid(*id, &status, 0)) < 0)
        if (errno != EINTR)
            fail_system("wait for", "a child process", errno);
    *id = ended;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int run_process(Strings command, const char *log_path) {
    int id = start_process(command, log_path);
    return wait_for_process(&id);
}
