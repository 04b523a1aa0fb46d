// Compiled objects, kept between runs under a hash of all that made them. Nothing here fails: an
// entry that is damaged, or that cannot be read or written, is merely missed.
#pragma once

#include "compiler/support/files.h"

typedef struct {
    uint64_t words[2];
} ObjectKey;

void add_to_key(ObjectKey *key, const char *text);

// Copies the cached object to `path`, where no other run's trimming can take it away.
bool fetch_object(ObjectKey key, const char *path);
void store_object(ObjectKey key, const char *path);
