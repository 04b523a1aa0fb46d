// Lists the supported operators.
#include "compiler/cli/commands.h"
#include "compiler/onnx/lower/operator.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int compare_operators(const void *a, const void *b) {
    return strcmp((*(const Operator *const *)a)->name, (*(const Operator *const *)b)->name);
}

void command_operators(const Options *options) {
    (void)options;
    Operators all = all_operators();
    qsort(all.at, (size_t)all.count, sizeof(const Operator *), compare_operators);
    FOR_EACH (row, all)
        printf("%s%s%s\n", row->name, row->note ? "\t" : "", row->note ? row->note : "");
}
