// What the operators of classical machine learning share. Their parameters are attributes, and
// their input is a matrix with one row of features for each sample.
#pragma once

#include "compiler/onnx/ops/common.h"

// ---- Tables

Reals reals_of(Tensor *literal);

// A list of floats, or else the tensor in the attribute NAME_as_tensor.
Reals reals_attribute(const Call *call, const char *name);

// Fails unless an attribute has as many values as are needed.
void expect_count(const char *name, int count, int64_t needed);

// ---- Predictions

// The input as a matrix. A vector is one sample.
Tensor *feature_rows(Tensor *x, Type type);

// Numbered as TreeEnsemble numbers them.
typedef enum {
    POST_NONE,
    POST_SOFTMAX,
    POST_LOGISTIC,
    POST_SOFTMAX_ZERO,
    POST_PROBIT
} PostTransform;

PostTransform post_transform_attribute(const Call *call);
Tensor *post_transform(PostTransform kind, Tensor *scores);

// A classifier's classes have either numbers or names.
typedef struct {
    int count;
    Integers numbers;
    Strings names;
} Classes;

Classes read_classes(const Call *call, const char *numbers_attribute);

// A binary classifier gives one column, for the second class. The first scores `total` less that.
Tensor *scores_of_both_classes(Tensor *column, double total);

// Sets a classifier's outputs: the class with the most `merit` in each row, and the transformed
// scores. A class with a name is given as its index, and the names as the output's labels.
void set_prediction(Call *call, Classes classes, Tensor *merit, Tensor *scores);

#define NAMED_CLASSES_NOTE "a class with a name is given as an index into a table of labels"
