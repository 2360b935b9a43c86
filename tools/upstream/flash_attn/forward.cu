#include "selection.cuh"

// The tiles that FlashAttention chooses on an A100.
constexpr TileShape d64{64, 128, 128}, d64_dropout{64, 128, 64}, d128{128, 128, 64};
constexpr Variant compiled[] = {
    {d64, bf16},
    {d64, bf16 | causal},
    {d64, bf16 | window},
    {d64, bf16 | causal | whole_tiles},
    {d64, bf16 | causal | narrow_head},
    {d64, bf16 | softcap},
    {d64, bf16 | alibi},
    {d64_dropout, bf16 | causal | dropout},
    {d64, fp16},
    {d64, fp16 | causal},
    {d64, fp16 | window},
    {d128, bf16 | causal},
    {d128, fp16},
};

#include "flash_fwd_launch_template.h"

void launch_forward(flash::Flash_fwd_params& params, cudaStream_t stream) {
  FP16_SWITCH(!params.is_bf16, [&] {
    BOOL_SWITCH(params.is_causal, is_causal, [&] {
      if (params.d_rounded == 64) return flash::run_mha_fwd_hdim64<elem_type, is_causal>(params, stream);
      flash::run_mha_fwd_hdim128<elem_type, is_causal>(params, stream);
    });
  });
}
