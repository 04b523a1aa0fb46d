// A perfect hash table, built at compile time. One hash sorts the keys into small buckets, and each
// bucket gets the seed of a second hash that sends its keys to slots of their own. A search is then
// three loads and a comparison, with no loop.
#include "compiler/tensorlib/lookup.h"

static Expr *word(uint64_t value) {
    return constant(TYPE_U64, (Scalar){.whole = (int64_t)value});
}

// Equal values have equal codes: the two zeros have one, and so have all NaNs.
static Expr *code_of(Expr *value) {
    if (!is_float(value->type))
        return cast(TYPE_U64, value);
    value = cast(type_carrier(value->type), value);
    Expr *bits = cast(TYPE_U64, bitcast(value->type == TYPE_F64 ? TYPE_U64 : TYPE_U32, value));
    return choose(differ(value, value), word(UINT64_MAX),
                  choose(equal(value, like(value, 0)), word(0), bits));
}

// The hash is the top bits of a product, as many as index a table whose size is a power of two.
static int shift_for(int64_t size) {
    return 64 - __builtin_ctzll((uint64_t)size);
}

static int64_t hash_now(uint64_t code, uint64_t seed, int64_t size) {
    return (int64_t)((code + seed) * seed >> shift_for(size));
}

static Expr *load_hashed(Tensor *table, Expr *code, Expr *seed) {
    Expr *shift = word((uint64_t)shift_for(static_count(table)));
    return load(table, DIMS(cast(TYPE_I64, binary(OP_SHR, mul(add(code, seed), seed), shift))));
}

typedef struct {
    uint64_t *codes, *seeds;
    int32_t *slots;
    bool *is_taken;
    int64_t bucket_count, slot_count;
    uint64_t draws;
} Builder;

static uint64_t draw_seed(Builder *it) {
    return hash_word(hash_word(0, ++it->draws), 1) | 1;
}

// Takes a slot for every key of the bucket, or else none.
static bool take_slots(Builder *it, Integers bucket, uint64_t seed) {
    FOR_EACH (key, bucket) {
        int64_t slot = hash_now(it->codes[key], seed, it->slot_count);
        if (it->is_taken[slot]) {
            for (int placed = 0; placed < key_index; placed++)
                it->is_taken[hash_now(it->codes[bucket.at[placed]], seed, it->slot_count)] = false;
            return false;
        }
        it->is_taken[slot] = true;
        it->slots[slot] = (int32_t)key;
    }
    return true;
}

static bool place_bucket(Builder *it, Integers bucket, uint64_t *seed) {
    enum { MOST_TRIES = 1 << 14 };
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        *seed = draw_seed(it);
        if (take_slots(it, bucket, *seed))
            return true;
    }
    return false;
}

// The largest buckets go first, while most slots are free. Fails if `seed` makes one too large.
static bool place_keys(Builder *it, Integers keys, uint64_t seed) {
    Integers *buckets = NEW_ARRAY(Integers, it->bucket_count);
    it->is_taken = NEW_ARRAY(bool, it->slot_count);
    int largest = 0;
    FOR_EACH (key, keys) {
        Integers *bucket = &buckets[hash_now(it->codes[key], seed, it->bucket_count)];
        PUSH(*bucket, key);
        largest = MAX(largest, bucket->count);
    }
    for (int size = largest; size > 0; size--)
        for (int64_t b = 0; b < it->bucket_count; b++)
            if (buckets[b].count == size && !place_bucket(it, buckets[b], &it->seeds[b]))
                return false;
    return true;
}

Lookup make_lookup(const Tensor *keys) {
    int64_t count = static_count(keys);
    Builder it = {.codes = NEW_ARRAY(uint64_t, count + 1), .slot_count = 8};
    Table seen = {0};
    Integers distinct = {0};
    for (int64_t key = count - 1; key >= 0; key--) {
        Expr *code = code_of(constant(keys->type, scalar_read(keys->type, keys->data, key)));
        it.codes[key] = (uint64_t)code->value.whole;
        if (table_add(&seen, code))
            PUSH(distinct, key);
    }
    while (it.slot_count < (int64_t)distinct.count + distinct.count / 2)
        it.slot_count *= 2;
    it.bucket_count = it.slot_count / 4;
    it.seeds = NEW_ARRAY(uint64_t, it.bucket_count);
    it.slots = NEW_ARRAY(int32_t, it.slot_count);
    uint64_t seed = draw_seed(&it);
    while (!place_keys(&it, distinct, seed))
        seed = draw_seed(&it);
    return (Lookup){.type = keys->type,
                    .codes = literal(TYPE_U64, DIMS(integer(count)), it.codes),
                    .seed = word(seed),
                    .seeds = literal(TYPE_U64, DIMS(integer(it.bucket_count)), it.seeds),
                    .slots = literal(TYPE_I32, DIMS(integer(it.slot_count)), it.slots)};
}

// A free slot may name any key, since a value that equals that key is sent to another slot.
Expr *look_up(const Lookup *lookup, Expr *value) {
    Expr *missing = integer(-1);
    if (!static_count(lookup->codes))
        return missing;
    Expr *code = code_of(cast(lookup->type, value));
    Expr *seed = load_hashed(lookup->seeds, code, lookup->seed);
    Expr *key = cast(TYPE_I64, load_hashed(lookup->slots, code, seed));
    // All ones if it is another key. A C compiler would make a branch of a choice.
    return binary(OP_OR, key,
                  plus(cast(TYPE_I64, equal(load(lookup->codes, DIMS(key)), code)), -1));
}
