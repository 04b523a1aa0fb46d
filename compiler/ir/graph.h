// The graph: SSA tensors, made by a few primitives, in nested regions.
#pragma once

#include "compiler/ir/stmt.h"

typedef enum {
    NODE_MAP,      // result[axes] = value
    NODE_REDUCE,   // result[axes] = value, in which the accumulator is `combine` over `term`
    NODE_CONTRACT, // a reduce that sums `term * factor`, and remembers which is which
    NODE_CONCAT,   // its operands are pieces of its result, which their producers write in place
    NODE_SCAN,     // running totals along an axis
    NODE_SCATTER,  // a copy of its one operand, with updates at places that data decide
    NODE_SORT,     // the positions of each row's first items, in the order of their keys
    NODE_PROGRAM,  // loops that no other primitive can say
    NODE_DIM,      // binds a symbol, on the host
    NODE_CHECK,    // fails the run unless a condition holds
    NODE_CALL,     // has the runtime send its operand to another part, or receive its result
    NODE_IF,
    NODE_LOOP,
} NodeKind;

typedef LIST(Node *) Nodes;

// Of a formula that is put together by choice, since devices limit a kernel's arguments.
enum { MOST_OPERANDS = 24 };

typedef struct Region {
    struct Region *outer;
    Nodes nodes;
    Tensors yields;
    Table host_values; // what has been bound or checked here
    Exprs margins;     // see `note_margin`
} Region;

// `term` is over the result's axes. `axis` is on the host, since a model may choose it as it runs.
typedef struct {
    Expr *term, *axis;
    Dims lines; // the result's shape, with an extent of 1 along the axis
    Op combine;
    bool exclusive, reverse;
} ScanNode;

#define REPLACE OP_CONST // as a scatter's `combine`

// Each `update` is combined with the element at `target`. Both are formulas over `extents`. Updates
// may share a target only along the `ordered_axes`, and are then taken in order.
typedef struct {
    Dims extents, target;
    Expr *update;
    Op combine;
    unsigned ordered_axes;
} ScatterNode;

// The result is int64[rows..., count]. `key` is over the rows' axes and over `extents`, the items
// and their columns. Keys are compared column by column, with NaN as the largest, and ties keep
// their order.
//
// With `clashes`, a formula over two items, an item is left out if it clashes with one that is
// already in the result, or if there is a `threshold` and its key is not above that. The result is
// filled up with -1.
typedef struct {
    Expr *key;
    Dims extents;
    bool descending;
    Expr *clashes, *threshold; // both may be NULL
} SortNode;

// The body runs once for each `index_over(extents)`, in any order or at once.
typedef struct {
    Dims extents;
    Stmts body;
} ProgramNode;

// The results are the yields of the first region if the condition holds, or else of the second.
typedef struct {
    Expr *condition;
    Region *regions[2];
} IfNode;

// The body runs while `trip` < `limit` and a condition holds: `condition` at first, and then
// `again`. The first results are carried: they start as the operands, the body reads them, and its
// first yields replace them. The other results stack the other yields along a new first axis.
typedef struct {
    Expr *trip, *limit, *condition, *again;
    Region *body;
} LoopNode;

// A function of the runtime of a split bundle; see compiler/split.
enum { NO_PEER = -1 };

typedef struct {
    const char *function;
    int peer; // the other part, if a tensor passes
} CallNode;

struct Node {
    NodeKind kind;
    Region *region;
    const char *label; // what it does, to name its kernel: "conv3x3_relu"
    Strings origins;   // the model's nodes behind it
    Tensors results;
    Tensors operands; // used whole, not loaded: pieces of a result, or a loop's initial values

    union {
        // Of the nodes that `is_compute`. Most passes deal only with these, so they have no prefix.
        struct {
            Expr *value;
            Expr *term, *factor; // NULL in the kinds that have none
            Op combine;
            Dims extents;                          // of the reduction axes
            const struct Convolution *convolution; // if a contraction is one

            // A padded or widened copy, made for its readers. Never fuse it into its producer,
            // which would then store the larger form.
            bool is_operand_copy;
            // A constant factor whose panels are larger than its sources, so each run packs it.
            bool packs_at_run_time;
            bool may_multiply_halves; // where a GPU has float16 arithmetic
        };
        ScanNode scan;
        ScatterNode scatter;
        SortNode sort;
        ProgramNode program;
        struct {
            Expr *symbol, *value;
        } dim;
        struct {
            Expr *condition;
            const char *message;
            bool blames_data; // even if the condition speaks of sizes alone
            // If not NULL: while this holds, the run may go on before the condition is known.
            Expr *may_wait;
        } check;
        CallNode call;
        IfNode branch;
        LoopNode loop;
    };
};

// How a model's input or output maps to tensors. A sequence is its elements followed by their
// shapes; an optional is a flag followed by the value; strings are their bytes and then their ends.
typedef enum { ROLE_TENSOR, ROLE_ELEMENTS, ROLE_SHAPES, ROLE_PRESENT, ROLE_BYTES, ROLE_ENDS } Role;

typedef struct {
    const char *name;
    Role role;
    Tensor *tensor;
    Strings labels;       // names for the last axis, such as a classifier's classes
    Expr *declared_count; // of an output's elements, if the model gives all its extents as numbers
} Port;

typedef LIST(Port) Ports;

// An output that becomes an input of the next run. The caller passes neither.
typedef struct {
    int input, output; // positions among the ports
    int axis;          // along which a cache is appended to in place; -1 for any other state
    Expr *capacity;    // of a cache: the largest length that the context allows
} State;

// Sizes at which a model often runs, besides the typical ones: a decoder's single token, say.
typedef struct {
    Table sizes; // input dimension -> its value
    double runs; // for each run at the typical sizes
} SizeProfile;

typedef struct {
    Region *body; // its yields are the outputs' tensors
    Ports inputs, outputs;
    Exprs dims; // the input dimensions, by position
    LIST(State) states;
    LIST(SizeProfile) profiles;
    Strings seeded_dims; // as DIM=N, for the bench driver: caches that start with something in them
    Integers dim_starts; // with state, what a reset makes of each dimension; see bundle_program
    bool is_part;        // of a split model
    struct Training *training; // NULL unless it trains; see training.h
} Graph;

bool is_state(Port port);
Ports passed_ports(Ports ports);                    // those that are not state
bool is_given(const Graph *graph, const Expr *dim); // by the shape of an input that is passed

// The constant that a check of every run requires a dimension to equal, or NULL.
Expr *required_size(const Graph *graph, Expr *dim);

Expr *at_profile(const SizeProfile *profile, Expr *extent);

Tensor *result_of(const Node *node);
bool is_compute(const Node *node); // a map, reduce or contract
bool is_kernel(const Node *node);  // it launches code on the target

bool is_operand_copy(const Tensor *tensor);

// Those of a branch or a loop; none for any other node.
typedef LIST(Region *) Regions;
Regions regions_of(const Node *node);

// The extents that a node loops over, besides its result's.
Dims node_extents(const Node *node);

// Passes each of the node's expressions through the rewriter.
void rewrite_node(Node *node, Rewriter *rewriter);

// The expressions that a node evaluates, without those of its regions.
Exprs node_exprs(const Node *node);
Exprs node_loads(const Node *node);

// The tensors that a node reads or uses whole, each once.
Tensors node_operands(const Node *node);

// What a compute node reduces, as one expression; and what its accumulator starts from.
Expr *reduced_term(const Node *node);
Expr *identity_of(Op combine, Type type);

// The value of a map at the place that `load` names, as an expression.
Expr *inline_load(const Expr *load);

// Every node, in the order of execution. A control node comes before its regions' nodes.
Nodes all_nodes(const Region *region);

// How many nodes use each tensor; a yield counts as a use.
Table count_users(const Region *region);

// The label and the origins of something that does the work of two, the earlier first.
const char *merged_label(const char *first, const char *second);
Strings merged_origins(Strings first, Strings second);

// Makes a reduction a map: its epilogue, of `total` in place of its own accumulator.
void become_map(Node *node, Expr *total);

// Notes that `node` now also does the work of `earlier`.
void absorb_origins(Node *node, const Node *earlier);

Graph *copy_graph(const Graph *graph);

// Says what a dump adds to a node's line, and may indent it further.
typedef const char *NodeNote(const void *context, const Node *node, int *indent);

const char *dump_graph(const Graph *graph);
const char *dump_with_notes(const Graph *graph, NodeNote *note, const void *context);

// Fails if the graph breaks a rule of the IR.
void verify_graph(const Graph *graph);
