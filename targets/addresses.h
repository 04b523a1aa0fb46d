// Names for the places of tensors, so that the run function speaks of WEIGHT(conv1_bias) and not of
// an offset. The macros are those of the runtime.
#pragma once

#include "compiler/ir/graph.h"

typedef enum {
    ADDRESS_INPUT,
    ADDRESS_WEIGHT,
    ADDRESS_BUFFER,
    ADDRESS_SLOT,
    ADDRESS_PARAMETER,
    ADDRESS_GRADIENT
} AddressKind;

typedef struct {
    AddressKind kind;
    const char *name;
    int64_t position; // an offset in bytes, or the number of an input or a slot
    const Tensor *tensor;
    Expr *address;
} NamedAddress;

typedef struct {
    LIST(NamedAddress) all;
    Table uses;  // of each name
    Table known; // kind, hint and position -> the address
} NamedAddresses;

// Returns the address, as an expression for the driver. `hint` may be any text, and may repeat.
Expr *name_address(NamedAddresses *names, AddressKind kind, const char *hint, int64_t position,
                   const Tensor *tensor);

// The model's name for the initializer that a weight is mostly made of; NULL if there is none.
const char *source_name(const Tensor *weight);

// The definitions that the macros look up, for the bundle called `name`.
const char *print_addresses(const NamedAddresses *names, const char *name);
