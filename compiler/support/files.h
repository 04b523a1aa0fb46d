// Files, folders and child processes. Every function fails with the path and the system's reason.
#pragma once

#include "compiler/support/list.h"

typedef struct {
    const uint8_t *at;
    size_t count;
} Bytes;

typedef LIST(Bytes) Pieces;

Bytes bytes_of(const char *text);

// The contents stay valid until the session ends.
Bytes read_file(const char *path);

// The paths that `read_file` has been given in this session.
Strings files_read(void);

// Lets the system reclaim the memory behind a result of `read_file`, which stays readable.
void evict_file(Bytes contents);

// The file appears whole or not at all.
void write_file(const char *path, Pieces pieces);
void write_bytes(const char *path, Bytes contents);

bool path_exists(const char *path);
bool is_folder(const char *path);
bool is_same_file(const char *a, const char *b); // false if either is NULL
void make_folders(const char *path);
void rename_path(const char *from, const char *to);

// The names in a folder, sorted.
Strings list_folder(const char *path);

// Removes what it can of a file or a folder, and never fails.
void remove_tree(const char *path);

// Waits until no other process has the folder locked.
void with_folder_locked(const char *path, void (*work)(void *), void *argument);

// A new folder whose name starts with `prefix`. It is removed with the session or, after a kill,
// by the next call with that prefix.
const char *make_temporary_folder(const char *prefix);

// An environment variable, unless it is unset or empty.
const char *environment(const char *name, const char *fallback);

// The absolute path of a file that exists, with all symbolic links followed.
const char *resolve_path(const char *path);

const char *path_join(const char *folder, const char *name);
const char *path_folder(const char *path);
const char *path_name(const char *path);
const char *path_stem(const char *path);

// Runs a program without a shell and returns its exit status, or 128 plus the signal that ended
// it. If `log_path` is given, that file receives all that the program prints.
int run_process(Strings command, const char *log_path);

// Its two halves. The first returns the process's id. The second may wait for ANY_PROCESS, and sets
// `id` to the one that ended.
enum { ANY_PROCESS = -1 };
int start_process(Strings command, const char *log_path);
int wait_for_process(int *id);
