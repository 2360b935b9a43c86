// Compiled once for each ELEMENT and HEAD_DIM, as nvcc would need too much memory for all at once.
#include "selection.cuh"

template <typename Traits>
constexpr bool is_compiled(unsigned features) {
  const bool is_for_an_a100 = !Traits::Is_V_in_regs;
  return is_for_an_a100 && is_selected<Traits>(features);
}

#include "flash_bwd_launch_template.h"

template <>
void launch<ELEMENT, HEAD_DIM>(flash::Flash_bwd_params& params, cudaStream_t stream) {
  BOOL_SWITCH(params.is_causal, is_causal, [&] {
#if HEAD_DIM == 64
    flash::run_mha_bwd_hdim64<ELEMENT, is_causal>(params, stream);
#else
    flash::run_mha_bwd_hdim128<ELEMENT, is_causal>(params, stream);
#endif
  });
}
