#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "framework/base/core/progress.hpp"
#include "framework/call/dump/unread.hpp"
#include "framework/judge/trial.hpp"
#include "framework/record/report.hpp"

namespace attnparity::inline runs {

/// Whether the layers that find_layers() gave differ only in their numbers.
bool is_one_stack(const std::vector<Layer>& layers);

/// It is valid while its layer is visited.
struct DumpedCall {
  SavedCall saved;
  CaseLabel label;
  const Dump& dump;
  const Layer& layer;
  const CallSettings& given;
  std::set<std::string>& remedies_asked;  ///< Of all the calls.
  std::vector<Unread> unread = {};
  Profile profile = {};  ///< What the dump says of its kernel, where it holds no output.

  /// The same layer under other settings. Throws InputError.
  SavedCall read_as(const CallSettings& settings) const;
  Asked asked(const Unread& item) const;
  /// Adds `item`, unless one that the same flags settle was added, as from another layer or file.
  void ask_once(const Asked& item, Report& report) const;
};

/// The attention calls of some dumps, one for each layer. Each dump is a case, or each stack of a dump that has
/// several.
class DumpedCalls {
 public:
  /// What every layer must hold: q, k and v, or those and an output.
  enum class Needs { inputs, outputs };

  /// Adds its results to the report, and returns what else there is to note of the call.
  using Visitor = std::function<std::vector<std::string>(const DumpedCall&, Report&)>;

  /// Checks the shapes of every layer, so that a bad last one is refused before the first is used. Throws InputError.
  DumpedCalls(std::vector<Dump> dumps, CallSettings given, Needs needs);

  Index count() const { return count_; }
  /// Of query and key, visible or not, over all calls and heads.
  double pairs() const { return pairs_; }

  /// The names of the first two dumps that have the same layers, as two runs of one program would.
  const std::optional<std::pair<std::string, std::string>>& twins() const { return twins_; }

  /// Reads and visits one call at a time. The report gets a title, notes on how each dump was read, and as what was
  /// asked, each call and whatever may be a part of one and was not applied.
  Report report_on(const Visitor& visit, const Progress& progress = ignore_progress) const;

 private:
  struct Source {
    Dump dump;
    std::vector<Layer> layers;
  };

  std::vector<std::string> visit_layer(const LayerReader& reader, const UnreadFinder& finder, const CaseLabel& label,
                                       const Visitor& visit, std::set<std::string>& remedies_asked,
                                       Report& report) const;
  std::string title(const std::vector<Result>& results) const;

  std::vector<Source> sources_;
  CallSettings given_;
  Needs needs_;
  Index count_ = 0;
  double pairs_ = 0;
  std::optional<std::pair<std::string, std::string>> twins_;
};

}  // namespace attnparity::inline runs
