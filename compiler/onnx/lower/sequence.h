// Sequences of tensors. Each is kept in the form that knows the most at compile time: a list, which
// costs nothing; a stack of equal shapes; or a slab with a table of shapes, which can hold
// anything.
#pragma once

#include "compiler/ir/graph.h"

// A row of a table of shapes is an element's rank, then its extents, padded with ones.
enum { SHAPE_ROW = 1 + MAX_RANK };

// What several shapes have in common. An extent is NULL where they differ.
typedef Dims Pattern;
enum { MIXED_RANKS = -1, NO_SHAPES = -2 }; // in place of a pattern's rank

Pattern join_patterns(Pattern a, Pattern b);
Pattern pattern_before(Pattern pattern, int mark); // without the extents made after `mark`
bool is_uniform(Pattern pattern);

typedef struct {
    Type type;
    Tensor *stack;         // the first elements are stacked along axis 0,
    Tensor *slab, *shapes; // or flattened one after another, with int64[count, SHAPE_ROW],
    Pattern pattern;       // and this is what those have in common
    Tensors list;          // the elements after them
    bool *was_read;        // if not NULL, it is set by any use other than appending
} Sequence;

Sequence *listed_sequence(Type type, Tensors list);
Sequence *stacked_sequence(Tensor *stack);
Sequence *slab_sequence(Tensor *slab, Tensor *shapes, Pattern pattern);

// As `slab_sequence`, for tensors from the caller: checks that they agree, and fit the pattern.
Sequence *checked_sequence(Tensor *slab, Tensor *shapes, Pattern pattern);

Expr *sequence_length(const Sequence *sequence);
Pattern sequence_pattern(const Sequence *sequence);

// The tensors that hold a sequence, in the form for a pattern that covers its own: none, a stack,
// or a slab and its shapes.
Tensors sequence_parts(const Sequence *sequence, Pattern pattern);
int sequence_part_count(Pattern pattern);
Sequence *sequence_from_parts(Type type, Pattern pattern, Tensor **parts);

// The caller has checked these positions.
Tensor *sequence_at(const Sequence *sequence, Expr *position);
Sequence *sequence_slice(const Sequence *sequence, Expr *from, Expr *to);

// The size of the largest element in a slab whose rank is known.
Expr *largest_element(const Sequence *sequence);

// A slab that is laid out as that of `layout`, from a padded row for each element.
Tensor *slab_from_rows(const Sequence *layout, Tensor *rows);

Sequence *sequence_append(const Sequence *sequence, Tensor *element);
Sequence *sequence_join(const Sequence *a, const Sequence *b);

// One row of a table of shapes, at `column`.
Expr *shape_row(Dims shape, Expr *column);

// Joins tensors of one shape along a new first axis.
Tensor *stack_tensors(Tensors tensors);
