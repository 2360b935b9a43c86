#pragma once

#include "backends/ptx/run/spaces.hpp"

namespace attnparity::ptx {

void load_global(const Access& access, LaneData& data);
void store_global(const Access& access, const LaneData& data);
void update_global(const Access& access, Update operation, LaneData& data);

}  // namespace attnparity::ptx
