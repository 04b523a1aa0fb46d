// An entry is an object file followed by its hash. Its modification time is that of its last use.
#include "compiler/tools/run/object_cache.h"

#include "compiler/support/table.h"
#include "compiler/support/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FORMAT_VERSION = 2, KEY_DIGITS = 32, MOST_BYTES = 512 << 20 };

void add_to_key(ObjectKey *key, const char *text) {
    for (int i = 0; i < COUNT_OF(key->words); i++)
        key->words[i] = hash_bytes(key->words[i] + (uint64_t)i, text, strlen(text));
}

static const char *cache_folder(void) {
    const char *home = environment("HOME", NULL);
    const char *caches = environment("XDG_CACHE_HOME", home ? path_join(home, ".cache") : NULL);
    const char *folder = environment("DNNC_CACHE", caches ? path_join(caches, "dnnc") : NULL);
    if (!folder)
        fail("there is no place for the cache");
    return folder;
}

typedef struct {
    ObjectKey key;
    const char *path; // of the object outside the cache
} Transfer;

static const char *entry_path(ObjectKey key) {
    add_to_key(&key, format("format %d", FORMAT_VERSION));
    return path_join(cache_folder(),
                     format("%016" PRIx64 "%016" PRIx64 ".o", key.words[0], key.words[1]));
}

static uint64_t checksum(ObjectKey key, Bytes object) {
    return hash_bytes(key.words[0], object.at, object.count);
}

static void fetch(void *context) {
    const Transfer *transfer = context;
    const char *entry = entry_path(transfer->key);
    Bytes contents = read_file(entry);
    Bytes object = {contents.at, contents.count - MIN(contents.count, sizeof(uint64_t))};
    uint64_t expected = checksum(transfer->key, object);
    if (!object.count || memcmp(object.at + object.count, &expected, sizeof expected) != 0)
        fail("'%s' is damaged", entry);
    write_bytes(transfer->path, object);
    utimensat(AT_FDCWD, entry, NULL, 0);
}

bool fetch_object(ObjectKey key, const char *path) {
    return !attempt(fetch, &(Transfer){key, path});
}

typedef struct {
    const char *path;
    int64_t bytes, last_use;
} Entry;

static int latest_first(const void *left, const void *right) {
    const Entry *a = left;
    const Entry *b = right;
    return (a->last_use < b->last_use) - (a->last_use > b->last_use);
}

// A killed run may leave an entry's partial file. Any other name is not the cache's to remove.
static bool is_entry(const char *name) {
    return strspn(name, "0123456789abcdef") == KEY_DIGITS &&
           (same_text(name + KEY_DIGITS, ".o") ||
            (starts_with(name + KEY_DIGITS, ".o.") && ends_with(name, ".partial")));
}

// To stay quick, it looks only at the sixteenth of the cache whose names start with `digit`.
static void trim(const char *folder, char digit) {
    LIST(Entry) entries = {0};
    Strings names = list_folder(folder);
    struct stat status;
    FOR_EACH (name, names)
        if (name[0] == digit && is_entry(name) && !stat(path_join(folder, name), &status))
            PUSH(entries, (Entry){path_join(folder, name), status.st_size, status.st_mtime});
    if (entries.count)
        qsort(entries.at, (size_t)entries.count, sizeof(Entry), latest_first);
    int64_t total = 0;
    FOR_EACH (entry, entries) {
        total += entry.bytes;
        if (total > MOST_BYTES / 16)
            unlink(entry.path);
    }
}

static void store(void *context) {
    const Transfer *transfer = context;
    const char *entry = entry_path(transfer->key);
    make_folders(path_folder(entry));
    trim(path_folder(entry), path_name(entry)[0]);
    Bytes object = read_file(transfer->path);
    uint64_t sum = checksum(transfer->key, object);
    Bytes pieces[] = {object, {(const uint8_t *)&sum, sizeof sum}};
    write_file(entry, (Pieces){pieces, COUNT_OF(pieces), 0});
}

void store_object(ObjectKey key, const char *path) {
    attempt(store, &(Transfer){key, path});
}
