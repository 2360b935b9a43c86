#include "framework/core/parallel.hpp"

#include <fmt/format.h>
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>

#include "framework/core/error.hpp"

namespace attnparity {
namespace {

constexpr int max_threads = 1024;
std::atomic<int> requested_threads{0};

int available_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

class Job {
 public:
  Job(Index count, const std::function<void(Index)>& task) : count_(count), task_(task), failed_index_(count) {}

  void work() {
    for (Index index = next_++; index < count_; index = next_++) {
      try {
        task_(index);
      } catch (...) {
        next_ = count_;
        const std::lock_guard lock(failure_mutex_);
        if (index < failed_index_) failure_ = std::current_exception();
        failed_index_ = std::min(failed_index_, index);
      }
    }
  }

  void rethrow_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  Index count_;
  const std::function<void(Index)>& task_;
  std::atomic<Index> next_{0};
  std::mutex failure_mutex_;
  Index failed_index_;
  std::exception_ptr failure_;
};

class Pool {
 public:
  /// False, with nothing done, if another job has the pool.
  bool run(Job& job, int helpers) {
    std::unique_lock lock(mutex_);
    if (job_ != nullptr) return false;
    for (; threads_ < helpers; ++threads_) std::thread([this] { serve(); }).detach();
    job_ = &job;
    vacancies_ = helpers;
    lock.unlock();
    posted_.notify_all();
    job.work();
    lock.lock();
    vacancies_ = 0;
    finished_.wait(lock, [this] { return working_ == 0; });
    job_ = nullptr;
    return true;
  }

 private:
  [[noreturn]] void serve() {
    std::unique_lock lock(mutex_);
    while (true) {
      posted_.wait(lock, [this] { return vacancies_ > 0; });
      --vacancies_;
      ++working_;
      Job* job = job_;
      lock.unlock();
      job->work();
      lock.lock();
      if (--working_ == 0) finished_.notify_one();
    }
  }

  std::mutex mutex_;
  std::condition_variable posted_;
  std::condition_variable finished_;
  Job* job_ = nullptr;
  int threads_ = 0;
  int vacancies_ = 0;
  int working_ = 0;
};

/// Never destroyed, since its threads outlive main. A forked child has none of them, and starts a pool of its own.
Pool& pool() {
  static Pool* instance = [] {
    pthread_atfork(nullptr, nullptr, [] { instance = new Pool; });
    return new Pool;
  }();
  return *instance;
}

}  // namespace

int thread_count() {
  static const int cores = available_cores();
  const int requested = requested_threads;
  return requested > 0 ? requested : cores;
}

void set_thread_count(int count) {
  if (count < 0 || count > max_threads) {
    throw InputError(fmt::format("threads must be from 1 to {}, or 0 for every core, got {}", max_threads, count));
  }
  requested_threads = count;
}

void parallel_for(Index count, const std::function<void(Index)>& task) {
  Job job(count, task);
  const auto helpers = static_cast<int>(std::min<Index>(thread_count(), count) - 1);
  if (helpers <= 0 || !pool().run(job, helpers)) job.work();
  job.rethrow_failure();
}

}  // namespace attnparity
