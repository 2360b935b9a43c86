#include "backends/ptx/decode/decoder.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <boost/core/demangle.hpp>
#include <set>

#include "backends/ptx/instructions/table.hpp"
#include "framework/base/core/error.hpp"
#include "framework/base/core/interruption.hpp"

namespace attnparity::ptx {
namespace {

constexpr std::size_t most_statements = 4'000'000;  // With calls inlined.
constexpr RowIndex most_rows = 1 << 18;
constexpr std::size_t deepest_call = 48;

/// Without its namespaces, template arguments and parameters.
std::string plain_name(std::string_view mangled) {
  std::string name(mangled);
  if (name.starts_with("_Z")) name = boost::core::demangle(name.c_str());
  constexpr std::string_view anonymous = "(anonymous namespace)";
  for (auto at = name.find(anonymous); at != std::string::npos; at = name.find(anonymous))
    name.erase(at, anonymous.size());
  name = name.substr(0, name.find_first_of("<("));
  return name.substr(name.find_last_of(": ") + 1);
}

class Decoder final : public Enclosing {
 public:
  Decoder(const File& file, const Variables& variables, Program& program)
      : file_(file), program_(program), names_(file, variables, builder_, program) {
    carry = builder_.new_register(false);
    program.source.name_files(file);
  }

  void decode(const Function& kernel) {
    builder_.begin(program_.source.add_site(kernel.body->line(), frame_), no_row, false);
    names_.open(true);
    for (const Declaration& parameter : kernel.parameters) names_.declare_kernel_parameter(parameter);
    decode_function(kernel);
    builder_.emit({.flow = Flow::exit});
    if (!lacking_.empty()) {
      throw Unsupported(fmt::format("the kernel {} uses what the emulated sm_80 lacks: {}", program_.signature.name,
                                    fmt::join(lacking_, ", ")));
    }
    names_.finish();
    builder_.finish(program_);
    if (program_.row_count > most_rows) too_large();
  }

  void call(std::string_view callee, const std::vector<Symbol>& results,
            const std::vector<Symbol>& arguments) override {
    const auto found = file_.functions.find(callee);
    if (found == file_.functions.end()) throw Lacking{"a call through a pointer"};
    const Function& function = found->second;
    if (!function.body) throw Lacking{fmt::format("the function {}", plain_name(callee))};
    if (calls_.size() > deepest_call || std::ranges::count(calls_, &function, &Call::function) > 0) {
      throw Lacking{fmt::format("recursion, in {}", plain_name(callee))};
    }
    if (results.size() != function.results.size() || arguments.size() != function.parameters.size()) {
      malformed(function.body->line(), fmt::format("{} is called with other parameters than it has", callee));
    }
    names_.open(true);
    for (std::size_t i = 0; i < results.size(); ++i) names_.bind(function.results[i].name, results[i]);
    for (std::size_t i = 0; i < arguments.size(); ++i) names_.bind(function.parameters[i].name, arguments[i]);
    decode_function(function);
    names_.close();
  }

  void leave_function() override {
    if (calls_.size() > 1) return builder_.branch(calls_.back().end);
    builder_.emit({.flow = Flow::exit});
  }

 private:
  struct Call {
    const Function* function;
    Builder::Target end;
    SourceMap::Frame frame;
  };

  [[noreturn]] void too_large() const {
    throw Unsupported(fmt::format("the kernel {} has over {} statements or {} live registers", program_.signature.name,
                                  most_statements, most_rows));
  }

  void decode_function(const Function& function) {
    const auto [body, is_new] = bodies_.try_emplace(&function);
    if (is_new) body->second = parse_body(*function.body);
    calls_.push_back({&function, builder_.new_target(), frame_});
    add(body->second);
    builder_.reach(calls_.back().end);
    frame_ = calls_.back().frame;
    calls_.pop_back();
    builder_.begin(program_.source.add_site(function.body->line(), frame_), no_row, false);
  }

  void add(const Body& body) {
    statements_ += body.statements.size() + 1;
    if (statements_ > most_statements) too_large();
    throw_if_interrupted();
    names_.open(false);
    for (const auto& statement : body.statements) {
      if (const auto* label = std::get_if<Label>(&statement))
        names_.bind(label->name, JumpTarget{builder_.new_target(), label});
    }
    for (const auto& statement : body.statements) std::visit([this](const auto& each) { add(each); }, statement);
    names_.close();
  }

  void add(const Label& label) {
    const Meaning meaning = *names_.find(label.name);
    const auto* jump = std::get_if<JumpTarget>(&meaning);
    if (jump == nullptr || jump->label != &label) throw InputError(fmt::format("the PTX defines {} twice", label.name));
    builder_.reach(jump->target);
  }

  void add(const Loc& loc) {
    // Line 0 marks what the compiler merged or moved; the line before is the best guess.
    if (loc.position.line > 0) frame_ = program_.source.add_frame(loc, calls_.back().frame);
  }

  void add(const Declaration& declaration) { names_.declare(declaration); }

  void add(const Operation& operation) {
    try {
      Form form(operation, builder_, names_, *this);
      form.begin(program_.source.add_site(operation.line, frame_));
      decode_instruction(form);
      form.end();
    } catch (const Lacking& lack) {
      lacking_.insert(lack.name.empty() ? operation.opcode : lack.name);
    }
  }

  const File& file_;
  Program& program_;
  Builder builder_;
  Names names_;
  std::map<const Function*, Body> bodies_;
  std::vector<Call> calls_;
  SourceMap::Frame frame_ = SourceMap::no_frame;
  std::size_t statements_ = 0;
  std::set<std::string> lacking_;
};

}  // namespace

std::unique_ptr<Program> decode_kernel(const File& file, const Variables& variables, std::string_view name) {
  const auto found = file.functions.find(name);
  if (found == file.functions.end() || !found->second.is_kernel || !found->second.body) {
    throw InputError(fmt::format("the PTX has no kernel named {}", name));
  }
  auto program = std::make_unique<Program>();
  program->signature.name = plain_name(name);
  program->signature.required_threads = found->second.required_threads;
  program->signature.most_threads = static_cast<int>(found->second.most_threads);
  Decoder(file, variables, *program).decode(found->second);
  return program;
}

}  // namespace attnparity::ptx
