#include "framework/call/dump/libraries.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "framework/base/core/error.hpp"
#include "framework/base/core/memory.hpp"
#include "framework/base/core/words.hpp"
#include "framework/call/mask/integers.hpp"

namespace attnparity::inline call {
namespace {

constexpr std::string_view last_page_names = "paged_kv_last_page_len kv_last_page_len last_page_len";

/// Whether the layer's tensor or setting `name` was saved under a name with this ending.
bool was_saved_as(const LayerReader& reader, const std::string& name, std::string_view ending) {
  const Dump& dump = reader.dump();
  const std::string own = reader.layer().prefix + name;
  const bool is_own = dump.tensors.contains(own) || dump.settings.contains(own);
  return lower_case(dump.saved_name(is_own ? own : name)).ends_with(ending);
}

std::string kv_layout(const LayerReader& reader) {
  if (const auto setting = reader.setting("kv_layout")) return setting->value;
  for (const std::string& prefix : {reader.layer().prefix, std::string()}) {
    for (const char* name : {"kv_layout", "kwargs.kv_layout"}) {
      if (reader.dump().strings.contains(prefix + name)) return reader.dump().strings.at(prefix + name);
    }
  }
  return "";
}

/// vLLM's Triton kernel has the keywords of its FlashAttention, but without `causal` it takes the left side for both.
bool may_be_read_otherwise(const LayerReader& reader, const Window& window, const CallSettings& settings) {
  return !settings.causal && window.left != window.right && reader.holds("seqused_k") && reader.holds("block_table") &&
         !reader.holds("cu_seqlens_k") && !was_saved_as(reader, "cu_seqlens_q", "cu_seq_q");
}

std::optional<Window> library_window(const LayerReader& reader, Library library) {
  if (library == Library::flash_attn) {
    const Tensor* pair = reader.peek("window_size");
    return pair == nullptr || pair->numel() == 2 ? saved_window(reader, "window_size") : std::nullopt;
  }
  const Tensor* left = reader.peek("window_left");
  if (left == nullptr || left->numel() != 1 || is_float(left->dtype())) return std::nullopt;
  return Window{std::max<Index>(integer_values(reader.tensor("window_left")->value)[0], -1), -1};
}

class CacheAdopter {
 public:
  CacheAdopter(Dump& dump, std::string prefix) : dump_(dump), prefix_(std::move(prefix)) {}

  void run() const {
    if (dump_.chosen.contains(prefix_ + "k") || dump_.chosen.contains(prefix_ + "v")) return;
    split_joint_cache();
    for (const auto& [k, v] :
         {std::pair("k_cache", "v_cache"), {"key_cache", "value_cache"}, {"paged_kv_cache.0", "paged_kv_cache.1"}}) {
      if (find(k) == nullptr || find(v) == nullptr || !reads_cache(*find(k))) continue;
      for (const auto& [from, to] : {std::pair("k", "k_new"), {"v", "v_new"}, {k, "k"}, {v, "v"}}) rename(from, to);
      dump_.notes.push_back(fmt::format("{}: read {} as k, {} as v.", dump_.name, k, v));
      return;
    }
  }

 private:
  const Tensor* find(const std::string& name) const {
    const auto found = dump_.tensors.find(prefix_ + name);
    return found == dump_.tensors.end() ? nullptr : std::get_if<Tensor>(&found->second);
  }

  void rename(const std::string& from, const std::string& to) const {
    auto entry = dump_.tensors.extract(prefix_ + from);
    if (!entry) return;
    dump_.tensors.insert_or_assign(prefix_ + to, std::move(entry.mapped()));
    dump_.add_alias(prefix_ + from, prefix_ + to);
  }

  /// [pages, 2, ...] holds K and V.
  void split_joint_cache() const {
    const Tensor* both = find("paged_kv_cache");
    if (both == nullptr || both->rank() != 5 || both->size(1) != 2) return;
    for (const Index i : {0, 1})
      dump_.tensors.emplace(fmt::format("{}paged_kv_cache.{}", prefix_, i), without_axis(both->sliced(1, i, i + 1), 1));
    dump_.tensors.erase(prefix_ + "paged_kv_cache");
  }

  /// Else k holds all the keys, and the cache is only saved beside it.
  bool reads_cache(const Tensor& cache) const {
    const Tensor* k = find("k");
    if (k == nullptr) return !dump_.tensors.contains(prefix_ + "k");
    const auto holds = [&](const char* name) { return find(name) != nullptr || dump_.tensors.contains(name); };
    if (std::ranges::any_of(std::array{"block_table", "block_tables", "page_table"}, holds)) return true;
    const Tensor* q = find("q");
    if (!holds("cache_seqlens") || q == nullptr || std::min({q->rank(), k->rank(), cache.rank()}) < 3) return false;
    const bool has_its_heads = std::equal(k->shape().end() - 2, k->shape().end(), cache.shape().end() - 2);
    const Tensor* lengths = find("cache_seqlens");
    const bool is_whole = lengths != nullptr && lengths->numel() > 0 && lengths->numel() <= k->size(0) &&
                          k->size(1) != q->size(1) && std::ranges::max(lengths->values()) == k->size(1);
    return has_its_heads && k->shape() != cache.shape() && !is_whole;
  }

  Dump& dump_;
  std::string prefix_;
};

std::vector<Index> list_of(const NamedTensor& list) {
  const Tensor& tensor = list.value;
  if (tensor.rank() != 1 || is_float(tensor.dtype())) {
    throw InputError(fmt::format("{} must be a list of integers, got {} {}", list.name, dtype_name(tensor.dtype()),
                                 format_dims(tensor.shape())));
  }
  require_memory(list.name, 8 * static_cast<double>(tensor.numel()));
  return integer_values(tensor);
}

void require_entry(const NamedTensor& list, Index place, Index value, Index least, Index most) {
  if (value >= least && value <= most) return;
  throw InputError(fmt::format("{}[{}] must be from {} to {}, got {}", list.name, place, least, most, value));
}

}  // namespace

Library library_of(const LayerReader& reader) {
  const std::string layout = kv_layout(reader);
  if (reader.holds("qo_indptr") || reader.holds(last_page_names) || layout == "NHD" || layout == "HND")
    return Library::flashinfer;
  const Tensor* pair = reader.peek("window_size");
  const bool has_window = pair != nullptr ? pair->numel() == 2 : reader.holds("window_size.0 window_size.1");
  const bool is_marked = reader.holds("cache_seqlens seqused_k page_table max_seqlen_q max_seqlen_k") ||
                         was_saved_as(reader, "kv_lengths", "cache_seqlens") ||
                         was_saved_as(reader, "kv_lengths", "seqused_k") ||
                         was_saved_as(reader, "cu_seqlens_q", "cu_seq_q") ||
                         (has_window && was_saved_as(reader, "scale", "softmax_scale"));
  return is_marked ? Library::flash_attn : Library::none;
}

void adopt_caches(Dump& dump) {
  std::vector<std::string> prefixes;
  for (const auto& entry : dump.tensors) {
    const auto name = split_name(entry.first, {"q"});
    if (name && name->suffix.empty()) prefixes.push_back(name->prefix);
  }
  const auto earlier = std::ssize(dump.notes);
  for (const std::string& prefix : prefixes) CacheAdopter(dump, prefix).run();
  dump.notes.erase(std::unique(dump.notes.begin() + earlier, dump.notes.end()), dump.notes.end());
}

void add_library_settings(const LayerReader& reader, const CallSettings& given, CallSettings& settings) {
  const Library library = library_of(reader);
  if (library == Library::none) return;
  const bool is_varlen_attn = !given.causal && !settings.alignment && settings.causal &&
                              was_saved_as(reader, "causal", "is_causal") &&
                              was_saved_as(reader, "cu_seqlens_q", "cu_seq_q");
  if (settings.causal_without_alignment || is_varlen_attn) settings.causal = Alignment::bottom_right;
  settings.causal_without_alignment = false;
  if (settings.window || settings.mask || (settings.causal == Alignment::top_left && !given.causal)) return;
  LayerReader::Used unrecorded;  // One that is not applied stays open.
  const auto window = library_window(LayerReader(reader.dump(), reader.layer(), unrecorded), library);
  if (!window || std::min(window->left, window->right) < -1 || may_be_read_otherwise(reader, *window, settings)) return;
  settings.window = library_window(reader, library);
  if (!settings.alignment) settings.alignment = settings.causal.value_or(Alignment::bottom_right);
}

bool has_library_layout(const LayerReader& reader) {
  if (library_of(reader) == Library::none) return false;
  const Tensor k = reader.tensor("k")->value;
  if (!kv_layout(reader).empty() || reader.holds("block_table block_tables page_table") ||
      reader.holds(last_page_names) || was_saved_as(reader, "k", "_cache")) {
    return true;
  }
  // Tensors that were transposed for saving may have the same keywords beside them.
  return k.rank() == 4 && k.size(1) > k.size(2);
}

NamedTensor with_tokens_before_heads(const LayerReader& reader, const std::string& name) {
  NamedTensor tensor = reader.tensor(name).value();
  if (kv_layout(reader) != "HND") return tensor;
  if (tensor.value.rank() == 3) tensor.value = tensor.value.permuted({1, 0, 2});
  if (tensor.value.rank() == 4) tensor.value = tensor.value.permuted({0, 2, 1, 3});
  return tensor;
}

std::optional<std::pair<Tensor, Tensor>> read_page_lists(const LayerReader& reader) {
  const Tensor pool = with_tokens_before_heads(reader, "k").value;
  const auto last = pool.rank() == 4 ? reader.first_of(last_page_names) : std::nullopt;
  if (!last) return std::nullopt;
  const auto offsets = reader.first_of("paged_kv_indptr kv_indptr indptr");
  const auto indices = reader.first_of("paged_kv_indices kv_indices indices");
  if (!offsets || !indices) throw InputError(fmt::format("{} needs paged_kv_indptr and paged_kv_indices", last->name));
  const std::vector<Index> starts = list_of(*offsets);
  const std::vector<Index> pages = list_of(*indices);
  const std::vector<Index> in_last = list_of(*last);
  const Index batch = std::ssize(in_last);
  if (std::ssize(starts) != batch + 1) {
    throw InputError(fmt::format("{} must have one entry more than {} ({}), got {}", offsets->name, last->name, batch,
                                 starts.size()));
  }
  Index columns = 0;
  for (Index b = 0; b <= batch; ++b) {
    require_entry(*offsets, b, starts[b], b == 0 ? 0 : starts[b - 1], std::ssize(pages));
    if (b > 0) columns = std::max(columns, starts[b] - starts[b - 1]);
  }
  require_memory("the table of pages", 8 * static_cast<double>(batch) * static_cast<double>(columns));
  const Tensor table = Tensor::zeros(DType::i64, {batch, columns});
  const Tensor lengths = Tensor::zeros(DType::i64, {batch});
  const Index page_size = std::min<Index>(pool.size(1), INT32_MAX);
  for (Index b = 0; b < batch; ++b) {
    if (starts[b + 1] == starts[b]) continue;
    require_entry(*last, b, in_last[b], 1, page_size);
    lengths.data<Index>()[b] = (starts[b + 1] - starts[b] - 1) * page_size + in_last[b];
    for (Index i = starts[b]; i < starts[b + 1]; ++i) {
      require_entry(*indices, i, pages[i], 0, pool.size(0) - 1);
      table.data<Index>()[b * columns + i - starts[b]] = pages[i];
    }
  }
  return {{table, lengths}};
}

}  // namespace attnparity::inline call
