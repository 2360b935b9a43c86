#include <csignal>
#include <new>
#include <stdexcept>

#include "tools/cli/command_line.hpp"
#include "tools/cli/console.hpp"

namespace attnparity::cli {
namespace {

ExitCode refuse(std::string_view message) {
  write_notice(message);
  return ExitCode::bad_input;
}

ExitCode run_program(int argc, const char* const* argv) {
  constexpr const char* out_of_memory = "out of memory: try fewer heads, a smaller batch or shorter lengths";
  try {
    return parse_command_line(argc, argv)();
  } catch (const std::bad_alloc&) {
    return refuse(out_of_memory);
  } catch (const std::length_error&) {
    return refuse(out_of_memory);
  } catch (const std::exception& error) {
    return refuse(error.what());
  }
}

}  // namespace
}  // namespace attnparity::cli

int main(int argc, char** argv) {
  // A closed pipe or a file size limit should fail the write, which is reported, and not end the process.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  return static_cast<int>(attnparity::cli::run_program(argc, argv));
}
