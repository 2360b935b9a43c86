#pragma once

#include <vector>

#include "framework/explain/diagnosis/symptoms.hpp"
#include "framework/explain/probes/subject.hpp"

namespace attnparity::inline explain {

/// One element of an output beside its reference. Under one-hot V it is a key's weight.
struct Reading {
  Index position = 0;  ///< The channel, or the key.
  double got = 0;
  double expected = 0;
  double tolerance = 0;  ///< The element's budget and its rounding, grown with it where it is above the reference.
};

/// A row of the output, by channel.
std::vector<Reading> read_channels(const Observation& observation, const RowId& at);
/// The row of the element that used most of its budget.
RowId worst_row(const Observation& observation);

/// The weights that a backend gave its keys, read with one-hot V: Dv keys a call.
class Readout {
 public:
  static constexpr Index most_calls = 12;

  /// Where that takes more than most_calls, it reads the ends of the keys, the edges of the mask in row `focus`, and
  /// blocks spread between them.
  Readout(Subject& subject, const Problem& problem, const RowId& focus);

  /// By key, in order.
  std::vector<Reading> row(const RowId& at) const;
  /// The calls that the judge failed, the worst first.
  std::vector<const Observation*> failures() const;
  /// Whether every key was read.
  bool complete() const { return keys_read_ == kv_len_; }
  /// Whether every key was read, and the judge passed every call.
  bool passes() const;
  Index keys_read() const { return keys_read_; }

 private:
  struct Block {
    Index first_key;
    Observation observation;
  };

  std::vector<Block> blocks_;
  Index kv_len_;
  Index keys_read_ = 0;
};

}  // namespace attnparity::inline explain
