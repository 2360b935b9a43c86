// Backends for calls with one key, whose output is V. Each but the first few goes wrong in one way.

#include <attnparity/plugin.h>
#include <dlfcn.h>

#include <cstdlib>
#include <iterator>
#include <thread>

extern "C" int cuModuleLoad(void** module, const char* path);

__global__ void copy(const float* from, float* to) {
  to[threadIdx.x] = from[threadIdx.x];  // The copy.
}

__global__ void measure_texture(unsigned long long texture, unsigned* width) {
  asm volatile("txq.width.b32 %0, [%1];" : "=r"(*width) : "l"(texture));
}

namespace {

constexpr int dim = 16;
constexpr int too_much_shared = 48 * 1024 + 1;

using Body = ap_status (*)(float* q, float* v, float* out);

ap_status forward(const ap_call* call, ap_message*) {
  const auto data = [](const ap_tensor& tensor) { return static_cast<float*>(tensor.data); };
  return reinterpret_cast<Body>(call->context)(data(call->q), data(call->v), data(call->out));
}

ap_status run(const float* from, float* to, int threads = dim, int shared_bytes = 0) {
  copy<<<1, threads, shared_bytes>>>(from, to);
  return AP_OK;
}

const ap_backend* backend(const char* name, Body body) {
  return new ap_backend{sizeof(ap_backend),           AP_CUDA, name, AP_CAN_FP32, forward, nullptr,
                        reinterpret_cast<void*>(body)};
}

#define BACKEND(name, ...) backend(name, [](float* q, float* v, float* out) -> ap_status { __VA_ARGS__; })

const ap_backend* const backends[] = {
    BACKEND("honest", return run(v, out)),
    BACKEND("through-q", run(v, q); return run(q, out)),
    BACKEND("tries-less", run(v, out, dim, too_much_shared); cudaGetLastError(); return run(v, out)),
    BACKEND("empty-grid", run(v, out); copy<<<0, dim>>>(v, out); return AP_OK),
    BACKEND("overruns", return run(v, out, dim + 1)),
    BACKEND("overruns-and-exits", run(v, out, dim + 1); std::exit(cudaDeviceSynchronize())),
    BACKEND("overruns-on-a-thread", std::thread([&] { run(v, out, dim + 1); }).join(); return AP_OK),
    BACKEND("writes-v", run(v, out); return run(out, v)),
    BACKEND("fills-v", return cudaMemset(v, 0, 4)),
    BACKEND("overfills-managed", cudaMallocManaged(&v, 16); return cudaMemset(v, 0, 200)),
    BACKEND("stops-short", return run(v, out, dim - 1)),
    BACKEND("copies-fresh-memory", cudaMalloc(&v, sizeof(float) * dim); return run(v, out)),
    BACKEND("no-opt-in", cudaMemset(out, 0, sizeof(float) * dim); return run(v, out, dim, too_much_shared)),
    BACKEND("no-opt-in-and-aborts", run(v, out, dim, too_much_shared); std::abort()),
    BACKEND("texture", measure_texture<<<1, 1>>>(0, reinterpret_cast<unsigned*>(q)); return run(v, out)),
    BACKEND("cooperative", cudaLaunchCooperativeKernel(copy, 1, 1, nullptr); return run(v, out)),
    BACKEND("driver", reinterpret_cast<int (*)(int)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuInit"))(0);
            return run(v, out)),
#ifdef ALSO
    BACKEND("also", return ALSO),
#endif
    BACKEND("honest-afterwards", return run(v, out)),
};

}  // namespace

const ap_plugin* attnparity_plugin() {
  static const ap_plugin plugin{AP_ABI_VERSION, sizeof(ap_plugin), std::size(backends), backends};
  return &plugin;
}
