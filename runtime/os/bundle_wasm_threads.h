// A WebAssembly module cannot start a thread. Its host may lend it some: each is a worker with an
// instance of the module on the same shared memory, which stays in bundle_serve_threads.
#ifndef BUNDLE_WASM_THREADS_H
#define BUNDLE_WASM_THREADS_H

enum { MOST_LENT_THREADS = 63 };

// Workers are numbered from 0. All must be on their way to serving before they are counted here.
void bundle_count_lent_threads(int count);

// Runs one thread's function after another, and never returns.
void bundle_serve_threads(int worker);

#endif
