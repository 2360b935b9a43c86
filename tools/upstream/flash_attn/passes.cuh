// FlashAttention's launch templates, behind plain functions.
#pragma once

#include <cuda_runtime.h>

#include <stdexcept>

#include "flash.h"

struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Each throws Unsupported if the launch template chooses a kernel that was not compiled.
template <typename Element, int head_dim>
void launch(flash::Flash_fwd_params& params, cudaStream_t stream);
template <typename Element, int head_dim>
void launch(flash::Flash_bwd_params& params, cudaStream_t stream);
void launch_split(flash::Flash_fwd_params& params, cudaStream_t stream);
