#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "framework/call/dump/dump.hpp"

namespace attnparity::inline call {

/// A name in a dump, cut at the first of its dotted parts that is a key word: "layers.3.out.flash".
struct DumpName {
  std::string prefix;  ///< "layers.3."
  std::string word;    ///< "out"
  std::string suffix;  ///< ".flash"
};
std::optional<DumpName> split_name(std::string_view name, const std::vector<std::string_view>& words);
/// For the words that may have a backend's name after them: out, lse, dq, dk and dv.
std::optional<DumpName> split_result_name(std::string_view name);

/// What follows the last dot.
inline std::string last_part(const std::string& name) { return name.substr(name.rfind('.') + 1); }
/// "out" for "out.0.1", and for "out2".
inline std::string without_item_numbers(const std::string& name) {
  return name.substr(0, name.find_last_not_of("0123456789.") + 1);
}

/// `name` with its last number replaced by a star: "layers.*.attn.". The layers of one stack share it.
std::string name_pattern(std::string_view name);

/// The place of one attention call in a dump.
struct Layer {
  std::string prefix;                        ///< Empty in a plain dump.
  Index number = 0;                          ///< The last number in the prefix, or 0.
  std::vector<std::string> output_suffixes;  ///< "" for `out`, ".flash" for `out.flash`.
};

/// By pattern, then by number. Never empty, but a layer may lack tensors. Throws InputError.
std::vector<Layer> find_layers(const Dump& dump);

/// The full names of those of q, k, v and an output that the layer lacks.
std::vector<std::string> missing_tensors(const Dump& dump, const Layer& layer);

/// Reads a dump as one layer sees it: its own names first, then the unprefixed ones. It records what it gave out.
class LayerReader {
 public:
  template <class Value>
  struct Named {
    std::string name;  ///< In full.
    Value value;
  };
  struct Used {
    std::set<std::string> tensors;
    std::set<std::string> settings;
  };

  LayerReader(const Dump& dump, const Layer& layer, Used& used) : dump_(dump), layer_(layer), used_(used) {}

  const Layer& layer() const { return layer_; }
  const Dump& dump() const { return dump_; }
  /// These two throw InputError if the tensor's dtype is unknown.
  std::optional<Named<Tensor>> tensor(const std::string& name) const;
  std::optional<Named<Tensor>> own_tensor(const std::string& name) const;
  /// The first of these names, with spaces between them, that is a tensor and can be read.
  std::optional<Named<Tensor>> first_of(std::string_view names) const;
  /// These two find the same, and record no use. Null if there is none.
  const Tensor* peek(std::string_view names) const;
  bool holds(std::string_view names) const { return peek(names) != nullptr; }
  std::optional<Named<std::string>> setting(const std::string& name) const;
  /// All that tensor() has under a name without a dot. This records no use.
  std::map<std::string, Tensor> undotted_tensors() const;
  /// The full names of the layer's dq, dk and dv, of every backend.
  std::vector<std::string> own_gradient_names() const;
  /// What the file calls a tensor or setting, without this layer's prefix: --name and --ignore take it so.
  std::string name_in_any_layer(const std::string& full_name) const;
  const Used& used() const { return used_; }

 private:
  std::optional<std::string> first_name(std::string_view names) const;
  std::optional<Named<Tensor>> tensor_in_full(const std::string& name) const;

  const Dump& dump_;
  const Layer& layer_;
  Used& used_;
};

using NamedTensor = LayerReader::Named<Tensor>;

}  // namespace attnparity::inline call
