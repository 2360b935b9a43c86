#pragma once

namespace attnparity {

/// Whether the machine has an NVIDIA driver that does not say that it has no device. It asks the driver itself, since
/// a runtime that is too new for the driver cannot tell, and a build without CUDA has no runtime.
bool has_gpu();

}  // namespace attnparity
