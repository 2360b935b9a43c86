#include "tests/backends/ptx/numbers.hpp"

#include <cfenv>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <random>

namespace attnparity::testing {

static_assert(std::numeric_limits<Real>::digits >= 64);

Real Float::greatest() const { return std::ldexp(2 - std::ldexp(1.0L, -fraction_bits), 1 - least_exponent()); }

Real Float::value(Bits x) const {
  const auto exponent = static_cast<int>(low_bits(x >> fraction_bits, exponent_bits));
  const Real fraction = std::ldexp(static_cast<Real>(low_bits(x, fraction_bits)), -fraction_bits);
  Real magnitude = std::ldexp(fraction + (exponent > 0 ? 1 : 0), std::max(exponent - 1, 0) + least_exponent());
  if (magnitude > greatest()) magnitude = fraction == 0 ? INFINITY : NAN;
  return (x >> (bits() - 1) & 1) != 0 ? -magnitude : magnitude;
}

Real Float::ulp(Real x) const { return std::ldexp(1.0L, std::max(std::ilogb(x), least_exponent()) - fraction_bits); }

Bits Float::rounded(Real x, std::string_view mode) const {
  const Bits sign = Bits{1} << (bits() - 1);
  const Bits infinity = sign - (Bits{1} << fraction_bits);
  if (std::isnan(x)) return sign - 1;
  Bits magnitude = infinity;
  if (std::isfinite(x)) {
    const auto steps = static_cast<Bits>(std::abs(whole_number(x / ulp(x), mode)));
    const Bits binades = std::clamp(std::ilogb(x), least_exponent(), 2 - least_exponent()) - least_exponent();
    const bool is_inward = mode == ".rz" || mode == (x > 0 ? ".rm" : ".rp");
    magnitude = std::min((binades << fraction_bits) + steps, is_inward ? infinity - 1 : infinity);
  }
  return std::signbit(x) ? sign | magnitude : magnitude;
}

Bits Float::flushed(Bits x, std::string_view modifiers) const {
  const bool is_subnormal = low_bits(x >> fraction_bits, exponent_bits) == 0;
  return is_subnormal && has(modifiers, ".ftz") ? x - low_bits(x, fraction_bits) : x;
}

Values Float::values(int random_count) const {
  const Bits least_normal = Bits{1} << fraction_bits;
  const Bits one = rounded(1);
  const Bits infinity = rounded(INFINITY);
  Values all{0,
             1,
             least_normal - 1,
             least_normal,
             one - 1,
             one,
             one + 1,
             rounded(1.5),
             rounded(ulp(1) / 2),
             infinity - 1,
             infinity,
             infinity + 1,
             rounded(NAN)};
  std::mt19937_64 random(fraction_bits);
  for (int i = 0; i < random_count; ++i) {
    all.push_back(i % 2 == 0 ? low_bits(random(), bits() - 1) : one - 2 * least_normal + random() % (4 * least_normal));
  }
  for (const Bits magnitude : Values(all)) all.push_back(magnitude | Bits{1} << (bits() - 1));
  return all;
}

std::string_view rounding_of(std::string_view opcode) {
  for (const std::string_view mode : {".rna", ".rz", ".rm", ".rp"}) {
    if (has(opcode, mode)) return mode;
  }
  return ".rn";
}

Real whole_number(Real x, std::string_view mode) {
  if (mode == ".rz") return std::trunc(x);
  if (mode == ".rm") return std::floor(x);
  if (mode == ".rp") return std::ceil(x);
  return mode == ".rn" && std::abs(x - std::trunc(x)) == 0.5 ? 2 * std::round(x / 2) : std::round(x);
}

Real nearly_exact(const std::function<Real()>& operation, std::string_view mode) {
  const auto toward = [&](int direction) {
    std::fesetround(direction);
    const Real result = operation();
    std::fesetround(FE_TONEAREST);
    return result;
  };
  const Real below = toward(FE_DOWNWARD);
  const Real above = toward(FE_UPWARD);
  if (below == above) return mode == ".rm" ? below : above;
  unsigned char lowest = 0;
  std::memcpy(&lowest, &below, 1);
  return lowest % 2 == 1 ? below : above;
}

Bits result_of(std::string_view opcode, const Float& type, Real x, Bits given) {
  if (has(opcode, ".sat.")) x = x > 0 ? std::min(x, 1.0L) : 0;
  if (has(opcode, ".relu") && x <= 0) x = 0;
  if (has(opcode, ".satfinite") && !std::isnan(x)) x = std::clamp(x, -type.greatest(), type.greatest());
  if (type.bits() == 64 && std::isnan(x) && std::isnan(type.value(given))) return given;  // These keep payloads.
  return type.flushed(type.rounded(x, rounding_of(opcode)), opcode);
}

Values every_half() {
  Values all(1 << 16);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

}  // namespace attnparity::testing
