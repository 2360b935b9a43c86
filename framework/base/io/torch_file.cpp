#include "framework/base/io/torch_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "framework/base/core/error.hpp"
#include "framework/base/io/object_fields.hpp"
#include "framework/base/io/pickle.hpp"
#include "framework/base/io/pickled_values.hpp"
#include "framework/base/io/torch_objects.hpp"

namespace attnparity::inline base {
namespace {

using Kind = Pickled::Kind;

constexpr int max_depth = 32;  // Of containers directly within each other. A chain of objects may be longer.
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

bool is_list(const Pickled* value) { return value->kind == Kind::sequence && !value->items.empty(); }

bool is_object(const StoredTensor& stored) {
  const auto* unreadable = std::get_if<Unreadable>(&stored);
  return unreadable != nullptr && !unreadable->is_tensor;
}

/// Gives each value of a pickle its dotted name, level by level. One that is shared gets each of its names. But one
/// that leads to a cycle is unfolded only under its shortest: objects that know each other have paths without number.
class Flattener {
 public:
  Flattener(TensorRebuilder rebuilder, std::string lone_name)
      : rebuilder_(std::move(rebuilder)), lone_name_(std::move(lone_name)) {}

  TensorFile run(const Pickled& root, const std::string& name = "") && {
    for (waiting_.push_back({&root, name, 0}); !waiting_.empty(); waiting_.pop_front()) {
      const Place& place = waiting_.front();
      visit(plain_form(*place.value), place.name, place.depth);
    }
    return std::move(file_);
  }

 private:
  struct Place {
    const Pickled* value;
    std::string name;
    int depth;
  };

  void visit(const Pickled& value, const std::string& name, int depth) {
    if (value.kind == Kind::none || (value.kind == Kind::sequence && value.items.empty())) {
      file_.nones.push_back(name);
    } else if (is_number(&value)) {
      add(name, tensor_of_numbers(std::vector{&value}, {}));
    } else if (value.kind == Kind::text || is_torch_dtype(value)) {
      count(value.text.size());
      file_.strings[name.empty() ? lone_name_ : name] = value.text;
    } else if (auto tensor = rebuild(value, name)) {
      add(name, std::move(*tensor));
    } else if (auto what = describe_object(value)) {
      if (!name.empty()) add(name, Unreadable{.what = std::move(*what), .is_tensor = false});
      unfold(value, name, 0);
    } else if (auto numbers = as_numbers(value)) {
      add(name, std::move(*numbers));
    } else {
      unfold(value, name, depth + 1);
    }
  }

  /// A list of numbers, or lists of one length that end in them, as a tokenizer or tolist() gives.
  std::optional<Tensor> as_numbers(const Pickled& value) {
    if (value.items.empty() || !value.pairs.empty() || value.leads_to_cycle) return std::nullopt;
    std::vector<const Pickled*> level = value.items;
    Dims shape{std::ssize(level)};
    const auto is_row = [&](const Pickled* item) {
      return is_list(item) && item->items.size() == level[0]->items.size();
    };
    while (std::ssize(shape) < max_depth && std::ranges::all_of(level, is_row)) {
      shape.push_back(std::ssize(level[0]->items));
      count(sizeof(void*) * level.size() * shape.back());
      std::vector<const Pickled*> next;
      for (const Pickled* row : level) next.insert(next.end(), row->items.begin(), row->items.end());
      level = std::move(next);
    }
    if (!std::ranges::all_of(level, is_number)) return std::nullopt;
    count(sizeof(double) * level.size());
    return tensor_of_numbers(level, shape);
  }

  void unfold(const Pickled& value, const std::string& name, int depth) {
    if (value.leads_to_cycle && !unfolded_.insert(&value).second) return;
    if (depth > max_depth) throw InputError(fmt::format("it is nested more than {} deep", max_depth));
    const auto add_field = [&](const std::string& part, const Pickled& field) {
      count(bytes_per_value + name.size() + part.size());
      waiting_.push_back({&field, name.empty() ? part : fmt::format("{}.{}", name, part), depth});
    };
    count(sizeof(void*) * for_each_field(value, add_field));
  }

  void count(std::size_t bytes) {
    unfolded_bytes_ += bytes;
    if (unfolded_bytes_ <= max_unfolded_bytes) return;
    throw InputError(fmt::format("its dictionaries and lists unfold to more than {} MiB", max_unfolded_bytes >> 20));
  }

  std::optional<StoredTensor> rebuild(const Pickled& value, const std::string& name) {
    try {
      return value.kind == Kind::call ? rebuilder_.rebuild(value) : std::nullopt;
    } catch (const InputError& error) {
      throw InputError(fmt::format("tensor '{:.200}': {}", name.empty() ? lone_name_ : name, error.what()));
    }
  }

  /// The keys 1 and "1" give one name. A tensor then comes before an object.
  void add(const std::string& name, StoredTensor stored) {
    const auto [place, is_new] = file_.tensors.try_emplace(name.empty() ? lone_name_ : name, stored);
    if (is_new || is_object(stored)) return;
    if (!is_object(place->second)) throw InputError(fmt::format("two tensors are named '{:.200}'", name));
    place->second = std::move(stored);
  }

  TensorRebuilder rebuilder_;
  std::string lone_name_;
  TensorFile file_;
  std::deque<Place> waiting_;
  std::set<const Pickled*> unfolded_;
  std::size_t unfolded_bytes_ = 0;
};

/// A checksum reads all of its entry, and a call uses only a few pages of a pool. Which storages are pools is not known
/// yet, so in a file that names a table of pages, any large one is taken for one.
ZipArchive without_checksums_of_pools(ZipArchive archive, std::string_view pickle) {
  constexpr std::size_t large_bytes = std::size_t{16} << 20;
  const auto is_named = [&](std::string_view word) { return pickle.find(word) != std::string_view::npos; };
  if (!is_named("block_table") && !is_named("page_table") && !is_named("last_page_len")) return archive;
  for (auto& [name, entry] : archive) {
    if (!entry.deflated && entry.size_bytes > large_bytes) entry.checksum = 0;
  }
  return archive;
}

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
  const ZipArchive entries = without_checksums_of_pools(archive, bytes.view);
  return Flattener(TensorRebuilder(entries, folder), lone_name).run(*pickle.root);
}

TensorFile parse_object_array(std::string_view bytes, const std::string& name) {
  const Pickle pickle = parse_pickle(bytes);
  if (pickle.root->state == nullptr) throw InputError("damaged: the pickle gives no array");
  const Pickled& items = item_at(*pickle.root->state, 4, Kind::sequence, "array");
  const ZipArchive no_storages;
  return Flattener(TensorRebuilder(no_storages, ""), name).run(items.items.size() == 1 ? *items.items[0] : items, name);
}

}  // namespace attnparity::inline base
