#pragma once

namespace attnparity {

enum class DeviceChoice {
  automatic,  ///< A GPU where the backend can use one and there is one, else the host.
  cuda,
  host,
  host_sm80,  ///< The host, with an A100's arithmetic. A plugin's backend for CUDA runs on the PTX machine.
};

}  // namespace attnparity
