#include "framework/io/torch_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "framework/core/error.hpp"
#include "framework/io/pickle.hpp"
#include "framework/io/torch_objects.hpp"

namespace attnparity {
namespace {

using Kind = Pickled::Kind;

constexpr int max_depth = 32;
/// A pickle can name one list many times at each level, so its size does not bound what it unfolds to. This does.
constexpr std::size_t max_unfolded_bytes = std::size_t{32} << 20;
constexpr std::size_t bytes_per_value = 256;

/// "archive/", for "archive/data.pkl".
std::optional<std::string> pickle_folder(const ZipArchive& archive) {
  for (const auto& [name, entry] : archive) {
    const std::size_t length = name.find('/') + 1;
    if (length > 0 && name.substr(length) == "data.pkl") return name.substr(0, length);
  }
  return std::nullopt;
}

bool is_number(const Pickled* value) {
  return value->kind == Kind::boolean || value->kind == Kind::integer || value->kind == Kind::real;
}

Tensor tensor_of_numbers(std::span<const Pickled* const> numbers, const Dims& shape) {
  const auto count = [&](Kind kind) { return std::ranges::count(numbers, kind, &Pickled::kind); };
  const DType dtype = count(Kind::real) > 0 ? DType::fp64 : count(Kind::integer) > 0 ? DType::i64 : DType::boolean;
  if (dtype == DType::i64) {
    Tensor tensor = Tensor::zeros(dtype, shape);  // Filled directly, as a double cannot hold every such number.
    std::ranges::transform(numbers, tensor.data<Index>(), &Pickled::integer);
    return tensor;
  }
  std::vector<double> values;
  for (const Pickled* number : numbers) values.push_back(number->kind == Kind::real ? number->real : number->integer);
  return Tensor::from_values(dtype, shape, values);
}

/// Gives each leaf of a pickle its dotted name.
class Flattener {
 public:
  Flattener(TensorRebuilder rebuilder, std::string lone_name)
      : rebuilder_(std::move(rebuilder)), lone_name_(std::move(lone_name)) {}

  TensorFile run(const Pickled& root) && {
    visit(root, "", 0);
    return std::move(file_);
  }

 private:
  void visit(const Pickled& value, const std::string& name, int depth) {
    if (depth > max_depth) throw InputError(fmt::format("it is nested more than {} deep, or holds itself", max_depth));
    unfolded_bytes_ += bytes_per_value + name.size() + value.text.size() + sizeof(double) * value.items.size();
    if (unfolded_bytes_ > max_unfolded_bytes) {
      throw InputError(fmt::format("its dictionaries and lists unfold to more than {} MiB", max_unfolded_bytes >> 20));
    }
    if (is_number(&value)) {
      add(name, tensor_of_numbers(std::vector{&value}, {}));
    } else if (value.kind == Kind::text || value.kind == Kind::global) {  // The global is a torch.dtype.
      file_.strings[name.empty() ? lone_name_ : name] = value.text;
    } else if (value.kind == Kind::sequence) {
      visit_sequence(value.items, name, depth);
    } else if (value.kind == Kind::dictionary) {
      visit_pairs(value.items, name, depth);
    } else if (value.kind == Kind::call) {
      if (auto tensor = rebuild(value, name)) add(name, std::move(*tensor));
      if (identify(*value.items[0]) == Callee::dictionary) visit_pairs(std::span(value.items).subspan(2), name, depth);
    }
  }

  void visit_sequence(std::span<const Pickled* const> items, const std::string& name, int depth) {
    if (!items.empty() && std::ranges::all_of(items, is_number)) {
      add(name, tensor_of_numbers(items, {std::ssize(items)}));
      return;
    }
    for (std::size_t i = 0; i < items.size(); ++i) visit(*items[i], child_name(name, std::to_string(i)), depth + 1);
  }

  void visit_pairs(std::span<const Pickled* const> pairs, const std::string& name, int depth) {
    for (std::size_t i = 0; i < pairs.size(); i += 2) {
      const Pickled& key = *pairs[i];
      if (key.kind != Kind::text && key.kind != Kind::integer) {
        throw InputError("a dictionary's keys must be strings or integers");
      }
      const std::string part = key.kind == Kind::text ? std::string(key.text) : std::to_string(key.integer);
      visit(*pairs[i + 1], child_name(name, part), depth + 1);
    }
  }

  static std::string child_name(const std::string& name, const std::string& part) {
    return name.empty() ? part : fmt::format("{}.{}", name, part);
  }

  std::optional<StoredTensor> rebuild(const Pickled& call, const std::string& name) {
    try {
      return rebuilder_.rebuild(call);
    } catch (const InputError& error) {
      throw InputError(fmt::format("tensor '{:.200}': {}", name.empty() ? lone_name_ : name, error.what()));
    }
  }

  void add(const std::string& name, StoredTensor tensor) {
    if (file_.tensors.emplace(name.empty() ? lone_name_ : name, std::move(tensor)).second) return;
    throw InputError(fmt::format("two tensors are named '{:.200}'", name));
  }

  TensorRebuilder rebuilder_;
  std::string lone_name_;
  TensorFile file_;
  std::size_t unfolded_bytes_ = 0;
};

}  // namespace

bool is_torch_archive(const ZipArchive& archive) { return pickle_folder(archive).has_value(); }

TensorFile parse_torch_archive(const ZipArchive& archive, const std::string& lone_name) {
  const std::string folder = pickle_folder(archive).value();
  if (const auto order = archive.find(folder + "byteorder");
      order != archive.end() && extract(order->second).view != "little") {
    throw InputError("it was saved on a big-endian machine: load it with torch and save it again here");
  }
  const FileBytes bytes = extract(archive.at(folder + "data.pkl"));
  const Pickle pickle = parse_pickle(bytes.view);
  for (const Pickled& value : pickle.values) {
    if (value.kind == Kind::global) identify(value);
  }
  return Flattener(TensorRebuilder(archive, folder), lone_name).run(*pickle.root);
}

}  // namespace attnparity
