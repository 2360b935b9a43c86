// Faults in the factors of a call that are no part of the softmax: the descales, and dropout's.
#include "framework/explain/diagnosis/hypotheses/factors.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "framework/base/core/words.hpp"
#include "framework/explain/diagnosis/search.hpp"

namespace attnparity::inline explain {
namespace {

/// The descale that a row uses for one of operand_fields.
using DescaleOf = std::function<double(const RowCall&, std::size_t operand)>;

/// A factor near 0 fits any output that is blank, and a vast one any softmax that has kept one key.
bool is_usual_size(double factor) { return factor > 0x1p-12 && factor < 0x1p12; }

/// Some of the operands that have a descale.
struct Descaled {
  std::vector<std::size_t> operands;

  /// "K's descale is", "The descales of K and V are".
  std::string subject() const {
    std::vector<std::string> names(operands.size());
    std::ranges::transform(operands, names.begin(), [](std::size_t operand) { return std::string(1, "QKV"[operand]); });
    return names.size() == 1 ? names[0] + "'s descale is" : fmt::format("The descales of {} are", listed(names));
  }

  void use(RowCall& call, const DescaleOf& descale_of) const {
    for (const std::size_t operand : operands) {
      const double factor = descale_of(call, operand) / call.descales[operand];
      call.descale_factors[operand] *= factor;
      if (operand == 2) continue;
      for (double& dot : call.dots) dot *= factor;
    }
  }
};

void offer_descales(Search& search, const Descaled& which) {
  const Shape& shape = search.shape;
  const auto offer = [&](std::string_view how, const DescaleOf& descale_of, Proof proof = Proof::judge) {
    search.offer(
        fmt::format("{} {}.", which.subject(), how), [=](RowCall& call) { which.use(call, descale_of); }, proof);
  };
  const auto power = [](double n) {
    return [=](const RowCall& call, std::size_t operand) { return std::pow(call.descales[operand], n); };
  };
  offer("never applied", power(0));
  offer("applied twice", power(2));
  offer("divided by, not multiplied by", power(-1));
  const auto taken_from = [&](std::string_view whose, const std::function<Index(Index b, Index h)>& entry) {
    offer(fmt::format("taken from {}", whose), [=, &search](const RowCall& call, std::size_t operand) {
      const Index heads = search.shape.kv_heads;
      const Index at = entry(call.at.b, call.at.h) % (search.shape.batch * heads);
      return descales_of(search.problem, at / heads, at % heads)[operand];
    });
  };
  const Index heads = shape.kv_heads;
  const Index group = shape.q_heads / heads;
  const Index batch = shape.batch;
  taken_from("sequence 0, for every sequence", [=](Index, Index h) { return h / group; });
  taken_from("KV head 0, for every head", [=](Index b, Index) { return b * heads; });
  taken_from("sequence 0 and KV head 0, for all", [](Index, Index) { return Index{0}; });
  taken_from("the next sequence", [=](Index b, Index h) { return (b + 1) * heads + h / group; });
  taken_from("the sequence before", [=](Index b, Index h) { return (b + batch - 1) * heads + h / group; });
  taken_from("the next KV head", [=](Index b, Index h) { return b * heads + (h / group + 1) % heads; });
  taken_from("the KV head before", [=](Index b, Index h) { return b * heads + (h / group + heads - 1) % heads; });
  taken_from("the query head's number, modulo the KV heads", [=](Index b, Index h) { return b * heads + h % heads; });
  taken_from("a table whose sequences and heads are swapped", [=](Index b, Index h) { return h / group * batch + b; });

  const auto times = [](double factor) {
    return [=](const RowCall& call, std::size_t operand) { return factor * call.descales[operand]; };
  };
  const double fitted = std::exp(search.fit([&](RowCall& call, double x) { which.use(call, times(std::exp(x))); },
                                            std::array{0.0, -0.7, 0.7, -1.4, 1.4, -2.8, 2.8}));
  // A kernel that rounds its dequantised keys is replayed only by the very factor, so round ones are tried first.
  for (const double factor : {std::round(fitted * 100) / 100, four_digits(fitted), fitted}) {
    if (is_usual_size(factor)) offer(fmt::format("off by a factor of {:.4g}", factor), times(factor), Proof::fitted);
  }
}

}  // namespace

void propose_descale(Search& search) {
  const auto has_descale = [&](std::size_t operand) {
    return (search.problem.stored().storage.*operand_fields[operand].descale).has_value();
  };
  for (const Descaled& which : std::vector<Descaled>{{{1}}, {{2}}, {{0}}, {{1, 2}}, {{0, 1}}, {{0, 1, 2}}}) {
    if (std::ranges::all_of(which.operands, has_descale)) offer_descales(search, which);
  }
  if (!has_descale(1) || !has_descale(2)) return;
  const auto offer = [&](std::string text, const Descaled& which) {
    search.offer(std::move(text), [=](RowCall& call) {
      which.use(call, [](const RowCall& own, std::size_t operand) { return own.descales[3 - operand]; });
    });
  };
  offer("The descales of K and V are swapped.", {{1, 2}});
  offer("K's descale is used for V too.", {{2}});
  offer("V's descale is used for K too.", {{1}});
}

std::vector<NamedFactor> wrong_dropout_factors(const Dropout& dropout) {
  const double p = dropout.p;
  return {{1, "1"},
          {1 / p, "1 / p"},
          {p, "p"},
          {1 - p, "1 - p"},
          {dropout.factor() * dropout.factor(), "1 / (1 - p) twice"}};
}

void propose_dropout_scale(Search& search) {
  const std::optional<Dropout>& dropout = search.problem.dropout();
  if (!dropout) return;
  const double right = dropout->factor();
  const auto offer = [&](const NamedFactor& factor, Proof proof) {
    search.offer(
        fmt::format("The weights that dropout keeps are multiplied by {}, not by 1 / (1 - p) = {:.4g}.", factor.name,
                    right),
        [value = factor.value](RowCall& call) { call.kept_factor = value; }, proof);
  };
  for (const NamedFactor& factor : wrong_dropout_factors(*dropout)) offer(factor, Proof::judge);
  for (const double factor : {1.0, right}) {
    const std::string_view scaled = factor == 1 ? "" : ", and yet they are multiplied by 1 / (1 - p)";
    search.offer(fmt::format("Dropout drops no weights{}.", scaled), [=](RowCall& call) {
      std::ranges::fill(call.kept, 1);
      call.kept_factor = factor;
    });
    search.offer(fmt::format("The weights that dropout keeps are renormalised to sum to 1{}.", scaled),
                 [=](RowCall& call) {
                   std::ranges::transform(call.visible, call.kept, call.visible.begin(), std::bit_and{});
                   call.kept_factor = factor;
                 });
  }
  search.offer("Dropout's mask is inverted: it keeps the weights that it should drop.", [](RowCall& call) {
    for (std::uint8_t& kept : call.kept) kept ^= 1;
  });
  const double fitted =
      std::exp(search.fit([](RowCall& call, double x) { call.kept_factor = std::exp(x); }, std::array{0.0, -2.0, 2.0}));
  if (is_usual_size(fitted)) offer({fitted, fmt::format("{:.4g}", fitted)}, Proof::fitted);
}

}  // namespace attnparity::inline explain
