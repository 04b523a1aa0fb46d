// Files, folders and child processes. Every function fails with the path and the system's reason.
#pragma once

#include "support/list.h"

typedef struct {
    const uint8_t *at;
    size_t count;
} Bytes;

typedef LIST(Bytes) Pieces;

Bytes bytes_of(const char *text);

// The contents stay valid until the session ends.
Bytes read_file(const char *path);

// Lets the system reclaim the memory behind a result of `read_file`, which stays readable.
void evict_file(Bytes contents);

// The file appears whole or not at all.
void write_file(const char *path, Pieces pieces);
void write_bytes(const char *path, Bytes contents);

bool path_exists(const char *path);
bool is_folder(const char *path);
void make_folders(const char *path);
void rename_path(const char *from, const char *to);

// The names in a folder, sorted.
Strings list_folder(const char *path);

// A new folder whose name starts with `prefix`. It and its files are removed with the session.
const char *make_temporary_folder(const char *prefix);

const char *path_join(const char *folder, const char *name);
const char *path_folder(const char *path);
const char *path_name(const char *path);
const char *path_stem(const char *path);

// Runs a program without a shell and returns its exit status, or 128 plus the signal that ended
// it. If `log_path` is given, that file receives all that the program prints.
int run_process(Strings command, const char *log_path);
