#include "support/files.h"

#include "support/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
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

Bytes read_file(const char *path) {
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

void write_file(const char *path, Pieces pieces) {
    const char *partial = format("%s.%ld.partial", path, (long)getpid());
    FILE *file = fopen(partial, "wb");
    if (!file)
        fail_system("write", path, errno);
    bool written = true;
    FOR_EACH (piece, pieces)
        written = written && (!piece.count || fwrite(piece.at, piece.count, 1, file) == 1);
    if (fclose(file) || !written || rename(partial, path)) {
        int error = errno;
        unlink(partial);
        fail_system("write", path, error);
    }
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

static void remove_flat_folder(void *path) {
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (struct dirent *entry; (entry = readdir(folder));)
        unlinkat(dirfd(folder), entry->d_name, 0);
    closedir(folder);
    rmdir(path);
}

const char *make_temporary_folder(const char *prefix) {
    char *path = (char *)format("%sXXXXXX", prefix);
    if (!mkdtemp(path))
        fail_system("create a folder in", path_folder(path), errno);
    session_defer(remove_flat_folder, path);
    return path;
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

int run_process(Strings command, const char *log_path) {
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
    int status;
    while (waitpid(child, &status, 0) < 0)
        if (errno != EINTR)
            fail_system("wait for", command.at[0], errno);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
