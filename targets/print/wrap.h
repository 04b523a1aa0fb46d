// The last step of printing: long lines are broken where a person would break them.
#pragma once

// Leaves the preprocessor's lines alone. The text must have no block comments or character
// literals.
const char *wrap_lines(const char *code);
