#include <algorithm>
#include <array>
#include <attnparity/simt.cuh>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <set>
#include <vector>

#include "framework/call/backend/backend.hpp"
#include "tests/backends/says.hpp"

namespace attnparity {
namespace {

template <class Body>
__global__ void call(const Body body) {
  body();
}

template <class Body>
void run_block(std::int64_t threads, std::size_t shared_bytes, const Body& body) {
  simt::launch<call<Body>>({.blocks = {1}, .threads = {threads}, .shared_bytes = shared_bytes}, body);
}

template <class Body>
void check_crash(const std::string& message, std::int64_t threads, std::size_t shared_bytes, const Body& body) {
  CHECK_THROWS_MATCHES(run_block(threads, shared_bytes, body), BackendCrash, testing::says(message));
}

TEST_CASE("every thread of a grid runs once, and knows its place") {
  std::vector<int> visits(std::size_t{2} * 3 * 2 * 5 * 3 * 3);
  const auto body = [&] {
    const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    __syncthreads();
    ++visits.at(((block * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x);
  };
  simt::launch<call<decltype(body)>>({.blocks = {2, 3, 2}, .threads = {5, 3, 3}}, body);
  CHECK(std::ranges::count(visits, 1) == std::ssize(visits));
}

TEST_CASE("shuffles and votes stay within their warp") {
  std::array<float, 64> received{};
  std::array<bool, 64> voted{};
  run_block(64, 0, [&] {
    received[threadIdx.x] = simt::shuffle_xor(static_cast<float>(threadIdx.x), 5);
    voted[threadIdx.x] = simt::any_lane(threadIdx.x == 40);
  });
  for (unsigned i = 0; i < 64; ++i) CHECK((received[i] == (i ^ 5) && voted[i] == (i >= 32)));
}

TEST_CASE("a read that no barrier protects finds poison, in an order that the seed decides") {
  const auto unwritten = [](std::uint64_t seed, bool with_barrier) {
    const simt::ScopedHostOptions scope({.seed = seed});
    std::set<unsigned> warps;
    run_block(128, 128 * sizeof(float), [&] {
      simt::shared_memory<float>()[threadIdx.x] = 1;
      if (with_barrier) __syncthreads();
      if (std::isnan(simt::shared_memory<float>()[(threadIdx.x + 32) % 128])) warps.insert(threadIdx.x / 32);
    });
    return warps;
  };
  std::set<std::set<unsigned>> outcomes;
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    CHECK(unwritten(seed, true).empty());
    CHECK_FALSE(unwritten(seed, false).empty());
    CHECK(unwritten(seed, false) == unwritten(seed, false));
    outcomes.insert(unwritten(seed, false));
  }
  CHECK(outcomes.size() > 1);
}

TEST_CASE("cp.async spoils its destination at once, and fills it only when its group is waited for") {
  alignas(16) const float source[4] = {1, 2, 3, 4};
  std::vector<std::string> states;
  run_block(1, 48, [&] {
    auto* shared = simt::shared_memory<float>();
    const auto record = [&] {
      std::string& state = states.emplace_back();
      for (int chunk = 0; chunk < 3; ++chunk)
        state += std::isnan(shared[4 * chunk + 3]) ? '?' : '0' + shared[4 * chunk + 3];
    };
    std::fill_n(shared, 12, 9);
    simt::cp_async(shared, source);
    simt::cp_async_commit();
    simt::cp_async(shared + 4, source);
    simt::cp_async_commit();
    record();
    simt::cp_async(shared + 8, source);
    simt::cp_async_wait<1>();
    record();
    simt::cp_async_wait<0>();
    record();
  });
  CHECK(states == std::vector<std::string>{"??9", "4??", "44?"});
}

TEST_CASE("threads that do not meet are reported with their places") {
  check_crash("thread 0 waits at __syncthreads (executor_test.cpp:", 64, 0, [] {
    if (threadIdx.x < 32) __syncthreads();
  });
  check_crash("but thread 7 has returned", 32, 0, [] {
    if (threadIdx.x != 7) simt::shuffle_xor(0, 1);
  });
  check_crash("but thread 32 waits at __syncthreads", 64, 0, [] {
    if (threadIdx.x < 32) __syncthreads();
    if (threadIdx.x >= 32) __syncthreads();
  });
  check_crash("a warp of only 8 threads", 40, 0, [] { __syncwarp(); });

  int finished = 0;
  run_block(64, 0, [&] {
    __syncthreads();
    ++finished;
  });
  CHECK(finished == 64);
}

TEST_CASE("what would fault on a GPU is reported") {
  alignas(16) static const float source[8] = {};
  check_crash("not aligned", 32, 64, [] { simt::cp_async(simt::shared_memory<float>(), source + 1); });
  check_crash("not aligned", 32, 64, [] { simt::cp_async(simt::shared_memory<float>() + 2, source); });
  check_crash("outside shared memory", 32, 64, [] { simt::cp_async(simt::shared_memory<float>() + 16, source); });
  check_crash("outside shared memory", 32, 512, [] {
    std::uint32_t registers[8];
    simt::ldmatrix(registers, simt::shared_memory<char>() + 16 * threadIdx.x, 16);
  });
  check_crash("wrote past the 64 bytes", 32, 64, [] { simt::shared_memory<float>()[threadIdx.x] = 0; });
  check_crash("allows no launch", 1025, 0, [] {});
  check_crash("bytes of shared memory, got 300000", 32, 300'000, [] {});
  const simt::ScopedHostOptions on_ada({.tensor_core = simt::TensorCore::ada});
  check_crash("may have 101376 bytes of shared memory", 32, 102'400, [] {});
}

}  // namespace
}  // namespace attnparity
