#pragma once

#include <optional>
#include <string>

#include "framework/call/dump/settings.hpp"

// What it means that a call was saved with a kernel library's keywords. tools/python/attnparity/conventions has the
// same rules for a function's arguments.

namespace attnparity::inline call {

/// `flash_attn` stands also for PyTorch's varlen_attn and vLLM's kernels, which have its rules.
enum class Library { none, flash_attn, flashinfer };

/// Only a keyword that no one else uses shows it.
Library library_of(const LayerReader& reader);

/// Makes caches the k and v of their layer. New keys and values beside them become `k_new` and `v_new`.
void adopt_caches(Dump& dump);

/// Adds the library's diagonal and window, where neither the user nor the file names one.
void add_library_settings(const LayerReader& reader, const CallSettings& given, CallSettings& settings);

/// Whether its dense tensors are taken to be bshd.
bool has_library_layout(const LayerReader& reader);

/// The tensor `name`, which is k or v, with FlashInfer's HND turned into NHD.
NamedTensor with_tokens_before_heads(const LayerReader& reader, const std::string& name);

/// The block_table and kv_lengths that FlashInfer's three lists say, if they were saved. Throws InputError.
std::optional<std::pair<Tensor, Tensor>> read_page_lists(const LayerReader& reader);

}  // namespace attnparity::inline call
