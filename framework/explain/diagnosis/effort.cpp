#include "framework/explain/diagnosis/effort.hpp"

namespace attnparity::inline explain {

namespace {

double row_cycles(const Shape& shape) {
  return static_cast<double>(shape.kv_len) * (12 + static_cast<double>(shape.value_dim) / 6);
}

}  // namespace

Effort::Effort(const Failure& failure)
    : whole_(std::max(quick_cycles, 0.7 * check_cycles(failure)) / row_cycles(failure.shape())), left_(whole_) {}

Index check_rows(const Failure& failure) { return failure.visible_pairs() / failure.shape().kv_len; }

double check_cycles(const Failure& failure) {
  const Shape& shape = failure.shape();
  const auto channels = static_cast<double>(shape.head_dim + shape.value_dim);
  double keys = 0;
  for (Index b = 0; b < shape.batch; ++b) keys += static_cast<double>(shape.kv_heads * shape.keys(b));
  return static_cast<double>(check_rows(failure) * shape.kv_len) * (16 + channels / 5) + 8 * keys * channels;
}

}  // namespace attnparity::inline explain
