#include "framework/explain/diagnosis/explanation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "framework/explain/diagnosis/location.hpp"

namespace attnparity::inline explain {
namespace {

using Stage = Hypothesis::Stage;
using Guesses = std::vector<Guess>;

/// For a phase that is worth its time: it gets enough to screen the masks' guesses, and to confirm one or two.
void allow_the_rest(Search& search) {
  search.effort.begin_phase(infinity, 1, 300 + 8 * static_cast<double>(search.sample().size()));
}

/// Whether `guess` is named before `other`, which was found first. A free number gets no credit for fitting the noise,
/// and loses a tie to a guess without one.
bool outranks(const Search& search, const Guess& guess, const Guess& other) {
  const std::size_t rows = search.sample().size();
  const auto noise = static_cast<double>(rows * search.shape.value_dim);
  const bool is_free = guess.proof == Proof::fitted;
  if (guess.proof == Proof::blanks) return false;
  if (is_free == (other.proof == Proof::fitted)) return search.clearly_better(guess.misfit, other.misfit, rows);
  return is_free ? search.clearly_better(std::max(guess.misfit, noise), other.misfit, rows)
                 : !search.clearly_better(std::max(other.misfit, noise), guess.misfit, rows);
}

/// Adds the hypotheses that are `chosen` and confirmed, each in its rank.
void try_each(Search& search, Guesses& found, const auto& chosen) {
  for (const Hypothesis& hypothesis : hypotheses()) {
    if (!chosen(hypothesis.stage) ||
        std::ranges::count(found, hypothesis.id, [](const Guess& guess) { return guess.hypothesis->id; }) > 0)
      continue;
    const auto guess = search.test(hypothesis);
    if (!guess) continue;
    const auto worse = std::ranges::find_if(found, [&](const Guess& other) { return outranks(search, *guess, other); });
    found.insert(worse, *guess);
  }
}

/// The catalogued faults, each alone. Those of tiling are dear, and a large error is not both theirs and a formula's.
Guesses catalogued(Search& search) {
  Guesses found;
  try_each(search, found,
           [](Stage stage) { return stage != Stage::keys && stage != Stage::tiling && stage != Stage::lse; });
  if (found.empty() && search.effort.is_left()) {
    if (search.key_runs.empty()) search.fit_keys();
    if (!search.key_runs.empty())
      try_each(search, found, [](Stage stage) { return stage == Stage::mask || stage == Stage::tail; });
    // No tiling loses a run of keys, or counts it just twice.
    if (found.empty() && search.key_runs.size() == 1 && search.key_runs[0].is_exact())
      try_each(search, found, [](Stage stage) { return stage == Stage::keys; });
  }
  try_each(search, found,
           [&](Stage stage) { return stage == Stage::tiling && (found.empty() || search.symptoms.faint()); });
  return found;
}

/// The fitted keys as they are; or a fault of the keys that only some rows have.
Guesses of_keys(Search& search) {
  Guesses found;
  // A row that refutes the runs joins the suspects, and may see keys that they did not. Each fit costs about a check.
  for (int fits = 0; fits < 3 && found.empty() && (fits == 0 || search.fit_keys()); ++fits)
    try_each(search, found, [](Stage stage) { return stage == Stage::keys; });
  const std::vector<Index> wrong = search.symptoms.wrong_rows();
  if (!found.empty() || wrong.empty()) return found;
  search.confined = true;
  try_each(search, found, [&](Stage stage) {
    return found.empty() && (stage == Stage::mask || stage == Stage::tail) && !search.symptoms.faint();
  });
  try_each(search, found, [&](Stage stage) { return found.empty() && stage == Stage::keys; });
  search.confined = false;
  for (Guess& guess : found) guess.text += fmt::format(" That is so only in {}.", describe_rows(wrong, search.shape));
  return found;
}

/// Many runs with a second fault can mimic a third, so only the plainest may be one of two faults.
bool may_be_paired(const Search& search, const Guess& guess, bool may_fit_keys) {
  return guess.hypothesis->stage != Stage::keys || (may_fit_keys && search.key_runs.size() <= 3);
}

/// The faults that leave only noise beside `assumed`.
Guesses beside(Search& search, const Guess& assumed, bool may_fit_keys) {
  search.assume(assumed);
  Guesses found = catalogued(search);
  if (found.empty()) try_each(search, found, [](Stage stage) { return stage == Stage::keys; });
  std::erase_if(found, [&](const Guess& guess) { return !may_be_paired(search, guess, may_fit_keys); });
  return found;
}

/// Assumes each of the closest guesses, and seeks a second fault. A parameter that was fitted beside an unknown fault
/// is off, so the two then take turns, for as long as the other one halves the misfit. Once the second is known, a
/// plainer fault may take the place of the first.
Guesses pair_of_faults(Search& search, const Guesses& firsts, bool may_fit_keys) {
  for (Guess first : firsts) {
    for (int turn = 0; turn < 4 && search.effort.is_left(); ++turn) {
      if (const Guesses seconds = beside(search, first, may_fit_keys); !seconds.empty()) {
        first.covers_lse = seconds[0].covers_lse;
        allow_the_rest(search);
        const bool is_tiling = first.hypothesis->stage == Stage::tiling;
        const Guesses plainer = is_tiling ? Guesses{} : beside(search, seconds[0], may_fit_keys);
        return {plainer.empty() ? first : plainer[0], seconds[0]};
      }
      if (search.closest().empty() || search.closest()[0].gain < std::log(2)) break;
      first = search.closest()[0];
      if (!may_be_paired(search, first, may_fit_keys)) break;
    }
  }
  return {};
}

/// The keys that lose weight or leak in the wrong rows; or else those that gain, for keys that are read in place of
/// others gain too. Where they move with the row, a sample misses some, and they are given from the first to the last.
Ranges keys_of(const Search& search, const Guesses& guesses) {
  std::array<std::map<Index, Index>, 2> rows_by_key;
  const Index wrong = std::ranges::count(search.sample(), true, &WeighedRow::wrong);
  for (const WeighedRow& row : search.sample()) {
    RowCall call = row.call;
    for (const Guess& guess : guesses) {
      if (guess.hypothesis->is_about_keys() && (row.wrong || wrong == 0)) guess.edit(call);
    }
    for (Index j = 0; j < call.key_count(); ++j) {
      const double change = guesses[0].hypothesis->stage == Stage::keys ? call.bias[j] - row.call.bias[j] : 0;
      if (call.visible[j] != row.call.visible[j] || change != 0) ++rows_by_key[change > 0 ? 1 : 0][j];
    }
  }
  std::vector<Index> keys;
  bool has_gaps = false;
  for (const auto& [key, rows] : rows_by_key[rows_by_key[0].empty() ? 1 : 0]) {
    keys.push_back(key);
    has_gaps = has_gaps || 2 * rows < wrong;
  }
  const bool moves = has_gaps && !std::ranges::all_of(search.key_runs, [](const KeyRun& run) {
                       return run.anchor == KeyRun::Anchor::zero;
                     });
  const bool is_part = wrong < std::ssize(search.symptoms.wrong_rows());
  return is_part && (moves || (has_gaps && search.key_runs.empty())) ? Ranges{{keys.front(), keys.back()}}
                                                                     : ranges_of(keys);
}

/// A guess resembles the cause if it fits half of the wrong rows, and breaks no more rows than it fits. It fits a row
/// if it leaves a third of the error's size. Keys that are misread, not lost, are half explained by their loss, and
/// less where only K is; so there it is enough to remove an eighth of the energy.
void find_resemblance(Search& search, const Guesses& closest, Explanation& explanation) {
  for (const Guess& guess : closest) {
    const bool of_keys = guess.hypothesis->stage == Stage::keys;
    Index wrong = 0;
    Index fitted = 0;
    Index broken = 0;
    for (const WeighedRow& row : search.sample()) {
      const double left = search.left_by(guess, row);
      wrong += row.wrong ? 1 : 0;
      fitted += row.wrong && left < row.baseline * (of_keys ? 7.0 / 8 : 1.0 / 9) ? 1 : 0;
      broken += !row.wrong && left > 2 * (row.baseline + static_cast<double>(search.shape.value_dim)) ? 1 : 0;
    }
    if (fitted == 0 || 2 * fitted < wrong || (broken > fitted && !of_keys)) continue;
    const Ranges keys = keys_of(search, {guess});
    Index count = 0;
    for (const auto& [first, last] : keys) count += last + 1 - first;
    // Many faults of the scores move weight between the halves of a row.
    if (of_keys && 2 * count > search.shape.kv_len && !std::ranges::all_of(search.key_runs, &KeyRun::is_exact))
      continue;
    explanation.keys = keys;
    explanation.resemblance =
        fmt::format("It resembles this, which helps in {} of the {} wrong rows sampled but is not the whole cause: {}",
                    fitted, wrong, guess.text);
    return;
  }
}

bool find_key_span(const Search& search, Explanation& explanation) {
  const auto span = fit_key_span(search.suspects(), search.noise_limit());
  if (!span) return false;
  explanation.keys = {{span->first, span->last}};
  explanation.resemblance = fmt::format(
      "In the worst rows only the weights of {} are wrong, by no one factor, as when K or a bias is misread there.",
      describe_keys({span->first, span->last + 1}, search.shape));
  return true;
}

Explanation explanation_by(const Search& search, Guesses causes, bool joint) {
  causes.resize(std::min<std::size_t>(causes.size(), 3));  // More rivals would not be read.
  const Ranges keys = keys_of(search, joint ? causes : Guesses{causes[0]});
  return {std::move(causes), joint, keys};
}

}  // namespace

Explanation explain_failure(Search& search) {
  Guesses found = catalogued(search);
  // A check costs about 256 rows however small it is: it refines up to 8 rows, with 64 replicas of each. Each further
  // phase may cost some checks.
  const auto check = static_cast<double>(check_rows(search.failure) + 256);
  search.effort.begin_phase(6 * check, 0.2);
  search.widened = true;
  try_each(search, found, [&](Stage stage) { return stage == Stage::tiling && found.empty(); });
  search.widened = false;
  if (!found.empty()) return explanation_by(search, found, false);

  allow_the_rest(search);
  found = of_keys(search);
  Explanation explanation = found.empty() ? Explanation{} : explanation_by(search, found, false);
  if (search.symptoms.faint() || (!found.empty() && search.key_runs.size() < 2)) return explanation;
  if (search.has_come_close()) search.effort.renew();  // A second fault is then likely.
  search.effort.begin_phase(192 * check, 1);
  search.assume({});
  Guesses none;
  try_each(search, none, [](Stage stage) { return stage != Stage::lse; });
  Guesses firsts = search.closest();
  if (found.empty() && !find_key_span(search, explanation)) find_resemblance(search, firsts, explanation);
  // The larger of two independent errors holds half of their energy, of which a biased fit still removes half.
  if (firsts.empty() || firsts[0].gain < std::log(4.0 / 3)) return explanation;
  std::erase_if(firsts, [&](const Guess& guess) { return !may_be_paired(search, guess, found.empty()); });
  // Four first faults, with four turns each, bound the time; they admit no guess.
  firsts.resize(std::min<std::size_t>(firsts.size(), 4));
  const Guesses pair = pair_of_faults(search, firsts, found.empty());
  if (pair.empty()) return explanation;
  search.assume({});
  return explanation_by(search, pair, true);
}

Explanation explain_lse(Search& search, const Explanation* of_out) {
  Guesses found;
  const auto of_lse = [](Stage stage) { return stage == Stage::lse; };
  try_each(search, found, of_lse);
  if (!found.empty()) return {found};
  if (of_out == nullptr) return explain_failure(search);
  if (of_out->causes.empty()) return {};
  search.assume(of_out->causes[0]);
  try_each(search, found, of_lse);
  return found.empty() ? Explanation{} : Explanation{{of_out->causes[0], found[0]}, true};
}

}  // namespace attnparity::inline explain
