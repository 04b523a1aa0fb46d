// Shapes and tensors. A tensor's rank is static, and its extents are expressions.
#pragma once

#include "compiler/ir/expr.h"

typedef struct Node Node;

typedef enum {
    STORAGE_WORKSPACE, // placed by the memory planner
    STORAGE_INPUT,
    STORAGE_OUTPUT,
    STORAGE_WEIGHTS,
    STORAGE_STATE,        // kept in the context between runs
    STORAGE_SCRATCH,      // private to one task of the kernel that makes and reads it
    STORAGE_LOCAL,        // in the memory that a work-group shares
    STORAGE_LOCAL_HALVES, // likewise, seen as values that IS_HALF
} Storage;

enum { CACHE_PANEL = 16, GAP = 16 };

// How a tensor's elements lie in memory.
typedef struct {
    int order[MAX_RANK]; // of the axes, outermost first
    bool is_fixed;       // or else the layout pass chooses the order
    bool is_packed;      // it holds a product's operand, in the order that the microkernel reads
    bool is_unaligned;   // it may begin at any element of a buffer, as a slice of a stack does

    // A cache may be split along one axis into panels, whose CACHE_PANEL places lie innermost.
    bool has_panels;
    int panel_axis;

    // Each place of this many outermost axes is followed by GAP unused elements. Parts that are
    // written side by side then fall into different sets of a cache.
    int spaced_axes;
} Layout;

struct Tensor {
    int id;
    Type type;
    Dims shape;
    Layout layout;
    const char *name; // from the model, if it has one
    Node *producer;   // NULL for inputs and literals
    Storage storage;

    bool is_constant;   // it depends on nothing that is decided at run time
    const void *data;   // row-major values, once they are known
    bool is_mutable;    // a program is writing it, so loads cannot be shared
    bool is_saturating; // weights whose products with bytes would often overflow a 16-bit sum

    // If not NULL, how gradients pass through it, in place of the rule for its producer.
    const struct Derivative *derivative;

    // A piece has no memory of its own: it is the part of `whole` that begins at `origin`.
    Tensor *whole;
    Dims origin;
};

typedef LIST(Tensor *) Tensors;

// DIMS(a, b, c) is a shape or an index of rank 3.
#define DIMS(...) ((Dims){COUNT_OF(((Expr *[]){__VA_ARGS__})), {__VA_ARGS__}})
#define NO_DIMS ((Dims){0})

void dims_push(Dims *dims, Expr *value);
Dims dims_filled(int rank, Expr *value);
Dims dims_slice(Dims dims, int from, int to);
Dims dims_from(Dims dims, int from);
Dims dims_join(Dims a, Dims b);
Dims dims_with(Dims dims, int axis, Expr *value);
Dims dims_insert(Dims dims, int axis, Expr *value);
Dims dims_remove(Dims dims, int axis);
Dims dims_move(Dims dims, int from, int to);
bool dims_equal(Dims a, Dims b);
bool dims_are_static(Dims dims);
const char *dims_text(Dims dims);

// With each named size replaced by its meaning. A symbol that is left is decided by the data.
Expr *spelled_out(Expr *e);

Expr *element_count(Dims shape);
double typical_count(Dims shape);

// The axis variables that run over a node's result, and over what it reduces.
Dims index_over(Dims shape);
Dims reduction_over(Dims extents);

// Between an index and its position in row-major order.
Expr *flatten_index(Dims index, Dims shape);
Dims unflatten_index(Expr *position, Dims shape);
Expr *index_within(Dims index, Dims shape);

Tensor *new_tensor(Type type, Dims shape);

// A tensor of known row-major values, which it does not copy.
Tensor *literal(Type type, Dims shape, const void *data);

// With --updatable, a weight's values may go into other weights, but must decide nothing about the
// code. So whatever would decide something by a tensor's values asks first whether it may see them.
// Tensors of int64 and bool hold shapes and indices, and are never hidden.
bool hide_weights(bool hides); // returns the setting before
bool weights_are_hidden(void);
bool has_visible_values(const Tensor *tensor);

bool tensor_is_empty(const Tensor *tensor); // known to be, at compile time
int64_t static_count(const Tensor *tensor); // -1 unless the shape is static
Expr *tensor_bytes(const Tensor *tensor);   // it cannot overflow

// The axis that varies fastest in the tensor's memory, or -1 if it has one element.
int innermost_axis(const Tensor *tensor);

bool is_local(const Tensor *tensor); // to a work-group

// The tensor that owns a piece's memory, or the tensor itself.
Tensor *tensor_owner(Tensor *tensor);

// Where an element lies in the owner's memory, counted in elements.
Expr *tensor_offset(const Tensor *tensor, Dims index);
