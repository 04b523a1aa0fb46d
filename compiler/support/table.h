// Hash tables from addresses, or from strings, to pointers. A zeroed table is empty. There is no
// iteration, so that addresses can never decide the order of anything that dnnc writes.
#pragma once

#include "compiler/support/session.h"

typedef struct {
    struct TableSlot *slots;
    size_t count, capacity;
    bool has_names; // its keys are all addresses or all names
} Table;

void *table_get(const Table *table, const void *key);
void table_set(Table *table, const void *key, const void *value);

// Adds `key` to a table used as a set. Returns whether it is new.
bool table_add(Table *table, const void *key);

// For tables used as counters.
int table_count(const Table *table, const void *key);
int table_increment(Table *table, const void *key);

void *table_get_named(const Table *table, const char *name);
void table_set_named(Table *table, const char *name, const void *value);

// A fast 64-bit hash, for tables, fingerprints and cache keys. It is not cryptographic.
uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t count);

static inline uint64_t hash_word(uint64_t seed, uint64_t word) {
    uint64_t mixed = (seed ^ word) * 0x9e3779b97f4a7c15U;
    return (mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9U + (mixed >> 32);
}
