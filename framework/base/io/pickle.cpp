#include "framework/base/io/pickle.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <map>
#include <string>
#include <utility>

#include "framework/base/core/error.hpp"
#include "framework/base/io/byte_reader.hpp"
#include "framework/base/io/pickled_values.hpp"

namespace attnparity::inline base {
namespace {

using Kind = Pickled::Kind;

constexpr std::size_t max_opcodes = 1'000'000;  // torch.save spends about 30 on a tensor.

/// Named as in Python's pickletools.
enum class Opcode : std::uint8_t {
  mark = '(',
  empty_tuple = ')',
  stop = '.',
  pop = '0',
  pop_mark = '1',
  binbytes = 'B',
  short_binbytes = 'C',
  binfloat = 'G',
  binint = 'J',
  binint1 = 'K',
  binint2 = 'M',
  none = 'N',
  binpersid = 'Q',
  reduce = 'R',
  binunicode = 'X',
  empty_list = ']',
  append = 'a',
  build = 'b',
  global = 'c',
  appends = 'e',
  binget = 'h',
  long_binget = 'j',
  binput = 'q',
  long_binput = 'r',
  setitem = 's',
  tuple = 't',
  setitems = 'u',
  empty_dict = '}',
  proto = 0x80,
  newobj = 0x81,
  ext1 = 0x82,
  ext2 = 0x83,
  ext4 = 0x84,
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  newtrue = 0x88,
  newfalse = 0x89,
  long1 = 0x8a,
  long4 = 0x8b,
  short_binunicode = 0x8c,
  binunicode8 = 0x8d,
  binbytes8 = 0x8e,
  empty_set = 0x8f,
  additems = 0x90,
  frozenset = 0x91,
  newobj_ex = 0x92,
  stack_global = 0x93,
  memoize = 0x94,
  frame = 0x95,
  bytearray8 = 0x96,
};

[[noreturn]] void damaged(std::string_view cause) { throw InputError(fmt::format("damaged: the pickle {}", cause)); }

/// From little-endian two's complement.
Pickled signed_integer(std::string_view bytes) {
  if (bytes.size() > 8) return {.kind = Kind::opaque, .text = "builtins.int"};
  if (bytes.empty()) return {.kind = Kind::integer};
  const std::size_t spare_bits = 64 - 8 * bytes.size();
  return {Kind::integer, static_cast<std::int64_t>(little_endian_number(bytes) << spare_bits) >> spare_bits};
}

/// The pickle's stack machine. Its stack holds nullptr for a mark.
class Machine {
 public:
  explicit Machine(std::string_view bytes) : input_(bytes, "the pickle") {}

  Pickle run() && {
    for (std::size_t count = 0; count < max_opcodes; ++count) {
      const auto opcode = static_cast<Opcode>(input_.number(1));
      if (opcode == Opcode::stop) {
        pickle_.root = pop();
        mark_cycles(pickle_);
        return std::move(pickle_);
      }
      if (read_scalar(opcode) || read_container(opcode) || read_object(opcode) || keep_books(opcode)) continue;
      throw InputError(
          fmt::format("the pickle has the opcode 0x{:02x}, which torch.save does not write in protocols 2 to 5",
                      static_cast<int>(opcode)));
    }
    throw InputError(fmt::format("the pickle has more than {} opcodes", max_opcodes));
  }

 private:
  // Each of these four returns whether the opcode was one of its own.

  bool read_scalar(Opcode opcode) {
    // clang-format off
    switch (opcode) {
      case Opcode::none: return push({});
      case Opcode::newtrue: return push({Kind::boolean, 1});
      case Opcode::newfalse: return push({Kind::boolean, 0});
      case Opcode::binint1: return push({Kind::integer, static_cast<std::int64_t>(input_.number(1))});
      case Opcode::binint2: return push({Kind::integer, static_cast<std::int64_t>(input_.number(2))});
      case Opcode::binint: return push(signed_integer(input_.take(4)));
      case Opcode::long1: return push(signed_integer(counted_bytes(1)));
      case Opcode::long4: return push(signed_integer(counted_bytes(4)));
      case Opcode::binfloat: return push({.kind = Kind::real, .real = big_endian_double()});
      case Opcode::short_binunicode: return push({.kind = Kind::text, .text = counted_bytes(1)});
      case Opcode::binunicode: return push({.kind = Kind::text, .text = counted_bytes(4)});
      case Opcode::binunicode8: return push({.kind = Kind::text, .text = counted_bytes(8)});
      case Opcode::short_binbytes: return push({.kind = Kind::bytes, .text = counted_bytes(1)});
      case Opcode::binbytes: return push({.kind = Kind::bytes, .text = counted_bytes(4)});
      case Opcode::binbytes8:
      case Opcode::bytearray8: return push({.kind = Kind::bytes, .text = counted_bytes(8)});
      default: return false;
    }
    // clang-format on
  }

  bool read_container(Opcode opcode) {
    // clang-format off
    switch (opcode) {
      case Opcode::empty_dict: return push({.kind = Kind::dictionary});
      case Opcode::empty_list:
      case Opcode::empty_tuple: return push({.kind = Kind::sequence});
      case Opcode::tuple1: return push({.kind = Kind::sequence, .items = pop_items(1)});
      case Opcode::tuple2: return push({.kind = Kind::sequence, .items = pop_items(2)});
      case Opcode::tuple3: return push({.kind = Kind::sequence, .items = pop_items(3)});
      case Opcode::tuple: return push({.kind = Kind::sequence, .items = pop_to_mark()});
      case Opcode::empty_set: return push({.kind = Kind::opaque, .text = "builtins.set"});
      case Opcode::frozenset: pop_to_mark(); return push({.kind = Kind::opaque, .text = "builtins.frozenset"});
      case Opcode::additems: pop_to_mark(); return true;
      case Opcode::append: return extend(Kind::sequence, pop_items(1));
      case Opcode::appends: return extend(Kind::sequence, pop_to_mark());
      case Opcode::setitem: return extend(Kind::dictionary, pop_items(2));
      case Opcode::setitems: return extend(Kind::dictionary, pop_to_mark());
      default: return false;
    }
    // clang-format on
  }

  bool read_object(Opcode opcode) {
    switch (opcode) {
      case Opcode::global:
        push({.kind = Kind::text, .text = line()});
        return push({.kind = Kind::global, .text = line(), .items = pop_items(1)});
      case Opcode::stack_global: {
        const std::string_view name = pop()->text;
        return push({.kind = Kind::global, .text = name, .items = pop_items(1)});
      }
      case Opcode::ext1:
      case Opcode::ext2:
      case Opcode::ext4:  // A global that copyreg knows by a number.
        input_.take(opcode == Opcode::ext1 ? 1 : opcode == Opcode::ext2 ? 2 : 4);
        push({.kind = Kind::text, .text = "copyreg"});
        return push({.kind = Kind::global, .text = "extension", .items = pop_items(1)});
      case Opcode::reduce:
      case Opcode::newobj:
      case Opcode::newobj_ex:
        return push(pop_call(opcode));
      case Opcode::binpersid:
        return push({.kind = Kind::persistent, .items = pop_items(1)});
      case Opcode::build: {
        const Pickled* state = pop();
        top()->state = state;
        return true;
      }
      default:
        return false;
    }
  }

  bool keep_books(Opcode opcode) {
    switch (opcode) {
      case Opcode::proto:
      case Opcode::frame:
        input_.take(opcode == Opcode::proto ? 1 : 8);
        return true;
      case Opcode::mark:
        stack_.push_back(nullptr);
        return true;
      case Opcode::pop:
        discard(*pop());
        return true;
      case Opcode::pop_mark:
        pop_to_mark();
        return true;
      case Opcode::memoize:
        memo_.insert_or_assign(memo_.size(), top());
        return true;
      case Opcode::binput:
      case Opcode::long_binput:
        memo_.insert_or_assign(input_.number(opcode == Opcode::binput ? 1 : 4), top());
        return true;
      case Opcode::binget:
      case Opcode::long_binget:
        stack_.push_back(recall(input_.number(opcode == Opcode::binget ? 1 : 4)));
        return true;
      default:
        return false;
    }
  }

  std::string_view counted_bytes(std::size_t count_bytes) { return input_.take(input_.number(count_bytes)); }
  double big_endian_double() { return std::bit_cast<double>(__builtin_bswap64(input_.number(8))); }

  std::string_view line() {
    const std::string_view text = input_.take(std::min(input_.rest().find('\n'), input_.rest().size()));
    input_.take(1);
    return text;
  }

  Pickled* recall(std::size_t key) const {
    const auto found = memo_.find(key);
    if (found == memo_.end()) damaged(fmt::format("recalls value {}, which it never stored", key));
    return found->second;
  }

  bool push(Pickled value) {
    stack_.push_back(&pickle_.values.emplace_back(std::move(value)));
    return true;
  }

  Pickled* top() const {
    if (stack_.empty() || stack_.back() == nullptr) damaged("uses a value that it never gave");
    return stack_.back();
  }

  Pickled* pop() {
    Pickled* value = top();
    stack_.pop_back();
    return value;
  }

  std::vector<const Pickled*> pop_items(std::size_t count) {
    std::vector<const Pickled*> items(count);
    std::generate(items.rbegin(), items.rend(), [&] { return pop(); });
    return items;
  }

  std::vector<const Pickled*> pop_to_mark() {
    const auto mark = std::find(stack_.rbegin(), stack_.rend(), nullptr);
    if (mark == stack_.rend()) damaged("ends a group that it never began");
    std::vector<const Pickled*> items = pop_items(mark - stack_.rbegin());
    stack_.pop_back();
    return items;
  }

  Pickled pop_call(Opcode opcode) {
    Pickled call{.kind = Kind::call, .calls_new = opcode != Opcode::reduce};
    if (opcode == Opcode::newobj_ex) call.keywords = pop();
    call.arguments = pop();
    call.callee = pop();
    if (call.arguments->kind != Kind::sequence) damaged("gives a call no tuple of arguments");
    return call;
  }

  /// A class may have its state set by a function of (object, state), whose result is then discarded.
  void discard(const Pickled& value) {
    if (value.kind != Kind::call || value.arguments->items.size() != 2 || stack_.empty()) return;
    if (stack_.back() == value.arguments->items[0]) stack_.back()->state = value.arguments->items[1];
  }

  bool extend(Kind kind, const std::vector<const Pickled*>& items) {
    Pickled& target = *top();
    if (target.kind != kind && target.kind != Kind::call) damaged("adds items to something that holds none");
    if (kind == Kind::dictionary && items.size() % 2 != 0) damaged("gives a key no value");
    std::vector<const Pickled*>& held = kind == Kind::dictionary ? target.pairs : target.items;
    held.insert(held.end(), items.begin(), items.end());
    return true;
  }

  ByteReader input_;
  Pickle pickle_;
  std::vector<Pickled*> stack_;
  std::map<std::size_t, Pickled*> memo_;
};

}  // namespace

Pickle parse_pickle(std::string_view bytes) { return Machine(bytes).run(); }

}  // namespace attnparity::inline base
