#include "framework/call/dump/libraries.hpp"

#include <algorithm>

#include "framework/base/core/words.hpp"
#include "framework/call/mask/integers.hpp"

namespace attnparity::inline call {
namespace {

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
  if (!kv_layout(reader).empty() || reader.holds(page_table_names) || reader.holds(last_page_names) ||
      was_saved_as(reader, "k", "_cache")) {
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

}  // namespace attnparity::inline call
