// Reading and writing strings inside a program.
#pragma once

#include "compiler/tensorlib/strings.h"

enum { SPAN_LENGTH_BITS = 32 };

typedef struct {
    Tensor *bytes;
    Expr *start, *stop;
} Span;

Expr *encode_span(Expr *start, Expr *length);
Expr *span_start(Expr *encoded);
Expr *span_length(Expr *encoded);

// The string at an index, with its bounds named.
Span read_span(Code *code, StringTensor x, Dims index);
Expr *byte_at(Span span, Expr *position); // as an int64

// Whether two spans hold the same bytes.
Expr *compare_spans(Code *code, Span a, Span b);

// A program that writes one string for each `index_over` a shape.
typedef struct {
    Program *program;
    Code *code;
    StringTensor result;
    Expr *start, *at;
} Writer;

// `room` is a formula for the most bytes that the string may take.
Writer begin_strings(Dims shape, Expr *room);
void put_byte(Writer *writer, Expr *byte);
void put_span(Writer *writer, Span span);
StringTensor end_strings(Writer *writer);
