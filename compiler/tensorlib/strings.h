// Tensors of strings, made of two ordinary tensors. The bytes lie in a slab, and each element is a
// span: an int64 with its start in the high half and its length in the low one. So whatever moves
// numbers moves strings, a part of a string costs no copy, and zero is the empty string.
#pragma once

#include "compiler/support/files.h"
#include "compiler/tensorlib/views.h"

typedef struct {
    Tensor *bytes; // uint8[size]
    Tensors parts; // that `bytes` joins, so that joining slabs again copies no part twice
    bool is_utf8;  // every span into it is known to be valid UTF-8
} Slab;

typedef struct {
    Tensor *spans;
    Slab *slab;
} StringTensor;

Slab *new_slab(Tensor *bytes);

// Strings that are known at compile time. They may hold any bytes.
typedef LIST(Bytes) Texts;

StringTensor string_literal(Texts texts, Dims shape);
StringTensor string_scalar(Bytes text);

// Numbers each text by its position in `distinct`, to which the new ones are added.
Integers number_texts(Texts texts, Texts *distinct);

// Gives them all one slab.
void share_slab(StringTensor *tensors, int count);

// Lengthens `bytes` by just those of the strings, and returns their spans in it.
Tensor *append_strings(Tensor **bytes, StringTensor x);

// ---- As a caller has them: the bytes one after another, and where each string ends

typedef struct {
    Tensor *bytes, *ends;
} PackedStrings;

StringTensor unpack_strings(PackedStrings packed); // checks the ends
PackedStrings pack_strings(StringTensor x);

// ---- Comparing

Tensor *equal_strings(StringTensor a, StringTensor b); // they broadcast

// The position of the last key that each string equals, or -1.
Tensor *find_strings(StringTensor x, Texts keys);
