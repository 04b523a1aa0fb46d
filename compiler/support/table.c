#include "compiler/support/table.h"

#include <string.h>

// Most tables are small and soon dropped, and together they are most of dnnc's memory. So a slot is
// two words, and only a name keeps its hash.
typedef struct {
    const char *text;
    uint64_t hash;
} Name;

typedef struct TableSlot {
    const void *key; // or a Name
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

static bool same_name(const Name *a, const Name *b) {
    return a->hash == b->hash && !strcmp(a->text, b->text);
}

static Slot *probe(const Table *table, const void *key) {
    for (size_t at = table->has_names ? ((const Name *)key)->hash : hash_word(0, (uintptr_t)key);;
         at++) {
        Slot *slot = &table->slots[at & (table->capacity - 1)];
        if (!slot->key || slot->key == key || (table->has_names && same_name(slot->key, key)))
            return slot;
    }
}

static Slot find(const Table *table, const void *key, bool named) {
    ASSERT(!table->count || table->has_names == named);
    return table->count ? *probe(table, key) : (Slot){0};
}

static void grow(Table *table) {
    Table old = *table;
    table->capacity = MAX(4, 2 * old.capacity);
    table->slots = NEW_ARRAY(Slot, table->capacity);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].key)
            *probe(table, old.slots[i].key) = old.slots[i];
}

static Slot *insert(Table *table, const void *key, bool named) {
    ASSERT(!table->count || table->has_names == named);
    table->has_names = named;
    Slot *slot = table->count ? probe(table, key) : NULL;
    if (slot && slot->key)
        return slot;
    if (!slot || 4 * table->count >= 3 * table->capacity) {
        grow(table);
        slot = probe(table, key);
    }
    slot->key = named ? memcpy(NEW(Name), key, sizeof(Name)) : key;
    table->count++;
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
    return (void *)find(table, &(Name){name, hash_bytes(0, name, strlen(name))}, true).value;
}

void table_set_named(Table *table, const char *name, const void *value) {
    insert(table, &(Name){name, hash_bytes(0, name, strlen(name))}, true)->value = value;
}
