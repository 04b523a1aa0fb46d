// What a bundle that was compiled with --split adds to the generic interface.
//
// A context runs each part on a thread of its own, unless its options have a `transport` with
// several processes. Then part N runs in process N. Process 0 uses the bundle like any other, with
// one call at a time, and the other processes only serve it.
//
// `threads` in the options is for each part. Each part reads its own weights file, from the folder
// that `weights_path` is in.
#ifndef BUNDLE_SPLIT_H
#define BUNDLE_SPLIT_H

#include "runtime/transport/bundle_transport.h"

#ifdef __cplusplus
extern "C" {
#endif

int bundle_part_count(void);

// Every process calls this first. It fails unless there is one for each part, and all have the same
// build. In process 0 it then returns. The others serve until process 0 dismisses them. After a
// failure the transport's `error` has the cause, and the program must abort the job.
bundle_status bundle_join_parts(bundle_transport *transport);

// Process 0 calls this last, and uses none of its contexts afterwards.
bundle_status bundle_dismiss_parts(bundle_transport *transport);

#ifdef __cplusplus
}
#endif

#endif
