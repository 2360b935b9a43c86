// The kernels of flash_attn_with_kvcache, which split the keys among blocks and then merge the parts.
#define FLASHATTENTION_DISABLE_UNEVEN_K
#include "selection.cuh"

constexpr TileShape d64{64, 64, 256};
constexpr Variant compiled[] = {{d64, bf16 | split}, {d64, bf16 | split | causal}};

#include "flash_fwd_launch_template.h"

void launch_split(flash::Flash_fwd_params& params, cudaStream_t stream) {
  if (params.d != d64.head_dim) throw Unsupported("it was compiled for a head dim of 64");
  BOOL_SWITCH(params.is_causal, is_causal, [&] {
    flash::run_mha_fwd_splitkv_dispatch<cutlass::bfloat16_t, d64.head_dim, is_causal>(params, stream);
  });
}
