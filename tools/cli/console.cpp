#include "tools/cli/console.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <system_error>
#include <vector>

#include "framework/base/core/error.hpp"
#include "reports/terminal/progress_text.hpp"
#include "reports/text.hpp"

namespace attnparity::cli {
namespace {

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool takes_escapes(int descriptor) { return ::isatty(descriptor) == 1 && environment("TERM") != "dumb"; }

bool write_to(std::FILE* stream, std::string_view text) {
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() && std::fflush(stream) == 0;
}

struct FailedWrites {
  std::mutex mutex;
  std::vector<std::string> messages;
};

FailedWrites& failed_writes() {
  static FailedWrites failures;
  return failures;
}

}  // namespace

Colour output_colour() {
  return takes_escapes(STDOUT_FILENO) && environment("NO_COLOR").empty() ? Colour::on : Colour::off;
}

bool can_draw_progress() { return takes_escapes(STDERR_FILENO); }

void write_output(std::string_view text) {
  if (write_to(stdout, text)) return;
  throw InputError("cannot write standard output: " + std::generic_category().message(errno));
}

void write_status(std::string_view text) { write_to(stderr, text); }

void write_notice(std::string_view message) {
  write_status(std::string(can_draw_progress() ? erase_line : "").append("attnparity: ").append(printable(message)) +
               '\n');
}

std::optional<std::string> try_write(const std::function<void()>& write) {
  try {
    write();
    return std::nullopt;
  } catch (const std::exception& error) {
    const std::scoped_lock lock(failed_writes().mutex);
    return failed_writes().messages.emplace_back(error.what());
  }
}

bool report_failed_writes() {
  const std::scoped_lock lock(failed_writes().mutex);
  for (const std::string& message : failed_writes().messages) write_notice(message);
  return !failed_writes().messages.empty();
}

}  // namespace attnparity::cli
