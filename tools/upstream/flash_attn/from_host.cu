// Lets the field case call the plugin's forward pass from Python, on tensors in the host's memory.
#include <attnparity/plugin.h>
#include <cuda_runtime.h>

#include <cmath>

namespace {

std::size_t size_bytes(const ap_tensor& tensor) {
  return tensor.shape[1] * tensor.stride_elems[1] * (tensor.dtype == AP_FP32 ? 4 : 2);
}

// A contiguous [1, heads, rows, dim].
ap_tensor allocated(ap_dtype dtype, int heads, int rows, int dim, const void* contents = nullptr) {
  ap_tensor tensor{nullptr, dtype, 4, {1, heads, rows, dim}, {heads * rows * dim, rows * dim, dim, 1}};
  cudaMalloc(&tensor.data, size_bytes(tensor));
  if (contents) cudaMemcpy(tensor.data, contents, size_bytes(tensor), cudaMemcpyHostToDevice);
  return tensor;
}

}  // namespace

// All are bf16. Returns why it failed, or null.
extern "C" const char* attend_from_host(const void* q, const void* k, const void* v, void* out, int heads, int queries,
                                        int keys, int dim, int is_causal) {
  static ap_message message;
  ap_call call{sizeof(ap_call)};
  call.q = allocated(AP_BF16, heads, queries, dim, q);
  call.k = allocated(AP_BF16, heads, keys, dim, k);
  call.v = allocated(AP_BF16, heads, keys, dim, v);
  call.out = allocated(AP_BF16, heads, queries, dim);
  call.lse = allocated(AP_FP32, heads, queries, 1);
  call.mask.kind = is_causal ? AP_MASK_CAUSAL : AP_MASK_NONE;
  call.scale = 1 / std::sqrt(dim);
  call.batch = 1;
  call.max_q_len = queries;
  call.max_kv_len = keys;
  const ap_status status = attnparity_plugin()->backends[0]->forward(&call, &message);
  const cudaError_t copied = cudaMemcpy(out, call.out.data, size_bytes(call.out), cudaMemcpyDeviceToHost);
  for (const ap_tensor& tensor : {call.q, call.k, call.v, call.out, call.lse}) cudaFree(tensor.data);
  return status != AP_OK ? message.text : copied != cudaSuccess ? cudaGetErrorString(copied) : nullptr;
}
