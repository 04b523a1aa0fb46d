// What the bench driver prints, and the peak that its profile compares with.
#include "bench/driver/bundle_bench.h"

#include BUNDLE_ISA_HEADER

#include <string.h>

#ifdef LANES

// Twelve independent chains keep every multiply-add unit busy.
#define CHAINS(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11)
#define START(i) vfloat sum##i = v_splat(seed + (i));
#define STEP(i) sum##i = v_fma(scale, scale, sum##i);
#define ADD(i) total += sum##i;

static TARGET __attribute__((noinline)) float multiply_and_add(int steps, float seed) {
    const vfloat scale = v_splat(seed);
    vfloat total = scale;
    CHAINS(START)
    for (int step = 0; step < steps; step++) {
        CHAINS(STEP)
    }
    CHAINS(ADD)
    return v_lane_sum(total);
}

double bench_peak_gflops(void) {
    enum { STEPS = 1000000, TRIES = 20 };
    volatile float seed = 0.5F;
    double best = 0;
    for (int i = 0; i < TRIES; i++) {
        const double start = bundle_os_seconds();
        seed = multiply_and_add(STEPS, seed) > 0 ? 0.5F : 0.25F;
        best = fmax(best, 2e-9 * 12 * LANES * STEPS / (bundle_os_seconds() - start));
    }
    return best;
}

#else

double bench_peak_gflops(void) {
    return 0;
}

#endif

typedef struct {
    double ms, gflops, gbytes;
} Rates;

static Rates rates_of(const BenchReport *report, int position) {
    const bundle_step *step = bundle_get_step(position);
    const double seconds = report->step_seconds[position];
    return seconds > 0
               ? (Rates){1e3 * seconds, 1e-9 * step->flops / seconds, 1e-9 * step->bytes / seconds}
               : (Rates){0, 0, 0};
}

void bench_print_text(const BenchReport *report) {
    if (report->step_seconds)
        printf("%-48s %9s %8s %6s %7s  %s\n", "kernel", "ms", "GFLOP/s", "peak", "GB/s", "nodes");
    for (int i = 0; report->step_seconds && bundle_get_step(i); i++) {
        if (!bundle_uses_step(report->context, i))
            continue;
        const Rates rates = rates_of(report, i);
        printf("%-48s %9.4f %8.1f ", bundle_get_step(i)->name, rates.ms, rates.gflops);
        if (report->peak_gflops > 0)
            printf("%5.0f%%", 100 * rates.gflops / report->peak_gflops);
        else
            printf("%6s", "-");
        printf(" %7.1f  ", rates.gbytes);
        bench_print_name(stdout, bundle_get_step(i)->nodes);
        putchar('\n');
    }
    if (report->peak_gflops > 0)
        printf("measured peak: %.0f GFLOP/s\n", report->peak_gflops);
    if (report->step_seconds && bundle_describe()->dim_count)
        puts("the rates assume typical sizes, and hold only if the dimensions are pinned");
    printf("median %.4g ms, p99 %.4g ms, best %.4g ms over %lld runs on ", report->median_ms,
           report->p99_ms, report->min_ms, report->runs);
    bench_print_name(stdout, bundle_device_name(report->context));
    const long long launches = bundle_launch_count(report->context);
    if (strcmp(bundle_describe()->target, "opencl") != 0)
        printf(", %d thread%s, %s\n", report->threads, report->threads == 1 ? "" : "s",
               bundle_schedules(report->context));
    else
        printf(", %s schedules, %lld launch%s\n", bundle_schedules(report->context), launches,
               launches == 1 ? "" : "es");
}

void bench_print_json(const BenchReport *report) {
    printf("{\"median_ms\": %.6g, \"p99_ms\": %.6g, \"min_ms\": %.6g, \"runs\": %lld, \"threads\": "
           "%d, "
           "\"first_result_ms\": %.6g, \"context_bytes\": %zu, \"target\": \"%s\", \"device\": ",
           report->median_ms, report->p99_ms, report->min_ms, report->runs, report->threads,
           report->first_result_ms, report->context_bytes, bundle_describe()->target);
    bench_print_json_string(bundle_device_name(report->context));
    printf(", \"schedules\": \"%s\", \"launches\": %lld", bundle_schedules(report->context),
           (long long)bundle_launch_count(report->context));
    if (report->peak_gflops > 0)
        printf(", \"peak_gflops\": %.4g", report->peak_gflops);
    if (report->step_seconds) {
        printf(", \"profile\": [");
        for (int i = 0, listed = 0; bundle_get_step(i); i++) {
            if (!bundle_uses_step(report->context, i))
                continue;
            const Rates rates = rates_of(report, i);
            printf("%s{\"kernel\": \"%s\", \"ms\": %.6g, \"gflops\": %.4g, \"gbytes_per_s\": %.4g, "
                   "\"nodes\": ",
                   listed++ ? ", " : "", bundle_get_step(i)->name, rates.ms, rates.gflops,
                   rates.gbytes);
            bench_print_json_string(bundle_get_step(i)->nodes);
            putchar('}');
        }
        putchar(']');
    }
    puts("}");
}
