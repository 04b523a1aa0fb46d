// `dnnc inspect`. The report is built once, as the JSON that docs/inspect.md describes, and the
// text and the page are two views of it.
#pragma once

#include "compiler/pipeline.h"
#include "compiler/support/json.h"

// A model that does not compile still has a report, whose "error" says why, and sets `*kind`. Only
// a file that is no model, and bad usage, fail.
Json *inspect_model(const char *path, CompileOptions options, FailureKind *kind);

// The part of that report which needs no lowering, and so takes no time.
Json *inspect_declarations(const char *path);

// Adds the times in a file that `dnnc bench --profile --json` wrote for the same build.
void add_profile(Json *report, const char *path);

const char *report_text(const Json *report);
const char *report_page(const Json *report);

// ---- Parts of the report

// An extent is a number, a formula of the input dimensions, or null if data decide it.
void put_shape(Json *parent, Dims shape);

// A model's arithmetic before any optimisation, at the assumed sizes.
typedef struct {
    double flops, multiply_adds;
    bool is_estimate;  // data decide a size, a branch or a number of trips
    Table by_operator; // name -> its FLOPs, as a double
} Arithmetic;

Arithmetic count_arithmetic(const Graph *graph);

void put_build(Json *report, const Bundle *bundle);
void put_parts(Json *report, const Bundle *bundle); // of a split one
