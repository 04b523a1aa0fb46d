#include "compiler/tools/quantize/histogram.h"

#include "compiler/support/list.h"
#include "runtime/core/bundle_scalar.h"

#include <float.h>

typedef struct {
    double value, count;
} Bin;

typedef LIST(Bin) Bins;

void add_to_histogram(Histogram *histogram, const float *values, int64_t count) {
    float least = histogram->least;
    float most = histogram->most;
    for (int64_t i = 0; i < count; i++) {
        histogram->counts[float_bits(values[i]) >> 16]++;
        least = values[i] < least && values[i] >= -FLT_MAX ? values[i] : least;
        most = values[i] > most && values[i] <= FLT_MAX ? values[i] : most;
    }
    histogram->least = least;
    histogram->most = most;
}

bool has_nan(const Histogram *histogram) {
    for (uint32_t bin = 0; bin < (uint32_t)COUNT_OF(histogram->counts); bin++)
        if (histogram->counts[bin] && isnan(float_from_bits(bin << 16)))
            return true;
    return false;
}

static Bins finite_bins(const Histogram *histogram) {
    Bins bins = {0};
    for (uint32_t bin = 0; bin < (uint32_t)COUNT_OF(histogram->counts); bin++) {
        float middle = float_from_bits(bin << 16 | 1U << 15);
        if (histogram->counts[bin] && isfinite(middle))
            PUSH(bins, (Bin){fminf(fmaxf(middle, histogram->least), histogram->most),
                             (double)histogram->counts[bin]});
    }
    return bins;
}

// Zero is on the grid, so a small value loses no more than itself.
static double squared_error(Bins bins, const double ends[2]) {
    double step = (ends[1] - ends[0]) / UINT8_MAX;
    double total = 0;
    FOR_EACH (bin, bins) {
        double clipped = MAX(MAX(ends[0] - bin.value, bin.value - ends[1]), 0);
        total += bin.count * (clipped * clipped + MIN(bin.value * bin.value, step * step / 12));
    }
    return total;
}

ByteGrid best_byte_grid(const Histogram *histogram) {
    enum { ROUNDS = 2, TRIES = 96 };
    const double shrinking = 0.96;
    const double widest[2] = {histogram->least, histogram->most};
    Bins bins = finite_bins(histogram);
    double best[2] = {widest[0], widest[1]};
    double least_error = squared_error(bins, best);
    for (int turn = 0; turn < 2 * ROUNDS; turn++) {
        int end = turn % 2;
        double ends[2] = {best[0], best[1]};
        for (int i = 0; i < TRIES; i++) {
            ends[end] = widest[end] * pow(shrinking, i);
            double error = squared_error(bins, ends);
            best[end] = error < least_error ? ends[end] : best[end];
            least_error = MIN(error, least_error);
        }
    }
    double scale = (best[1] - best[0]) / UINT8_MAX;
    return scale >= FLT_MIN ? (ByteGrid){(float)scale, (uint8_t)lrint(-best[0] / scale)}
                            : (ByteGrid){1, 0};
}
