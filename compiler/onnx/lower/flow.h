// Branches and loops over values, on top of the graph's own, which know only tensors.
#pragma once

#include "compiler/onnx/lower/value.h"

// ---- Branches (branch.c)

// One side of a condition, which is lowered into a region of its own.
typedef struct {
    Expr *condition;
    Region *region;
    int mark;            // what was made before this is known outside the region
    const char *failure; // why it is ill-typed, if it is
    Values results;
} Branch;

// `condition` is on the host.
void open_branches(Expr *condition, Branch branches[2]);

// Runs `work` in the branch's region. A failure that blames the model is recorded, not raised.
void attempt_in_branch(Branch *branch, void (*work)(void *), void *argument);

// If one branch is ill-typed, checks at run time that the other is taken, moves that one into the
// current region and returns it. Returns NULL if both are well-typed.
Branch *sole_survivor(Branch branches[2]);

// Whether two results would lose their rank if joined, or the rank that they give as a shape.
bool differ_in_rank(const Value *a, const Value *b);

// Whether they are sizes or flags that are known without running a kernel, and not the same.
bool differ_on_host(const Value *a, const Value *b);

Values join_branches(Branch branches[2]);

// ---- Ranks that depend on the run (fork.c)

// Whether a condition on the host holds. If that is not known, this unwinds, and the node that
// asked is lowered again for each answer, with its consumers. So a builder may let a rank depend on
// the answer.
bool decide(Expr *condition);

// Likewise for the length of a list. If that is open, a run fails where it is over `most`.
int64_t decided_extent(Expr *length, int most);

// ---- Loops (loop.c)

typedef struct {
    Values next;
    Tensors stacked;
    Expr *again;    // NULL means yes
    Values sources; // of the stacked tensors, if any of them may be strings
} Step;

typedef Step StepBody(void *context, Expr *iteration, Values carried);

// As `build_loop`. The body is lowered as often as it takes to learn the carried values' forms.
Values lower_loop(Expr *limit, Expr *condition, Values initial, StepBody *body, void *context);
