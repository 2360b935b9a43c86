#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <csignal>

#include "backends/plugin/capabilities.hpp"
#include "backends/plugin/mask_form.hpp"
#include "backends/plugin/plugin_backends.hpp"
#include "backends/plugin/staged_call.hpp"
#include "framework/base/core/error.hpp"
#include "framework/base/core/file.hpp"
#include "framework/base/core/interruption.hpp"
#include "framework/base/core/parallel.hpp"
#include "reference/reference.hpp"
#include "tests/backends/plugin/cases.hpp"
#include "tests/backends/says.hpp"
#include "tests/support/temporary_folder.hpp"

namespace attnparity::testing {
namespace {

using Catch::Matchers::ContainsSubstring;

const std::filesystem::path libraries = TEST_LIBRARIES;

std::unique_ptr<Backend> load(const std::string& plugin, const std::string& name,
                              const PluginOptions& options = {.device = DeviceChoice::host}) {
  for (auto& backend : load_plugin(libraries / (plugin + "_plugin.so"), options)) {
    if (backend->name() == name) return std::move(backend);
  }
  throw std::logic_error("no backend " + name);
}

Tensor with_reversed_rows(const Tensor& tensor) {
  const auto owner = std::make_shared<Tensor>(tensor);
  Dims strides = tensor.strides();
  strides[2] = -strides[2];
  return {owner, tensor.sliced(2, tensor.size(2) - 1, tensor.size(2)).bytes(), tensor.dtype(), tensor.shape(), strides};
}

std::map<std::string, Problem> all_cases(DType dtype) {
  auto cases = sdpa_cases(dtype);
  const Tensor x = normal_tensor(dtype, {1, 2, 6, 6}, 1);
  cases.emplace("softcap", Problem(x, x, x, {}, {.softcap = 1.5}));
  cases.emplace("sinks", Problem(x, x, x, {}, {.sinks = normal_tensor(DType::bf16, {2}, 2)}));
  cases.emplace("Dv != D", normal_problem(dtype, {1, 1, 1, 5, 5, 8, 3}, 3));
  cases.emplace("transposed k", Problem(x, x.permuted({0, 1, 3, 2}), x));
  cases.emplace("reversed v", Problem(x, x, with_reversed_rows(x)));
  return cases;
}

/// The test plugin computes in fp64, so only the rounding of its results to fp32 is of any size.
void check_against_reference(Backend& backend, DType dtype) {
  const double bound = dtype == DType::fp32 ? 0x1p-23 : 1e-12;
  for (const auto& [name, problem] : all_cases(dtype)) {
    CAPTURE(backend.name(), name);
    const Outputs actual = backend.run(problem);
    const Outputs expected = plain_attention(problem);
    CHECK(actual.out.dtype() == dtype);
    CHECK(worst_error(actual.out, expected.out) < bound);
    CHECK(worst_error(actual.lse.value(), *expected.lse) < bound);
  }
}

Problem calm() { return normal_problem(DType::fp32, {1, 1, 1, 1, 3, 4, 4}, 1); }
Problem provoking() { return normal_problem(DType::fp32, {1, 1, 1, 2, 3, 4, 4}, 1); }
pid_t worker_of(Backend& unruly) { return static_cast<pid_t>(unruly.run(calm()).out.at({0, 0, 0, 0})); }
bool exists_even_as_zombie(pid_t pid) { return ::kill(pid, 0) == 0; }

/// The next bytes of a pipe; empty once every writer is gone.
std::string next_from(int fd) {
  pollfd wanted{fd, POLLIN, 0};
  REQUIRE(::poll(&wanted, 1, 120'000) == 1);
  std::array<char, 256> bytes{};
  return {bytes.data(), static_cast<std::size_t>(::read(fd, bytes.data(), bytes.size()))};
}

TEST_CASE("a plugin gets every mask, term and layout, in each form of mask") {
  for (const char* name : {"bands", "blocks", "dense"}) check_against_reference(*load("correct", name), DType::fp32);
  check_against_reference(*load("correct", "bands"), DType::fp64);
}

TEST_CASE("the comparison with the reference rejects another case's result and NaN") {
  const auto cases = sdpa_cases(DType::fp32);
  const Tensor expected = plain_attention(cases.at("scale")).out;
  CHECK(worst_error(plain_attention(cases.at("causal, top-left")).out, expected) > 0.1);
  CHECK(std::isinf(worst_error(Tensor::full(DType::fp32, expected.shape(), std::nan("")), expected)));
}

TEST_CASE("backward gets the call, forward's results and a contiguous dout, on the host and through the driver") {
  const ScopedVariable driver("LD_LIBRARY_PATH", libraries);
  for (const auto& backend : {load("correct", "blocks"), load("correct", "gpu-only", {})}) {
    for (const auto& [name, forward_only] : all_cases(DType::fp64)) {
      CAPTURE(backend->name(), name);
      const Problem problem = forward_only.with_dout(with_reversed_rows(*with_dout(forward_only).dout()));
      const Outputs forward = backend->run(problem);
      if (name == "softcap") {
        CHECK_THROWS_AS(backend->backward(problem, forward), Unsupported);
      } else {
        CHECK(worst_gradient_error(backend->backward(problem, forward), plain_gradients(problem)) < 1e-12);
      }
    }
  }
}

TEST_CASE("backward may be absent, leave NaN, fail, crash or hang") {
  CHECK_THROWS_MATCHES(gradients_of(*load("correct", "older"), with_dout(normal_problem(DType::fp32, {}, 1))),
                       Unsupported, says("no backward"));
  const Gradients unwritten = gradients_of(*load("unruly", "fails"), with_dout(calm()));
  for (const auto& gradient : {unwritten.dq, unwritten.dk, unwritten.dv}) CHECK(std::isnan(gradient->values().back()));

  const Outputs forward{Tensor::zeros(DType::fp32, provoking().shape().out_dims())};
  for (const std::string name : {"fails", "crashes"}) {
    CHECK_THROWS_AS(load("unruly", name)->backward(with_dout(provoking()), forward), BackendCrash);
  }
  const auto hanging = load("unruly", "hangs", {.timeout = std::chrono::milliseconds(50)});
  CHECK_THROWS_MATCHES(hanging->backward(with_dout(provoking()), forward), BackendCrash, says("timeout"));
  CHECK_THROWS_AS(hanging->backward(provoking(), forward), InputError);
  CHECK_THROWS_AS(hanging->backward(with_dout(calm()), forward), InputError);
}

TEST_CASE("a mask's form is found from its content") {
  constexpr std::uint64_t all = ~std::uint64_t{0};
  const MaskShape shape{2, 2, 130, 300};
  const auto form = [&](std::uint64_t capabilities, auto visible) {
    const ap_mask found = mask_form(Mask::from_callable(shape, visible), capabilities).value_or(MaskForm{}).mask;
    return Dims{found.kind, found.diagonal, found.before, found.after};
  };
  const auto top_left = [](Index, Index, Index i, Index j) { return j <= i; };
  const auto bottom_right = [](Index, Index, Index i, Index j) { return j <= i + 170; };
  const auto window = [](Index, Index, Index i, Index j) { return i + 165 <= j && j <= i + 172; };
  const auto one_hole = [](Index b, Index h, Index i, Index j) { return j <= i && b + h + i + j != 2 + 2 * 129; };
  const auto by_head = [](Index, Index h, Index i, Index j) { return j <= i + h; };
  CHECK(form(0, [](Index, Index, Index, Index) { return true; }) == Dims{AP_MASK_NONE, 0, 129, 299});
  CHECK(form(all, top_left) == Dims{AP_MASK_CAUSAL, 0, 129, 0});
  CHECK(form(all, bottom_right) == Dims{AP_MASK_CAUSAL, 170, 299, 0});
  CHECK(form(all, window) == Dims{AP_MASK_WINDOW, 170, 5, 2});
  CHECK(form(AP_CAN_WINDOW_TOP_LEFT, bottom_right) == Dims{AP_MASK_WINDOW, 0, 129, 170});
  CHECK(form(AP_CAN_CAUSAL_TOP_LEFT | AP_CAN_DENSE_MASK, bottom_right)[0] == AP_MASK_DENSE);
  CHECK(form(all, one_hole)[0] == AP_MASK_BLOCKS);
  CHECK(form(all, by_head)[0] == AP_MASK_BLOCKS);
  CHECK_FALSE(mask_form(Mask::from_callable(shape, top_left), AP_CAN_CAUSAL_BOTTOM_RIGHT | AP_CAN_WINDOW_BOTTOM_RIGHT));
  CHECK(mask_form(causal_mask({1, 1, 9, 9}, Alignment::top_left), AP_CAN_CAUSAL_BOTTOM_RIGHT));
}

TEST_CASE("every band of a dense call arrives as its two edges, around a diagonal that lies between them") {
  for (const MaskShape& shape : {MaskShape{1, 1, 1, 4}, {1, 1, 4, 1}, {1, 1, 3, 5}, {1, 1, 5, 3}, {1, 1, 4, 4}}) {
    const Index diagonal = shape.kv_len - shape.q_len;
    for (Index low = 1 - shape.q_len; low < shape.kv_len; ++low) {
      for (Index high = low; high < shape.kv_len; ++high) {
        CAPTURE(shape.dims(), low, high);
        const auto sees = [=](Index, Index, Index i, Index j) { return low <= j - i && j - i <= high; };
        const auto form = mask_form(Mask::from_callable(shape, sees), AP_CAN_WINDOW_BOTTOM_RIGHT);
        REQUIRE(form.has_value() == (low <= diagonal && diagonal <= high));
        if (!form) continue;
        const ap_mask& mask = form->mask;
        CHECK(mask.diagonal == (mask.kind == AP_MASK_NONE ? 0 : diagonal));
        CHECK(Dims{mask.diagonal - mask.before, mask.diagonal + mask.after} == Dims{low, high});
      }
    }
  }
}

TEST_CASE("each feature that is not declared makes a case unsupported") {
  const auto cases = all_cases(DType::fp32);
  const std::map<std::uint64_t, std::string> needed_by{
      {AP_CAN_FP32, "no mask"},
      {AP_CAN_GQA, "no mask"},
      {AP_CAN_UNEQUAL_LENGTHS, "no mask"},
      {AP_CAN_UNEQUAL_DIMS, "Dv != D"},
      {AP_CAN_STRIDES, "packed q, k and v"},
      {AP_CAN_INNER_STRIDE, "transposed k"},
      {AP_CAN_NEGATIVE_STRIDES, "reversed v"},
      {AP_CAN_BLOCK_MASK | AP_CAN_DENSE_MASK, "a bias that hides"},
      {AP_CAN_SCALE, "scale"},
      {AP_CAN_SOFTCAP, "softcap"},
      {AP_CAN_ALIBI, "ALiBi"},
      {AP_CAN_BIAS, "a bias per query"},
      {AP_CAN_SINKS, "sinks"},
  };
  for (const auto& [capability, name] : needed_by) {
    CAPTURE(capability, name);
    CHECK((missing_capabilities(cases.at(name), {~capability}) ||
           undeclared_features(cases.at(name), features_of({~capability}))));
    CHECK_FALSE(missing_capabilities(cases.at("one query, one key"), {~capability | AP_CAN_FP32}));
  }
  const auto backend = load("correct", "older");
  CHECK(backend->unsupported(all_cases(DType::bf16).at("softcap")) == "does not take bf16");
  CHECK(backend->unsupported(all_cases(DType::fp32).at("softcap")) == "does not take a softcap");
  CHECK_THROWS_MATCHES(backend->run(cases.at("sinks")), Unsupported, says("sinks"));
}

TEST_CASE("a backend is what it declares, whether its struct is shorter or longer than ours") {
  CHECK(load("correct", "bands")->profile().name == "exact");
  CHECK(load("correct", "blocks")->device() == "host:sm90");
  const Problem problem = normal_problem(DType::fp32, {1, 2, 2, 5, 5, 4, 4}, 1);
  for (const char* name : {"older", "newer"}) {
    const auto backend = load("correct", name);
    const Outputs outputs = backend->run(problem);
    CHECK(backend->profile().name == "fused");
    CHECK(backend->device() == "cpu");
    CHECK(worst_error(outputs.out, plain_attention(problem).out) < 0x1p-23);
    CHECK_FALSE(outputs.lse);
  }
}

TEST_CASE("a plugin is given the thread count and the strides, and what it does not write is NaN") {
  const Tensor q = calm().q();
  const Tensor every_other = normal_tensor(DType::fp32, {1, 1, 6, 4}, 2).sliced(2, 0, 6, 2);
  set_thread_count(5);
  const std::vector<double> out = load("unruly", "fails")->run(Problem(q, every_other, every_other)).out.values();
  set_thread_count(0);
  CHECK(out[1] == 5);
  CHECK(out[2] == 8);
  CHECK(std::isnan(out[3]));
}

Tensor int32_table(const Dims& shape, const std::vector<double>& entries) {
  return Tensor::from_values(DType::i32, shape, entries);
}

TEST_CASE("of a large pool whose heads come first, only the live pages are sent") {
  const Tensor pool = Tensor::sparse_zeros(DType::fp32, {2, 1 << 20, 4, 8}).permuted({1, 2, 0, 3});
  for (const Index page : {7, 900'000})
    pool.sliced(0, page, page + 1).assign(normal_tensor(DType::fp32, {1, 4, 2, 8}, page));
  const Storage storage{.block_table = int32_table({1, 2}, {900'000, 7}), .kv_lengths = int32_table({1}, {6})};
  const Problem problem(Operands{normal_tensor(DType::fp32, {1, 2, 3, 8}, 1), pool, pool, storage});
  CHECK(worst_error(load("serving", "draws")->run(problem).out, plain_attention(problem).out) < 0x1p-23);
  Index sent_bytes = 0;
  for (const protocol::Span& span : StagedCall(problem, 0, {}).spans_in_use()) sent_bytes += span.size_bytes;
  CHECK(sent_bytes < 1 << 20);
}

TEST_CASE("a packed call may have no key at all, and a backend that is handed a dropout mask needs one") {
  const Tensor none = Tensor::zeros(DType::fp32, {0, 1, 8});
  const Storage storage{.cu_seqlens_q = int32_table({2}, {0, 2}), .cu_seqlens_k = int32_table({2}, {0, 0})};
  const Problem problem = with_dout(Problem(Operands{normal_tensor(DType::fp32, {2, 1, 8}, 1), none, none, storage}));
  const auto backend = load("serving", "handed");
  CHECK(gradients_of(*backend, problem).dq->values() == std::vector<double>(16));
  CHECK_THROWS_MATCHES(backend->run(calm().with_dropout({.p = 0.5, .seed = 1})), Unsupported, says("only a seed"));
}

TEST_CASE("one worker serves every call, refused ones too, and ends with its backends") {
  auto backend = load("unruly", "refuses");
  const pid_t worker = worker_of(*backend);
  CHECK_THROWS_MATCHES(backend->run(provoking()), Unsupported, says("one query only"));
  CHECK(worker_of(*backend) == worker);
  CHECK(exists_even_as_zombie(worker));
  backend.reset();
  CHECK_FALSE(exists_even_as_zombie(worker));
}

TEST_CASE("a failure is a crash with its cause, and the next call has a new worker") {
  const std::map<std::string, std::string> causes{{"fails", "failed with status 2: one query only"},
                                                  {"babbles", "failed with status 77:  ???"},
                                                  {"crashes", "died of signal 11"},
                                                  {"exits", "exited with status 0"}};
  for (const auto& [name, cause] : causes) {
    const auto backend = load("unruly", name);
    const pid_t first = worker_of(*backend);
    CHECK_THROWS_MATCHES(backend->run(provoking()), BackendCrash, says(cause));
    CHECK_FALSE(exists_even_as_zombie(first));
    CHECK(worker_of(*backend) != first);
  }
}

TEST_CASE("a hang is a crash that names the timeout") {
  const auto backend = load("unruly", "hangs", {.timeout = std::chrono::milliseconds(50)});
  for (int call = 0; call < 2; ++call) {
    CHECK_THROWS_MATCHES(backend->run(provoking()), BackendCrash, says("timeout of 0.05 s"));
    CHECK(::waitpid(-1, nullptr, WNOHANG) == -1);  // No child is left, dead or alive.
  }
}

TEST_CASE("a hang cuts the timeout of that backend alone, and a call that was cut short says so") {
  const auto backends = load_plugin(libraries / "unruly_plugin.so", {.timeout = std::chrono::milliseconds(1100)});
  Backend& hangs = *backends.end()[-2];
  Backend& stalls = *backends.back();
  CHECK_THROWS_MATCHES(hangs.run(provoking()), BackendCrash, says("within the timeout of 1.1 s"));
  CHECK_THROWS_MATCHES(stalls.run(provoking()), BackendCrash, says("within the timeout of 1.1 s"));
  CHECK_THROWS_MATCHES(hangs.run(provoking()), BackendCrash, says("after 1 s, before the timeout of 1.1 s"));
}

TEST_CASE("an interrupted wait ends the worker, and the next call has a new one") {
  const auto backend = load("unruly", "hangs");
  const pid_t first = worker_of(*backend);
  CHECK_THROWS_AS(run_interruptibly([&] { backend->run(provoking()); }, [] { return true; }), Interrupted);
  CHECK(worker_of(*backend) > 0);
  CHECK_FALSE(exists_even_as_zombie(first));
}

TEST_CASE("a change to any input but q is a crash that names it, on the host and through the driver") {
  const ScopedVariable driver("LD_LIBRARY_PATH", libraries);
  const Shape shape{1, 2, 2, 3, 20'000, 8, 8};  // K is more than one piece of the comparison.
  const Mask mask = Mask::from_callable(shape.mask_shape(), [](Index, Index, Index i, Index j) { return j % 3 != i; });
  const Tensor per_head = normal_tensor(DType::fp32, {2}, 2);
  const ScoreTerms terms{.alibi_slopes = per_head, .bias = normal_tensor(DType::fp32, {20'000}, 3), .sinks = per_head};
  const Problem problem = with_dout(normal_problem(DType::fp32, shape, 1, mask, terms));
  const Outputs forward{Tensor::zeros(DType::fp32, shape.out_dims())};
  const double last_of_q = problem.q().values().back();
  for (const DeviceChoice device : {DeviceChoice::host, DeviceChoice::cuda}) {
    for (const auto& backend : load_plugin(libraries / "meddling_plugin.so", {.device = device})) {
      CAPTURE(backend->name(), backend->device());
      if (backend->name() == "q") {
        for (int call = 0; call < 2; ++call) CHECK(backend->run(problem).out.at({0, 0, 0, 0}) == last_of_q);
        CHECK_NOTHROW(backend->backward(problem, forward));
        CHECK(problem.q().values().back() == last_of_q);
        continue;
      }
      const std::string reason = "changed its input " + backend->name() + ",";
      CHECK_THROWS_MATCHES(backend->run(problem), BackendCrash, says(reason));
      CHECK_THROWS_MATCHES(backend->backward(problem, forward), BackendCrash, says(reason));
    }
  }
}

TEST_CASE("a plugin prints to standard error, and even a hung one ends when its loader is killed") {
  const Problem problem = provoking();
  std::array<int, 2> out{};
  std::array<int, 2> err{};
  REQUIRE((::pipe(out.data()) == 0 && ::pipe(err.data()) == 0));
  const pid_t loader = ::fork();
  REQUIRE(loader >= 0);
  if (loader == 0) {
    ::dup2(out[1], STDOUT_FILENO);
    ::dup2(err[1], STDERR_FILENO);
    [&]() noexcept { load("unruly", "hangs")->run(problem); }();
    ::_exit(1);
  }
  ::close(out[1]);
  ::close(err[1]);
  CHECK(next_from(err[0]) == "the plugin hangs\n");
  ::kill(loader, SIGKILL);
  ::waitpid(loader, nullptr, 0);
  CHECK(next_from(err[0]).empty());
  CHECK(next_from(out[0]).empty());
  ::close(out[0]);
  ::close(err[0]);
}

TEST_CASE("a library that cannot be used is an input error that names it and the cause") {
  const auto check_refused = [](const std::filesystem::path& library, const std::string& cause) {
    CHECK_THROWS_MATCHES(load_plugin(library), InputError, says(library.string()) && says(cause));
  };
  const TemporaryFolder folder;
  write_file_atomically(folder / "text.so", std::string(100, 'x'));
  check_refused(folder / "missing.so", "No such file");
  check_refused(folder.path(), "not a file");
  check_refused(folder / "text.so", "invalid ELF header");
  check_refused(libraries / "libcuda.so.1", "does not export attnparity_plugin");

  const std::map<std::string, std::string> causes{
      {"aborts", "died of signal 6"},
      {"null", "returned NULL"},
      {"version", "abi_version must be 1, got 2"},
      {"plugin size", "struct_size of its ap_plugin must be at least 24, got 0"},
      {"empty", "lists no backend"},
      {"twice", "lists 'kernel' twice"},
      {"null backend", "backends[0] is NULL"},
      {"backend size", "struct_size of backends[0] must be at least 32, got 24"},
      {"name", "name of backends[0]"},
      {"device", "must be AP_HOST or AP_CUDA, got 9"},
      {"forward", "no forward function"},
      {"profile", "unknown profile 'fusde'"},
  };
  for (const auto& [defect, cause] : causes) {
    const ScopedVariable variable("DEFECT", defect);
    check_refused(libraries / "malformed_plugin.so", cause);
  }
  const ScopedVariable worker("ATTNPARITY_WORKER", folder / "missing");
  CHECK_THROWS_MATCHES(load("correct", "bands"), InputError, says("ATTNPARITY_WORKER"));
}

TEST_CASE("a profile file is looked for beside the library") {
  const ScopedVariable variable("DEFECT", "profile file");
  const TemporaryFolder folder;
  std::filesystem::copy_file(libraries / "malformed_plugin.so", folder / "kernel.so");
  CHECK_THROWS_MATCHES(load_plugin(folder / "kernel.so"), InputError, says(folder / "kernel.json"));
  write_file_atomically(folder / "kernel.json", R"({"format": "attnparity.profile/1", "base": "fused", "tf32": true})");
  CHECK(load_plugin(folder / "kernel.so").at(0)->profile().has(Site::tf32));
}

TEST_CASE("a library that changes between two workers is not run") {
  const ScopedVariable sound("DEFECT", "none");
  const auto backend = load("malformed", "kernel");
  const Problem problem = normal_problem(DType::fp32, {}, 1);
  CHECK_THROWS_MATCHES(backend->run(problem), BackendCrash, says("it gave no reason"));
  const ScopedVariable changed("DEFECT", "renamed");
  CHECK_THROWS_MATCHES(backend->run(problem), BackendCrash, says("lists other backends"));
}

TEST_CASE("device pointers go through the CUDA driver, here a fake one") {
  const ScopedVariable driver("LD_LIBRARY_PATH", libraries);
  const auto backend = load("correct", "bands", {});
  CHECK(backend->device() == "cuda:Fake GPU");
  check_against_reference(*backend, DType::fp32);
  CHECK(load("correct", "bands")->device() == "cpu");
  CHECK_THAT(load("correct", "gpu-only")->unsupported(calm()).value(), ContainsSubstring("only on a GPU"));
  CHECK_THAT(load("correct", "dense", {.device = DeviceChoice::cuda})->unsupported(calm()).value(),
             ContainsSubstring("only on the host"));

  const ScopedVariable fault("FAKE_CUDA_FAILS", "cuMemcpyDtoH_v2");
  CHECK_THROWS_MATCHES(load("correct", "gpu-only", {})->run(calm()), BackendCrash, says("CUDA_ERROR_FAKE"));
}

TEST_CASE("without a GPU, a backend that needs one is unsupported") {
  const ScopedVariable driver("LD_LIBRARY_PATH", libraries);
  const ScopedVariable fault("FAKE_CUDA_FAILS", "cuInit");
  const std::string reason = "needs a GPU: cuInit failed with CUDA_ERROR_FAKE";
  CHECK(load("correct", "gpu-only", {})->unsupported(calm()) == reason);
  CHECK(load("correct", "bands", {.device = DeviceChoice::cuda})->unsupported(calm()) == reason);
  CHECK(load("correct", "bands", {})->device() == "cpu");
}

TEST_CASE("without the LibTorch plugin, its backends are unsupported") {
  const ScopedVariable plugin("ATTNPARITY_TORCH_PLUGIN", libraries / "missing.so");
  const auto backend = make_torch_backend("torch-flash");
  CHECK(backend->name() == "torch-flash");
  CHECK_THAT(backend->unsupported(calm()).value(), ContainsSubstring("missing.so"));
  CHECK_THROWS_AS(backend->run(calm()), Unsupported);
  CHECK_THROWS_MATCHES(make_torch_backend("torch-flush"), InputError, says("torch-flash"));
}

}  // namespace
}  // namespace attnparity::testing
