// The kernels of flash_attn_with_kvcache, which split the keys among blocks and then merge the parts.
#define FLASHATTENTION_DISABLE_UNEVEN_K
#include "selection.cuh"

template <typename Traits>
constexpr bool is_compiled(unsigned features) {
  return features == split || features == (split | causal) || features == (split | window);
}

#include "flash_fwd_launch_template.h"

void launch_split(flash::Flash_fwd_params& params, cudaStream_t stream) {
  if (params.d != 64) throw Unsupported("it was compiled for a head dim of 64");
  BOOL_SWITCH(params.is_causal, is_causal,
              [&] { flash::run_mha_fwd_splitkv_dispatch<cutlass::bfloat16_t, 64, is_causal>(params, stream); });
}
