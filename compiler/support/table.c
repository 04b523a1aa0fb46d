#include "support/table.h"

#include <string.h>

typedef struct TableSlot {
    const void *key;
    uint64_t hash;
    union {
        const void *value;
        int count;
    };
} Slot;

uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t count) {
    uint64_t hash = hash_word(seed, count);
    size_t done = 0;
    for (uint64_t word; done + 8 <= count; done += 8) {
        memcpy(&word, (const char *)bytes + done, 8);
        hash = hash_word(hash, word);
    }
    for (; done < count; done++)
        hash = hash_word(hash, ((const uint8_t *)bytes)[done]);
    return hash;
}

static uint64_t hash_key(const void *key, bool named) {
    return named ? hash_bytes(0, key, strlen(key)) : hash_word(0, (uintptr_t)key);
}

static Slot *probe(const Table *table, const void *key, uint64_t hash, bool named) {
    for (size_t at = hash;; at++) {
        Slot *slot = &table->slots[at & (table->capacity - 1)];
        if (!slot->key || slot->key == key ||
            (named && slot->hash == hash && !strcmp(slot->key, key)))
            return slot;
    }
}

static Slot find(const Table *table, const void *key, bool named) {
    return table->count ? *probe(table, key, hash_key(key, named), named) : (Slot){0};
}

static Slot *insert(Table *table, const void *key, bool named) {
    if (2 * table->count >= table->capacity) {
        Table old = *table;
        table->capacity = MAX(8, 4 * old.capacity);
        table->slots = NEW_ARRAY(Slot, table->capacity);
        for (size_t i = 0; i < old.capacity; i++)
            if (old.slots[i].key)
                *probe(table, old.slots[i].key, old.slots[i].hash, false) = old.slots[i];
    }
    uint64_t hash = hash_key(key, named);
    Slot *slot = probe(table, key, hash, named);
    if (!slot->key) {
        *slot = (Slot){.key = key, .hash = hash};
        table->count++;
    }
    return slot;
}

void *table_get(const Table *table, const void *key) {
    return (void *)find(table, key, false).value;
}

void table_set(Table *table, const void *key, const void *value) {
    insert(table, key, false)->value = value;
}

bool table_add(Table *table, const void *key) {
    size_t before = table->count;
    table_set(table, key, key);
    return table->count > before;
}

int table_count(const Table *table, const void *key) {
    return find(table, key, false).count;
}

int table_increment(Table *table, const void *key) {
    return ++insert(table, key, false)->count;
}

void *table_get_named(const Table *table, const char *name) {
    return (void *)find(table, name, true).value;
}

void table_set_named(Table *table, const char *name, const void *value) {
    insert(table, name, true)->value = value;
}
