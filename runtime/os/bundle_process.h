// What the training program asks of the system beyond bundle_os.h. The library uses none of it.
#ifndef BUNDLE_PROCESS_H
#define BUNDLE_PROCESS_H

#include <stddef.h>
#include <stdint.h>

// Zeros that take memory only where they are written, if the system allows that. They last as long
// as the program.
void *bundle_os_reserve(size_t bytes);

// The columns of the terminal on standard error; 0 if there is none that can rewrite a line.
int bundle_os_terminal_width(void);

int64_t bundle_os_parent(void); // the number of that process; 0 if it cannot be known

// From now on, Ctrl-C and a request to end only call `handle`, at any moment and on any thread.
void bundle_os_catch_interrupts(void (*handle)(int number));

// From now on, a limit on the size of files makes a write fail, like a full disk.
void bundle_os_survive_file_limits(void);

#endif
