#include "compiler/tensorlib/derivative.h"

#include "compiler/tensorlib/views.h"

Tensor *with_derivative(Tensor *result, Derivative derivative) {
    if (result->is_constant)
        return result;
    Derivative *kept = NEW(Derivative);
    *kept = derivative;
    result->derivative = kept;
    return result;
}

Tensor *stop_gradient(Tensor *tensor) {
    return with_derivative(map(tensor->shape, element(tensor)), NO_GRADIENT);
}
