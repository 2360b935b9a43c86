#include "reports/model_summary.hpp"

#include <fmt/format.h>

#include <cmath>

#include "framework/base/core/words.hpp"
#include "reports/text.hpp"

namespace attnparity {

std::string loss_figure(double loss) { return std::isnan(loss) ? "-" : fmt::format("{:.6f}", loss); }

std::string logits_title(const ModelRecord& model) {
  return fmt::format("Logits at {}, without padding", counted(model.logits.front().tokens, "token"));
}

std::array<std::string, logit_columns.size()> logit_figures(const LogitComparison& logits) {
  return {short_number(logits.max_abs), short_number(logits.mean_abs), percentage(logits.top1_agreement),
          short_number(logits.mean_kl), short_number(logits.max_kl)};
}

}  // namespace attnparity
