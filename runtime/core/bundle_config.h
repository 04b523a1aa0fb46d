// The settings that the runtime sees inside dnnc's own tree. A bundle has a generated file of this
// name instead; targets/bundle/config.c writes it.
#ifndef BUNDLE_CONFIG_H
#define BUNDLE_CONFIG_H

#define BUNDLE_FREESTANDING 0

#ifndef BUNDLE_ISA_HEADER
#define BUNDLE_ISA_HEADER "runtime/simd/bundle_portable.h"
#endif

#endif
