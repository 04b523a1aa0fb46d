// The attributes and inputs that dnnc understands, for each operator whose versions ONNX defines.
#pragma once

#include "compiler/support/list.h"

// Both lists are words. `WORD@N` holds from opset N on, and `WORD<N` before it.
typedef struct {
    const char *name;
    int newest_version;     // the last one that the builder was written for
    const char *inputs;     // how many it takes at most, or `*`; the last word that holds counts
    const char *attributes; // which the builder obeys, or which cannot change its result
} Signature;

const Signature *find_signature(const char *name); // NULL if it has none

// One word of a signature.
typedef struct {
    const char *word;
    int since, before;
} Clause;

typedef LIST(Clause) Clauses;

Clauses read_clauses(const char *words);
bool holds_at(Clause clause, int opset);
int most_inputs(const Signature *signature, int opset);

typedef struct {
    const char *name; // empty for the standard one
    int newest_opset;
} Domain;

enum { NEWEST_OPSET = 29 }; // of the standard domain

extern const Domain known_domains[]; // ends with an empty row
int newest_opset(const char *domain);
