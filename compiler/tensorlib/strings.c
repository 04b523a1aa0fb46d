#include "compiler/tensorlib/strings.h"

#include "compiler/tensorlib/lookup.h"
#include "compiler/tensorlib/spans.h"

Slab *new_slab(Tensor *bytes) {
    Slab *slab = NEW(Slab);
    slab->bytes = bytes;
    PUSH(slab->parts, bytes);
    return slab;
}

StringTensor string_literal(Texts texts, Dims shape) {
    int64_t *spans = NEW_ARRAY(int64_t, texts.count + 1);
    Text bytes = {0};
    FOR_EACH (text, texts) {
        spans[text_index] = (int64_t)(bytes.length << SPAN_LENGTH_BITS | text.count);
        text_append(&bytes, text.at, text.count);
    }
    if (bytes.length > MAX_EXTENT)
        unsupported("strings of over %d bytes in all are not supported", MAX_EXTENT);
    return (StringTensor){
        literal(TYPE_I64, shape, spans),
        new_slab(literal(TYPE_U8, DIMS(integer((int64_t)bytes.length)), text_string(&bytes)))};
}

StringTensor string_scalar(Bytes text) {
    return string_literal((Texts){&text, 1, 1}, NO_DIMS);
}

Integers number_texts(Texts texts, Texts *distinct) {
    Table seen = {0};
    Integers numbers = {0};
    FOR_EACH (text, texts) {
        const char *key = as_c_string(text.at, text.count);
        if (!table_get_named(&seen, key)) {
            table_set_named(&seen, key, integer(distinct->count));
            PUSH(*distinct, text);
        }
        PUSH(numbers, ((const Expr *)table_get_named(&seen, key))->lo);
    }
    return numbers;
}

// `starts` has the new place of each part of the slab.
static Tensor *moved_spans(StringTensor x, const Table *starts) {
    Expr *span = element(x.spans);
    Expr *shift = NULL;
    Expr *before = integer(0);
    FOR_EACH (part, x.slab->parts) {
        Expr *own = sub(table_get(starts, part), before);
        shift = shift ? choose(less(span_start(span), before), shift, own) : own;
        before = add(before, part->shape.at[0]);
    }
    ASSERT(shift);
    return is_value(shift, 0)
               ? x.spans
               : map(x.spans->shape, encode_span(add(span_start(span), shift), span_length(span)));
}

void share_slab(StringTensor *tensors, int count) {
    Slab *shared = NEW(Slab);
    Table starts = {0};
    Expr *size = integer(0);
    for (int i = 0; i < count; i++) {
        FOR_EACH (part, tensors[i].slab->parts) {
            if (table_get(&starts, part))
                continue;
            table_set(&starts, part, size);
            PUSH(shared->parts, part);
            size = add(size, part->shape.at[0]);
        }
    }
    if (shared->parts.count > tensors[0].slab->parts.count) {
        require(at_most(size, integer(MAX_EXTENT)), "the strings have over %d bytes", MAX_EXTENT);
        shared->bytes = concat(shared->parts, 0);
    } else {
        shared = tensors[0].slab;
    }
    for (int i = 0; i < count; i++)
        tensors[i] = (StringTensor){moved_spans(tensors[i], &starts), shared};
}

// A slab that holds the strings in order, and nothing else.
static StringTensor compacted(StringTensor x) {
    Dims shape = x.spans->shape;
    Writer writer = begin_strings(shape, span_length(element(x.spans)));
    put_span(&writer, read_span(writer.code, x, index_over(shape)));
    return end_strings(&writer);
}

Tensor *append_strings(Tensor **bytes, StringTensor x) {
    StringTensor joined[] = {{x.spans, new_slab(*bytes)}, compacted(x)};
    share_slab(joined, 2);
    *bytes = joined[1].slab->bytes;
    return joined[1].spans;
}

// ---- As a caller has them

static Expr *end_before(Tensor *ends, Expr *position) {
    return load_if(less(integer(0), position), ends, DIMS(plus(position, -1)));
}

StringTensor unpack_strings(PackedStrings packed) {
    Dims flat = DIMS(element_count(packed.ends->shape));
    Tensor *ends = reshape(packed.ends, flat);
    Dims k = reduction_over(flat);
    require_all(flat,
                both(at_most(end_before(ends, k.at[0]), load(ends, k)),
                     at_most(load(ends, k), packed.bytes->shape.at[0])),
                "the ends of its strings must not decrease, and must lie within its bytes");
    Expr *start = end_before(ends, index_over(flat).at[0]);
    Tensor *spans = map(flat, encode_span(start, sub(element(ends), start)));
    return (StringTensor){reshape(spans, packed.ends->shape), new_slab(packed.bytes)};
}

PackedStrings pack_strings(StringTensor x) {
    x = compacted(x);
    Expr *span = element(x.spans);
    return (PackedStrings){x.slab->bytes,
                           map(x.spans->shape, add(span_start(span), span_length(span)))};
}

// ---- Comparing

Tensor *equal_strings(StringTensor a, StringTensor b) {
    Dims shape = broadcast_shapes(a.spans->shape, b.spans->shape);
    Dims i = index_over(shape);
    Program *program = begin_program(shape);
    Code *code = &program->code;
    Tensor *are_equal = program_result(program, TYPE_BOOL, shape);
    Span left = read_span(code, a, broadcast_index(a.spans->shape, shape, i));
    Span right = read_span(code, b, broadcast_index(b.spans->shape, shape, i));
    store(code, are_equal, i, compare_spans(code, left, right));
    end_program(program);
    return are_equal;
}

enum { HASH_SHIFT = 29 };

static uint64_t hash_now(Bytes text, uint64_t seed) {
    uint64_t hash = seed;
    for (size_t i = 0; i < text.count; i++) {
        hash = (hash ^ text.at[i]) * seed;
        hash ^= hash >> HASH_SHIFT;
    }
    return hash;
}

static Expr *hash_span(Code *code, Span span, uint64_t seed) {
    Expr *factor = constant(TYPE_U64, (Scalar){.whole = (int64_t)seed});
    Expr *hash = mutable(code, "hash", factor);
    Expr *byte = byte_at(span, begin_for(code, "at", span.start, span.stop));
    assign(code, hash, mul(binary(OP_XOR, hash, cast(TYPE_U64, byte)), factor));
    assign(code, hash, binary(OP_XOR, hash, binary(OP_SHR, hash, like(hash, HASH_SHIFT))));
    end(code);
    return hash;
}

// Fills in the keys' hashes, and tells whether only equal keys share one.
static bool hash_keys(Texts keys, uint64_t seed, uint64_t *hashes) {
    Texts distinct = {0};
    number_texts(keys, &distinct);
    Table seen = {0};
    FOR_EACH (key, keys) {
        hashes[key_index] = hash_now(key, seed);
        table_add(&seen, integer((int64_t)hashes[key_index]));
    }
    return seen.count == (size_t)distinct.count;
}

Tensor *find_strings(StringTensor x, Texts keys) {
    Dims list = DIMS(integer(keys.count));
    uint64_t *hashes = NEW_ARRAY(uint64_t, keys.count + 1);
    uint64_t seed = 1;
    do {
        seed = hash_word(hash_word(0, seed), 1) | 1;
    } while (!hash_keys(keys, seed, hashes));
    Lookup lookup = make_lookup(literal(TYPE_U64, list, hashes));

    Dims i = index_over(x.spans->shape);
    Program *program = begin_program(x.spans->shape);
    Code *code = &program->code;
    Tensor *found = program_result(program, TYPE_I64, x.spans->shape);
    Span span = read_span(code, x, i);
    Expr *key = let(code, "key", look_up(&lookup, hash_span(code, span, seed)));
    Span known = read_span(code, string_literal(keys, list), DIMS(maximum(key, integer(0))));
    store(code, found, i, choose(compare_spans(code, span, known), key, integer(-1)));
    end_program(program);
    return found;
}
