// Asks for the outputs' shapes before a run, which must then fit into the room that they tell.
#include "expect.h"
#include "shapes.h"

#include <string.h>

enum { N = 2, WIDTH = 10, POOLED = 3 };

int main(void) {
    const int64_t max_dims[] = {[SHAPES_DIM_N] = 4, [SHAPES_DIM_WIDTH] = 100};
    shapes_options options = SHAPES_OPTIONS_INIT;
    options.max_dims = max_dims;
    shapes_context *context;
    shapes_shape all[SHAPES_OUTPUTS];
    EXPECT(shapes_create(&context, &options) == SHAPES_OK);

    EXPECT(shapes_infer_shapes(context, 5, WIDTH, all) == SHAPES_ERROR_SHAPE);
    EXPECT(strstr(shapes_error(context), "'n'"));
    EXPECT(shapes_infer_shapes(context, N, 1, all) == SHAPES_ERROR_SHAPE);
    EXPECT(strstr(shapes_error(context), "MaxPool"));
    EXPECT(shapes_infer_shapes(context, N, WIDTH, NULL) == SHAPES_ERROR_ARGUMENT);

    EXPECT(shapes_infer_shapes(context, N, WIDTH, all) == SHAPES_OK && !*shapes_error(context));
    EXPECT(!shapes_launch_count(context));
    EXPECT(all[0].kind == SHAPES_SHAPE_EXACT && all[0].elements == (int64_t)N * POOLED);
    EXPECT(all[0].rank == 3 && all[0].shape[0] == N && all[0].shape[2] == POOLED);
    EXPECT(all[1].kind == SHAPES_SHAPE_BOUNDED && all[1].elements == (int64_t)3 * N * WIDTH);
    EXPECT(all[1].shape[0] == 3 && all[1].shape[1] == SHAPES_EXTENT_COMPUTED);
    EXPECT(all[2].kind == SHAPES_SHAPE_UNBOUNDED && all[2].elements == 0);
    EXPECT(all[3].kind == SHAPES_SHAPE_EXACT && all[3].rank == 0 && all[3].elements == 1);

    float x[N * WIDTH];
    float pooled[N * POOLED];
    float total;
    int64_t places[3 * N * WIDTH];
    const int64_t count = 0;
    for (int i = 0; i < N * WIDTH; i++)
        x[i] = 1;
    EXPECT(shapes_run(context, N, WIDTH, x, &count, pooled, (size_t)all[0].elements, places,
                      (size_t)all[1].elements, NULL, 0, &total) == SHAPES_OK);
    EXPECT(!memcmp(shapes_output(context, 0)->shape, all[0].shape, 3 * sizeof(int64_t)));
    EXPECT(shapes_output(context, 1)->shape[1] == (int64_t)N * WIDTH);
    shapes_destroy(context);
    return 0;
}
