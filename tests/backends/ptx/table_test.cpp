#include "backends/ptx/instructions/table.hpp"

#include <catch2/catch_test_macros.hpp>
#include <filesystem>
#include <fstream>
#include <set>

namespace attnparity::testing {
namespace {

/// The words that start a string, or a statement inside one, in the tests of this folder.
std::set<std::string, std::less<>> first_words() {
  std::set<std::string, std::less<>> words;
  for (const auto& file : std::filesystem::recursive_directory_iterator(PTX_TESTS)) {
    if (!file.path().stem().string().ends_with("_test")) continue;
    std::ifstream text(file.path());
    for (std::string line; std::getline(text, line);) {
      if (line.find("TEST_CASE") != std::string::npos) continue;
      for (const std::string_view before : {"\"", "; ", "@p ", "@!q ", "@chosen "}) {
        for (auto at = line.find(before); at != std::string::npos; at = line.find(before, at + 1)) {
          const std::string rest = line.substr(at + before.size());
          const auto end = rest.find_first_of(".;{ ");
          if (end != std::string::npos) words.insert(rest.substr(0, end));
        }
      }
    }
  }
  return words;
}

TEST_CASE("every opcode of the table has a test") {
  auto words = first_words();
  CHECK(!words.contains("tex"));
  words.insert("wmma");  // By nvcuda::wmma. ldmatrix is by CuTe.
  words.insert("ldmatrix");
  for (const ptx::Family& family : ptx::families()) {
    for (const ptx::Entry& entry : family) {
      INFO(entry.name);
      CHECK(words.contains(entry.name));
    }
  }
}

}  // namespace
}  // namespace attnparity::testing
