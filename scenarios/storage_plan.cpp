#include "scenarios/storage_plan.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "framework/base/core/random.hpp"
#include "framework/call/mask/integers.hpp"
#include "scenarios/settings.hpp"

namespace attnparity {
namespace {

enum class Spread { equal, ragged, empty };

/// One sequence has the shape's lengths. The others follow it round the batch: with `empty`, one of no key and one of
/// no query; then one whose last page, or tile, has one key; one that fills it; and any.
Lengths draw_lengths(const Shape& shape, Spread spread, const StoragePlan& plan, const Random& random) {
  Lengths lengths{std::vector(shape.batch, shape.q_len), std::vector(shape.batch, shape.kv_len)};
  const Index longest = random.below(0, shape.batch);
  const Index page = plan.page_size > 0 ? plan.page_size : 64;
  // A dense Q keeps its length, and has no more queries than keys unless the shape does.
  const Index fewest = plan.is_packed || shape.q_len >= shape.kv_len ? 1 : shape.q_len;
  for (Index turn = 1; turn < shape.batch && spread != Spread::equal; ++turn) {
    const Index b = (longest + turn) % shape.batch;
    const Index place = spread == Spread::empty ? turn - 2 : turn;
    Index keys = fewest + random.stream("keys").below(b, shape.kv_len - fewest + 1);
    if (place == 1 || place == 2)
      keys = std::clamp(round_up(keys, page) - (place == 1 ? page - 1 : 0), fewest, shape.kv_len);
    const Index most = shape.q_len < shape.kv_len ? std::min(shape.q_len, keys) : shape.q_len;
    const Index queries = shape.q_len == shape.kv_len ? keys : 1 + random.stream("queries").below(b, most);
    lengths.keys[b] = place == -1 ? 0 : keys;
    if (plan.is_packed) lengths.queries[b] = place == 0 ? 0 : queries;
  }
  return lengths;
}

void read_list(Settings& settings, const std::string& key, Index longest, bool must_reach,
               std::vector<Index>& lengths) {
  const std::optional<Tensor> given = settings.tensor(key);
  if (!given) return;
  if (given->dtype() != DType::i64 || given->shape() != Dims{std::ssize(lengths)}) {
    settings.fail(key,
                  fmt::format("{} must list a whole number for each of the batch's {} entries", key, lengths.size()));
  }
  lengths = integer_values(*given);
  for (std::size_t b = 0; b < lengths.size(); ++b) {
    if (lengths[b] >= 0 && lengths[b] <= longest) continue;
    settings.fail(key, fmt::format("{}[{}] must be from 0 to {}_len ({}), got {}", key, b, key.substr(0, key.find('_')),
                                   longest, lengths[b]));
  }
  if (must_reach && std::ranges::max(lengths) == 0) settings.fail(key, key + " must not all be 0");
}

}  // namespace

StoragePlan read_storage_plan(Settings& settings, Shape& shape, std::uint64_t seed) {
  const StoragePlan plan{
      .is_packed = settings.flag("packed").value_or(false),
      .page_size = settings.integer("page_size", 1, 1 << 16).value_or(0),
      .pages = settings
                   .choice<Pages>("pages", {{"ordered", Pages::ordered},
                                            {"shuffled", Pages::shuffled},
                                            {"shared", Pages::shared},
                                            {"nan", Pages::nan},
                                            {"far", Pages::far}})
                   .value_or(Pages::shuffled),
      .cache_dtype =
          settings.choice<DType>("cache_dtype", {{"e4m3", DType::e4m3}, {"e5m2", DType::e5m2}, {"int8", DType::i8}}),
      .quantises_q = settings.flag("quantised_q").value_or(false),
      .has_one_descale = settings.choice<bool>("descales", {{"each", false}, {"one", true}}).value_or(false)};
  if (plan.quantises_q && !plan.cache_dtype)
    settings.fail("quantised_q", "quantised_q needs cache_dtype, which Q then has too");
  if (settings.has("q_lengths") && !plan.is_packed) settings.fail("q_lengths", "q_lengths needs packed");
  const Spread spread =
      settings
          .choice<Spread>("lengths", {{"equal", Spread::equal}, {"ragged", Spread::ragged}, {"empty", Spread::empty}})
          .value_or(Spread::equal);
  const bool is_scattered = plan.is_packed || plan.page_size > 0;
  Lengths lengths = draw_lengths(shape, spread, plan, Random(seed).stream("lengths"));
  read_list(settings, "q_lengths", shape.q_len, true, lengths.queries);
  read_list(settings, "kv_lengths", shape.kv_len, is_scattered, lengths.keys);
  if (!is_scattered && spread == Spread::equal && !settings.has("kv_lengths")) return plan;
  shape.q_len = std::ranges::max(lengths.queries);
  if (is_scattered) shape.kv_len = std::ranges::max(lengths.keys);
  shape.lengths = std::make_shared<const Lengths>(std::move(lengths));
  return plan;
}

}  // namespace attnparity
