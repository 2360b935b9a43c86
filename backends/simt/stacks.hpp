#pragma once

#include <boost/context/stack_context.hpp>
#include <cstddef>

namespace attnparity::simt {

/// The stacks of one block's fibers, in one mapping whose pages cost memory only once they are touched.
class Stacks {
 public:
  explicit Stacks(std::size_t count);
  ~Stacks();
  Stacks(const Stacks&) = delete;
  Stacks& operator=(const Stacks&) = delete;

  /// A Boost.Context allocator that lends one of the stacks.
  struct Loan {
    boost::context::stack_context stack;

    boost::context::stack_context allocate() const { return stack; }
    void deallocate(boost::context::stack_context& /*stack*/) const {}
  };

  std::size_t size() const { return count_; }
  Loan operator[](std::size_t index) const;

 private:
  std::size_t count_;
  void* memory_;
};

}  // namespace attnparity::simt
