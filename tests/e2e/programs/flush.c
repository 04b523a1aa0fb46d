// Halves the smallest normal float, with and without flushing, on one thread and on several.
#include "expect.h"
#include "halving.h"

#include <float.h>

enum { COUNT = HALVING_IN_X_COUNT };
static float x[COUNT], y[COUNT];

static void expect_halves(int threads, int flushes) {
    halving_options options = HALVING_OPTIONS_INIT;
    options.threads = threads;
    options.flush_subnormals = flushes;
    halving_context *context;
    EXPECT(halving_create(&context, &options) == HALVING_OK);
    EXPECT(halving_run(context, x, y, COUNT) == HALVING_OK);
    volatile float own = FLT_MIN;
    EXPECT(own / 2 > 0);
    for (int i = 0; i < COUNT; i++)
        EXPECT(y[i] == (flushes ? 0 : FLT_MIN / 2));
    halving_destroy(context);
}

int main(void) {
    for (int i = 0; i < COUNT; i++)
        x[i] = FLT_MIN;
    for (int threads = 1; threads <= 3; threads += 2)
        for (int flushes = 1; flushes >= 0; flushes--)
            expect_halves(threads, flushes);
    return 0;
}
