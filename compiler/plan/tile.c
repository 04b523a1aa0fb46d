#include "compiler/plan/tile.h"

Tile *new_tile(TileForm form, int lanes) {
    Tile *tile = NEW(Tile);
    *tile = (Tile){.form = form, .lanes = lanes, .vector_axis = -1, .vectors = 1, .rows = 1};
    for (int axis = 0; axis < MAX_RANK; axis++)
        tile->granule[axis] = 1;
    return tile;
}

void loop_order(const Node *node, const Tile *tile, int *order) {
    const Tensor *result = result_of(node);
    int count = 0;
    for (int level = 0; level < 3; level++) {
        for (int i = 0; i < result->shape.rank; i++) {
            int axis = result->layout.order[i];
            if (level == (axis == tile->vector_axis ? 2 : (int)(tile->row_axes >> axis & 1)))
                order[count++] = axis;
        }
    }
}
