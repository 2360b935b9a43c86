#include "framework/call/dump/caches.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "framework/base/core/words.hpp"
#include "framework/call/dump/libraries.hpp"

namespace attnparity::inline call {
namespace {

class CacheAdopter {
 public:
  CacheAdopter(Dump& dump, std::string prefix) : dump_(dump), prefix_(std::move(prefix)) {}

  void run() const {
    if (dump_.chosen.contains(prefix_ + "k") || dump_.chosen.contains(prefix_ + "v")) return;
    split_joint_cache();
    for (const auto& [k, v] :
         {std::pair("k_cache", "v_cache"), {"key_cache", "value_cache"}, {"paged_kv_cache.0", "paged_kv_cache.1"}}) {
      if (find(k) == nullptr || find(v) == nullptr || !reads_cache(*find(k))) continue;
      for (const auto& [from, to] : {std::pair("k", "k_new"), {"v", "v_new"}, {k, "k"}, {v, "v"}})
        dump_.rename(prefix_ + from, prefix_ + to);
      dump_.notes.push_back(fmt::format("{}: read {} as k, {} as v.", dump_.name, k, v));
      return;
    }
  }

 private:
  const Tensor* find(const std::string& name) const { return dump_.find(prefix_ + name); }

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
    const auto holds = [&](const std::string& name) { return find(name) != nullptr || dump_.tensors.contains(name); };
    if (std::ranges::any_of(split(page_table_names, ' '), holds)) return true;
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

}  // namespace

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

}  // namespace attnparity::inline call
