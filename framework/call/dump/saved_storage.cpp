#include "framework/call/dump/saved_storage.hpp"

#include <fmt/format.h>

#include <numeric>

#include "framework/base/core/error.hpp"
#include "framework/base/core/memory.hpp"
#include "framework/base/core/words.hpp"
#include "framework/call/dump/libraries.hpp"
#include "framework/call/dump/page_lists.hpp"
#include "framework/call/dump/saved_scores.hpp"

namespace attnparity::inline call {
namespace {

class StorageReader {
 public:
  StorageReader(const LayerReader& reader, const CallSettings& settings)
      : reader_(reader),
        settings_(settings),
        storage_(settings.storage),
        in_score_mod_(tensors_in_score_mod(reader, settings)) {}

  Storage read() && {
    take(storage_.block_table, page_table_names);
    if (const auto lists = storage_.block_table ? std::nullopt : read_page_lists(reader_)) {
      storage_.block_table = lists->first;
      if (!storage_.kv_lengths) storage_.kv_lengths = lists->second;
    }
    read_offsets();
    read_lengths();
    for (const OperandField& field : operand_fields) read_descale(field);
    reader_.first_of("max_seqlen_q max_q");  // They only size a kernel's grid.
    reader_.first_of("max_seqlen_k max_k");
    return std::move(storage_);
  }

 private:
  Tensor operand(std::string_view name) const { return reader_.tensor(std::string(name))->value; }

  /// A flag or the metadata comes before a tensor.
  void take(std::optional<Tensor>& field, std::string_view names) const {
    const auto saved = reader_.first_of(names);
    if (saved && !field && !in_score_mod_.contains(saved->name)) field = saved->value;
  }

  /// By the format, a flag or --name, it means what the keyword of `check` does.
  bool is_ours(const std::string& name) const {
    const Dump& dump = reader_.dump();
    return (dump.is_format_2 && reader_.holds(name)) || dump.chosen.contains(reader_.layer().prefix + name) ||
           dump.chosen.contains(name);
  }

  void read_offsets() {
    const Tensor q = operand("q");
    take(storage_.cu_seqlens_q, "cu_seqlens_q cu_seqlens");
    take(storage_.cu_seqlens_k, "cu_seqlens_k cu_seqlens");
    if (q.rank() != 3) return;
    if (!storage_.cu_seqlens_q)
      take(storage_.cu_seqlens_q, storage_.block_table ? "qo_indptr query_start_loc" : "qo_indptr");
    if (storage_.cu_seqlens_q && !is_scattered(storage_, Tokens::keys)) take(storage_.cu_seqlens_k, "kv_indptr");
    // A decoding step has one query for each sequence, and no offsets.
    const std::optional<Tensor>& table = storage_.block_table;
    if (storage_.cu_seqlens_q || settings_.heads || !table || table->rank() != 2 || table->size(0) != q.size(0)) return;
    if (q.size(0) == 1 && library_of(reader_) == Library::none && !reader_.holds("block_tables")) return;
    require_memory("the offsets of q", 8 * static_cast<double>(q.size(0)));
    const Tensor offsets = Tensor::zeros(DType::i64, {q.size(0) + 1});
    std::iota(offsets.data<Index>(), offsets.data<Index>() + offsets.size(0), 0);
    storage_.cu_seqlens_q = offsets;
  }

  void read_lengths() {
    // Beside a mask they may count keys that come after the padding, and the mask says which.
    const bool has_mask = settings_.mask || reader_.holds("mask bias");
    if (storage_.block_table) {
      take(storage_.kv_lengths, "kv_lengths cache_seqlens seqused_k context_lens seq_lens");
    } else if (!has_mask || storage_.kv_lengths || is_ours("kv_lengths")) {
      take(storage_.kv_lengths, "kv_lengths cache_seqlens seqused_k");
    }
    std::optional<Tensor>& lengths = storage_.kv_lengths;
    if (!lengths || lengths->rank() > 0) return;
    const Tensor q = operand("q");
    const Index dense_batch = q.rank() < 4 ? 1 : q.size(settings_.layout.value_or(layouts.front()).axes[0]);
    lengths = lengths->broadcast_to(
        {storage_.cu_seqlens_q ? std::max<Index>(storage_.cu_seqlens_q->numel() - 1, 0) : dense_batch});
  }

  /// Most kernels ignore the descale of a tensor that is not quantised, and it may have been applied already.
  void read_descale(const OperandField& field) {
    const std::string name = fmt::format("{}_descale", field.name);
    std::optional<Tensor>& descale = storage_.*field.descale;
    if (descale || is_ours(name) || is_quantised(operand(field.name).dtype()) ||
        library_of(reader_) == Library::flashinfer) {
      take(descale, fmt::format("{0}_descale descale_{0} {0}_scale", field.name));
    }
  }

  const LayerReader& reader_;
  const CallSettings& settings_;
  Storage storage_;
  std::set<std::string> in_score_mod_;
};

}  // namespace

Storage read_storage(const LayerReader& reader, const CallSettings& settings) {
  return StorageReader(reader, settings).read();
}

Problem with_saved_dropout(const Problem& problem, const LayerReader& reader, const CallSettings& settings) {
  const Tensor* number = reader.peek("dropout_p");
  const auto saved = number != nullptr && number->numel() == 1 ? reader.tensor("dropout_p") : std::nullopt;
  const double p = settings.dropout_p.value_or(saved ? saved->value.at({}) : 0);
  if (p == 0 && !reader.dump().is_format_2) return problem;
  const auto kept = reader.tensor("dropout_mask");
  if (kept && !tensors_in_score_mod(reader, settings).contains(kept->name))
    return problem.with_dropout({p, with_batch_of_q(reader, *kept, 3).value});
  if (!(p > 0) || settings.dropout_p) return problem.with_dropout({p});
  throw InputError(
      fmt::format("{0} is {1}, and needs dropout_mask, which is true where a weight was kept. If dropout was off, as "
                  "in eval mode, give --ignore {2}",
                  reader.dump().saved_name(saved->name), p, shell_quoted(reader.name_in_any_layer(saved->name))));
}

}  // namespace attnparity::inline call
