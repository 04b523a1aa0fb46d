// The primitives that no loop builder takes, as programs that any machine can run.
#pragma once

#include "compiler/ir/graph.h"
#include "compiler/ir/machine.h"

// The program of a scan, a scatter or a sort; or a program's own.
ProgramNode serial_program(const Node *node, const Machine *machine);
