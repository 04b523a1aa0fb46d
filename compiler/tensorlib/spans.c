#include "compiler/tensorlib/spans.h"

Expr *encode_span(Expr *start, Expr *length) {
    return binary(OP_OR, binary(OP_SHL, start, integer(SPAN_LENGTH_BITS)), length);
}

Expr *span_start(Expr *encoded) {
    return binary(OP_SHR, encoded, integer(SPAN_LENGTH_BITS));
}

Expr *span_length(Expr *encoded) {
    return binary(OP_AND, encoded, integer(MAX_EXTENT));
}

Span read_span(Code *code, StringTensor x, Dims index) {
    Expr *encoded = let(code, "span", load(x.spans, index));
    Expr *start = let(code, "start", span_start(encoded));
    return (Span){x.slab->bytes, start, let(code, "stop", add(start, span_length(encoded)))};
}

Expr *byte_at(Span span, Expr *position) {
    return cast(TYPE_I64, load(span.bytes, DIMS(position)));
}

Expr *compare_spans(Code *code, Span a, Span b) {
    Expr *length = sub(a.stop, a.start);
    Expr *is_as_long = equal(length, sub(b.stop, b.start));
    Expr *is_same = mutable(code, "is_same", is_as_long);
    Expr *k = begin_for(code, "k", integer(0),
                        let(code, "count", choose(is_as_long, length, integer(0))));
    assign(code, is_same,
           both(is_same, equal(byte_at(a, add(a.start, k)), byte_at(b, add(b.start, k)))));
    end(code);
    return is_same;
}

// ---- Writing

Writer begin_strings(Dims shape, Expr *room) {
    // An empty room comes last, so that the scan ends with the size of all.
    Expr *count = element_count(shape);
    Dims padded = DIMS(plus(count, 1));
    Dims i = index_over(padded);
    Tensor *rooms = reshape(map(shape, room), DIMS(count));
    Tensor *starts =
        scan(OP_ADD, map(padded, load_if(less(i.at[0], count), rooms, i)), integer(0), true, false);
    Expr *size = as_extent(load(starts, DIMS(count)), NULL);

    Program *program = begin_program(shape);
    Writer writer = {program, &program->code};
    writer.result.spans = program_result(program, TYPE_I64, shape);
    writer.result.slab = new_slab(program_result(program, TYPE_U8, DIMS(size)));
    writer.start =
        let(writer.code, "first", load(starts, DIMS(flatten_index(index_over(shape), shape))));
    writer.at = mutable(writer.code, "to", writer.start);
    return writer;
}

void put_byte(Writer *writer, Expr *byte) {
    store(writer->code, writer->result.slab->bytes, DIMS(writer->at), cast(TYPE_U8, byte));
    assign(writer->code, writer->at, plus(writer->at, 1));
}

void put_span(Writer *writer, Span span) {
    put_byte(writer, byte_at(span, begin_for(writer->code, "at", span.start, span.stop)));
    end(writer->code);
}

StringTensor end_strings(Writer *writer) {
    Tensor *spans = writer->result.spans;
    store(writer->code, spans, index_over(spans->shape),
          encode_span(writer->start, sub(writer->at, writer->start)));
    end_program(writer->program);
    return writer->result;
}
