// Colour and progress, which appear only where a person is watching.
#pragma once

#include "compiler/support/text.h"

#include <stdio.h>

typedef enum { STYLE_HEADING, STYLE_COMMAND, STYLE_ERROR } Style;

// The text as it should be printed to `stream`: in colour on a terminal, unless NO_COLOR is set.
const char *styled(FILE *stream, Style style, const char *text);

// Tells what is being done, on one line of standard error that each call replaces. It does nothing
// unless that is a terminal, or $DNNC_PROGRESS is set. Call `clear_progress` before anything else
// is printed.
void show_progress(const char *pattern, ...) PRINTF_LIKE(1);
void clear_progress(void);

// Prints whole lines on standard error, after all that has been printed so far.
void say(const char *text);
