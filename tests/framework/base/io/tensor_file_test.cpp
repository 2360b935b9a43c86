#include "framework/base/io/tensor_file.hpp"

#include <fmt/format.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cstdint>

#include "framework/base/core/error.hpp"
#include "framework/base/core/file.hpp"
#include "framework/base/core/random.hpp"
#include "framework/base/io/mapped_file.hpp"
#include "framework/base/io/npy.hpp"
#include "framework/base/io/safetensors.hpp"
#include "framework/base/io/torch_file.hpp"
#include "tests/support/temporary_folder.hpp"
#include "tests/support/tensors.hpp"

namespace attnparity {
namespace {

using Catch::Matchers::ContainsSubstring;
using namespace std::string_literals;

std::string little_endian(std::uint64_t number, std::size_t bytes) {
  return {reinterpret_cast<const char*>(&number), bytes};
}

std::string safetensors(const std::string& header, const std::string& data = "") {
  return little_endian(header.size(), 8) + header + data;
}

std::string entry(const char* name, const char* dtype, const char* shape, const char* offsets) {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":{},"data_offsets":{}}})", name, dtype, shape, offsets);
}

std::string one_tensor(const char* dtype, const char* shape, const char* offsets, std::size_t data_bytes) {
  return safetensors("{" + entry("x", dtype, shape, offsets) + "}", std::string(data_bytes, '\0'));
}

std::string npy(const std::string& header, const std::string& data = "") {
  return "\x93NUMPY\x01\x00"s + little_endian(header.size(), 2) + header + data;
}

std::string npy_of(const char* descr, const char* shape, const std::string& data, const char* fortran = "False") {
  return npy(fmt::format("{{'descr': {}, 'fortran_order': {}, 'shape': {}, }}  \n", descr, fortran, shape), data);
}

class Files {
 public:
  TensorFile read(const std::string& name, const std::string& content) const {
    write_file_atomically(folder_ / name, content);
    return read_tensor_file(folder_ / name);
  }

  void check_refused(const std::string& name, const std::string& content, const std::string& cause) const {
    INFO(cause);
    CHECK_THROWS_AS(read(name, content), InputError);
    CHECK_THROWS_WITH(read_tensor_file(folder_ / name), ContainsSubstring(name) && ContainsSubstring(cause));
  }

 protected:
  testing::TemporaryFolder folder_;
};

const Tensor& tensor_of(const TensorFile& file, const std::string& name) {
  return std::get<Tensor>(file.tensors.at(name));
}

TEST_CASE_METHOD(Files, "every dtype and any strides survive a trip through safetensors") {
  std::map<std::string, Tensor> tensors{{"scalar", Tensor::full(DType::fp32, {}, 1.5)},
                                        {"empty", Tensor::zeros(DType::bf16, {3, 0})},
                                        {"broadcast", Tensor::full(DType::i8, {1}, -3).broadcast_to({2, 5})}};
  const Tensor values = testing::normal_tensor(DType::fp64, {3, 5}, 1, 10, 60);
  for (const char* name : {"bool", "u8", "i8", "i16", "i32", "i64", "e4m3", "e5m2", "fp16", "bf16", "fp32", "fp64"}) {
    tensors.emplace(name, values.to(parse_dtype(name)).permuted({1, 0}));
  }
  const Metadata metadata{{"format", "attnparity.dump/1"}, {"mask", "q_idx >= \"é\""}};
  write_safetensors(folder_ / "all.bin", tensors, metadata);

  const TensorFile file = read_tensor_file(folder_ / "all.bin");
  CHECK(file.metadata == metadata);
  CHECK(file.tensors.size() == tensors.size());
  for (const auto& [name, tensor] : tensors) {
    INFO(name);
    CHECK(bit_identical(tensor_of(file, name), tensor));
  }
}

TEST_CASE_METHOD(Files, "a tensor outlives its file, and writing to it leaves the file alone") {
  const auto path = folder_ / "x.safetensors";
  write_safetensors(path, {{"x", Tensor::full(DType::fp32, {4}, 2)}});
  const Tensor x = tensor_of(read_tensor_file(path), "x");
  x.set({0}, 7);
  CHECK(tensor_of(read_tensor_file(path), "x").at({0}) == 2);
  std::filesystem::remove(path);
  CHECK(x.values() == std::vector<double>{7, 2, 2, 2});
}

TEST_CASE_METHOD(Files, "a misaligned tensor is read into aligned memory") {
  std::string header = "{" + entry("x", "I32", "[1]", "[0,4]") + "}";
  header.resize(65, ' ');
  const Tensor x = tensor_of(read("x.safetensors", safetensors(header, little_endian(9, 4))), "x");
  CHECK(x.at({0}) == 9);
  CHECK(reinterpret_cast<std::uintptr_t>(x.bytes()) % 4 == 0);
}

TEST_CASE_METHOD(Files, "an unknown dtype is kept by name") {
  const auto fp8 =
      std::get<Unreadable>(read("x.safetensors", one_tensor("F8_E4M3FNUZ", "[3]", "[0,3]", 3)).tensors.at("x"));
  CHECK(fp8.what == "a tensor of the dtype 'F8_E4M3FNUZ'");
  CHECK(fp8.shape == Dims{3});
  // A pickle that cannot be read may hold a tensor.
  CHECK(std::get<Unreadable>(read("x.npy", npy_of("'|O'", "(1,)", "pickle")).tensors.at("x")).is_tensor);
  CHECK(std::holds_alternative<Unreadable>(
      read("x.npy", npy_of(R"([('a:\',', '<f4'), ('b', '<i2', (2, 2))])", "(0,)", "")).tensors.at("x")));
}

TEST_CASE_METHOD(Files, "a bad safetensors file is refused with its name and the cause") {
  const auto refused = [&](const std::string& content, const std::string& cause) {
    check_refused("bad.safetensors", content, cause);
  };
  const std::string first = entry("a", "U8", "[4]", "[0,4]");
  refused("", "empty");
  refused("abc", "truncated");
  refused(little_endian(~0ULL, 8) + "{}", "claims 18446744073709551615 bytes");
  refused(safetensors("{" + std::string(1 << 24, ' ') + "}"), "at most 16777216 bytes");
  refused(safetensors(R"({"x": )"), "bad JSON");
  refused(safetensors("[]"), "must be a JSON object");
  refused(safetensors(std::string(100000, '[')), "nested more than 16");
  refused(safetensors("{" + first + "," + first + "}", "1234"), R"("a" appears twice)");
  refused(safetensors(R"({"x": 1})"), "tensor 'x': the header gives no dtype");
  refused(safetensors(R"({"__metadata__": {"scale": 1}})"), "must map strings to strings");
  refused(one_tensor("F32", "[-1]", "[0,4]", 4), "shape must be");
  refused(one_tensor("F32", "[1.0]", "[0,4]", 4), "shape must be");
  refused(one_tensor("F32", "[4294967296,4294967296]", "[0,0]", 0), "too large");
  refused(one_tensor("F32", "[1]", "[0,18446744073709551615]", 4), "data_offsets must be");
  refused(one_tensor("F32", "[1]", "[4,0]", 4), "data_offsets must be [begin, end]");
  refused(one_tensor("F32", "[1000000]", "[0,4]", 4), "takes 4000000 bytes");
  refused(one_tensor("F32", "[1000000000000]", "[0,4000000000000]", 4), "truncated: tensor 'x'");
  refused(one_tensor("F32", "[1]", "[4,8]", 8), "bytes 0 to 4 belong to no tensor");
  refused(one_tensor("F32", "[1]", "[0,4]", 6), "bytes 4 to 6 belong to no tensor");
  refused(safetensors("{" + first + "," + entry("b", "U8", "[4]", "[2,6]") + "}", "123456"), "'a' and 'b' overlap");
}

TEST_CASE_METHOD(Files, "npy honours Fortran order and byte order, and is named by its stem") {
  const TensorFile file = read("layers.3.q.npy", npy_of("'>i2'", "(2, 3)", "\0\1\0\2\0\3\0\4\0\5\1\0"s, "True"));
  CHECK(tensor_of(file, "layers.3.q").shape() == Dims{2, 3});
  CHECK(tensor_of(file, "layers.3.q").values() == std::vector<double>{1, 3, 5, 2, 4, 256});
  CHECK(tensor_of(read("x.npy", npy(R"({"shape":(),"fortran_order":False,"descr":"|u1"})", "\7")), "x").at({}) == 7);
}

TEST_CASE_METHOD(Files, "a bad npy file is refused with its name and the cause") {
  const auto refused = [&](const std::string& content, const std::string& cause) {
    check_refused("bad.npy", content, cause);
  };
  refused("\x93NUMPY\x01", "truncated");
  refused("\x93NUMPY\x04\x00\x00\x00"s, "got 4.0");
  refused("\x93NUMPY\x02\x00\xff\xff\xff\xff"s, "at most 262144 bytes");
  refused(npy("{'descr': '<f4', 'shape': ()}"), "must be a dictionary of");
  refused(npy_of("'<f4', 'descr': '<f8'", "()", "1234"), "must be a dictionary of");
  refused(npy_of("'<f4'", "()", "1234", "maybe"), "True or False, got maybe");
  refused(npy_of("'<f4'", "(2, x)", ""), "tuple of sizes, got (2, x)");
  refused(npy_of("'<f4'", "(99999999999999999999,)", ""), "tuple of sizes");
  refused(npy_of("'<f4'", "(-1,)", ""), "negative");
  refused(npy_of("'>f4'", "(1000000, 1000000)", "1234"), "truncated: fp32 [1000000, 1000000]");
  refused(npy_of("'<f4'", "(1,)", "12345"), "longer than its header says");
  refused("plain text", "neither");
  refused("PK\x03\x04 and the rest", "zip archive");
}

TEST_CASE_METHOD(Files, "what is not a regular file is refused") {
  CHECK_THROWS_WITH(read_tensor_file(folder_ / "absent.npy"), ContainsSubstring("absent.npy: No such file"));
  CHECK_THROWS_WITH(read_tensor_file(folder_.path()), ContainsSubstring("is a folder"));
  CHECK_THROWS_WITH(write_safetensors(folder_ / "absent/x.safetensors", {}), ContainsSubstring("cannot write"));
}

/// Parses every proper prefix of `intact`, which must be refused, and many copies with a few bytes changed, which
/// must be refused or give tensors that can be read to their end.
template <class Parser>
void check_damage(const std::string& intact, Parser parse) {
  for (std::size_t size = 0; size < intact.size(); ++size) {
    CHECK_THROWS_AS(parse(FileBytes{nullptr, std::string_view(intact).substr(0, size)}), InputError);
  }
  constexpr std::string_view likely = "0123456789,-[](){}\"':\\ \xff";
  int refusals = 0;
  for (Index trial = 0; trial < 3000; ++trial) {
    const Random random = Random(5).stream(trial);
    std::string damaged = intact;
    for (Index i = 0; i <= trial % 3; ++i) {
      damaged[random.below(2 * i, std::ssize(damaged))] = likely[random.below(2 * i + 1, std::ssize(likely))];
    }
    try {
      for (const auto& [name, stored] : parse(FileBytes{nullptr, damaged}).tensors) {
        const auto* tensor = std::get_if<Tensor>(&stored);
        if (tensor != nullptr) REQUIRE(tensor->values().size() * size_bytes(tensor->dtype()) < damaged.size());
      }
    } catch (const InputError&) {
      ++refusals;
    }
  }
  CHECK(refusals > 1000);
}

TEST_CASE("damaged files raise InputError and nothing else") {
  check_damage(safetensors(R"({"__metadata__":{"a":"b"},)" + entry("q", "F16", "[2,3]", "[0,12]") + "," +
                               entry("k", "U8", "[4]", "[12,16]") + "}",
                           std::string(16, 'x')),
               parse_safetensors);
  check_damage(npy_of("'>f2'", "(2, 3)", std::string(12, 'x'), "True"),
               [](const FileBytes& bytes) { return TensorFile{{{"x", parse_npy(bytes)}}, {}}; });
}

TEST_CASE("a damaged pickle raises InputError or gives views within their storage") {
  // {"q": an fp16 storage of 6 elements, viewed with shape (2, 3) and strides (1, 2)}
  const std::string pickle =
      "\x80\x02}q\x00\x8c\x01qctorch._utils\n_rebuild_tensor_v2\n((\x8c\x07storagectorch\nHalfStorage\n\x8c\x01"
      "0NK\x06tQK\x00K\x02K\x03\x86K\x01K\x02\x86\x89h\x00tRs."s;
  const std::string storage(12, 'x');
  const auto parse = [&](const FileBytes& bytes) {
    TensorFile file = parse_torch_archive({{"a/data.pkl", {"a/data.pkl", bytes, false, bytes.view.size(), 0}},
                                           {"a/data/0", {"a/data/0", {nullptr, storage}, false, 12, 0}}},
                                          "x");
    for (const auto& [name, stored] : file.tensors) {
      if (const auto* tensor = std::get_if<Tensor>(&stored)) REQUIRE(tensor->extent().end_elems <= 6);
    }
    return file;
  };
  CHECK(tensor_of(parse({nullptr, pickle}), "q").strides() == Dims{1, 2});
  check_damage(pickle, parse);
}

TensorFile from_pickle(const std::string& pickle) {
  return parse_torch_archive({{"a/data.pkl", {"a/data.pkl", {nullptr, pickle}, false, pickle.size(), 0}}}, "lone");
}

std::vector<std::string> names_in(const TensorFile& file) {
  std::vector<std::string> names;
  names.reserve(file.tensors.size());
  for (const auto& [name, stored] : file.tensors) names.push_back(name);
  return names;
}

TEST_CASE("an object is named beside its fields, each once, and is not entered again") {
  // o = m.C(1, cu), with cu = [0, 4] as the item and the attribute "cu", and itself as the attribute "me"
  const std::string object =
      "cm\nC\nK\x01]q\x01(K\x00K\x04\x65\x86Rq\x02\x8c\x02\x63uh\x01s}(\x8c\x02\x63uh\x01\x8c\x02meh\x02ub"s;
  const TensorFile file = from_pickle("\x80\x04}\x8c\x01o" + object + "s.");
  CHECK(names_in(file) == std::vector<std::string>{"o", "o.cu", "o.me"});
  CHECK(std::get<Unreadable>(file.tensors.at("o")).what == "an object of the class m.C");
  CHECK_FALSE(std::get<Unreadable>(file.tensors.at("o")).is_tensor);
  CHECK(tensor_of(file, "o.cu").values() == std::vector<double>{0, 4});
  CHECK(names_in(from_pickle("\x80\x04" + object + ".")) == std::vector<std::string>{"cu", "me"});
}

TEST_CASE("lengths of 8 bytes and registered classes are read") {
  const TensorFile file =
      from_pickle("\x80\x04(\x8d" + little_endian(2, 8) + "ab\x8e" + little_endian(1, 8) + "x\x82\xf0)\x81t.");
  CHECK(file.strings == Metadata{{"0", "ab"}});
  CHECK(names_in(file) == std::vector<std::string>{"1", "2"});
}

TEST_CASE("a tensor subclass keeps only its class and its shape") {
  const TensorFile file = from_pickle(
      "\x80\x02\x63torch._tensor\n_rebuild_from_type_v2\n(ctorch._utils\n_rebuild_wrapper_subclass\ncm\nD\nq\x01"
      "h\x01NK\x02K\x03\x86\x87}\x8c\x01xK\x07stR.");
  REQUIRE(names_in(file) == std::vector<std::string>{"lone"});
  const auto& subclass = std::get<Unreadable>(file.tensors.at("lone"));
  CHECK(subclass.what == "a tensor of the class m.D");
  CHECK(subclass.is_tensor);
  CHECK(subclass.shape == Dims{2, 3});
}

TEST_CASE_METHOD(Files, "a folder names the tensor files that it does not read") {
  for (const char* name : {"flash.pt", ".hidden.pt", "notes.txt"}) write_file_atomically(folder_ / name, "x");
  CHECK_THROWS_WITH(read_tensor_file(folder_.path()), ContainsSubstring("no .npy file"));
  write_file_atomically(folder_ / "q.npy", npy_of("'|u1'", "()", "x"));
  const TensorFile folder = read_tensor_file(folder_.path());
  CHECK(names_in(folder) == std::vector<std::string>{"flash.pt", "q"});
  CHECK(std::get<Unreadable>(folder.tensors.at("flash.pt")).is_tensor);
}

TEST_CASE_METHOD(Files, "the header of a long capture is read back") {
  std::map<std::string, Tensor> tensors;
  const Tensor x = Tensor::full(DType::bf16, {1, 1, 1, 1}, 3);
  for (int pass = 0; pass < 120'000; ++pass) tensors.emplace(fmt::format("pass{:080}.q", pass), x);
  write_safetensors(folder_ / "long", tensors, {{"format", "attnparity.dump/1"}});
  REQUIRE(little_endian_number(map_file(folder_ / "long").view.substr(0, 8)) > 1 << 24);
  const TensorFile file = read_tensor_file(folder_ / "long");
  CHECK(file.tensors.size() == tensors.size());
  CHECK(bit_identical(tensor_of(file, tensors.rbegin()->first), x));
}

}  // namespace
}  // namespace attnparity
