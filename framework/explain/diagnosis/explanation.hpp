#pragma once

#include "framework/explain/diagnosis/search.hpp"

namespace attnparity::inline explain {

struct Explanation {
  std::vector<Guess> causes = {};  ///< The likeliest first. Their edits refer to the search.
  bool joint = false;              ///< They hold together, and are no rivals.
  Ranges keys = {};                ///< Those in which the fault lies, if it is known to lie in some.
  std::string resemblance = {};    ///< Without a cause: a sentence on the guess that came closest, if it fits much.
};

/// Tries the hypotheses, from the cheap and plain to the dear and general, until some leave only noise.
Explanation explain_failure(Search& search);

/// Of an LSE that the output's causes do not explain. `of_out` is null where the output did not fail.
Explanation explain_lse(Search& search, const Explanation* of_out);

}  // namespace attnparity::inline explain
