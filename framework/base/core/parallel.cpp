#include "framework/base/core/parallel.hpp"

#include <fmt/format.h>
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <ctime>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

#include "framework/base/core/error.hpp"
#include "framework/base/core/interruption.hpp"
#include "framework/base/core/openmp_team.hpp"

namespace attnparity::inline base {
namespace {

constexpr int max_threads = 1024;
std::atomic<int> requested_threads{0};

int available_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

/// Whether one run_interruptibly call should stop. Any thread may ask; only the one that made it asks the hook.
class Watch {
 public:
  static constexpr std::chrono::milliseconds period{50};

  explicit Watch(const std::function<bool()>& should_stop) : should_stop_(should_stop) {}

  bool stopped() {
    if (!stopped_ && std::this_thread::get_id() == owner_ && now() >= next_poll_) {
      next_poll_ = std::chrono::nanoseconds::max();  // The hook must not be entered twice.
      stopped_ = should_stop_();
      next_poll_ = now() + period;
    }
    return stopped_;
  }

 private:
  /// Right to a few milliseconds, and several times cheaper than steady_clock.
  static std::chrono::nanoseconds now() {
    timespec time{};
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  }

  const std::function<bool()>& should_stop_;
  std::thread::id owner_ = std::this_thread::get_id();
  std::chrono::nanoseconds next_poll_ = now() + period;
  std::atomic<bool> stopped_{false};
};

thread_local Watch* current_watch = nullptr;

class WatchScope {
 public:
  explicit WatchScope(Watch* watch) : outer_(std::exchange(current_watch, watch)) {}
  WatchScope(const WatchScope&) = delete;
  WatchScope& operator=(const WatchScope&) = delete;
  ~WatchScope() { current_watch = outer_; }

 private:
  Watch* outer_;
};

bool interrupted() { return current_watch != nullptr && current_watch->stopped(); }

class Job {
 public:
  Job(Index count, const std::function<void(Index)>& task) : count_(count), task_(task), failed_index_(count) {}

  void work() {
    const WatchScope scope(watch_);
    for (Index index = next_++; index < count_; index = next_++) {
      try {
        throw_if_interrupted();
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
  Watch* watch_ = current_watch;
  std::atomic<Index> next_{0};
  std::mutex failure_mutex_;
  Index failed_index_;
  std::exception_ptr failure_;
};

/// Waking a thread takes longer than many a loop does, so a thread looks out for a while before it sleeps.
void spin_until(std::unique_lock<std::mutex>& lock, const auto& is_ready) {
  using Clock = std::chrono::steady_clock;
  lock.unlock();
  const Clock::time_point end = Clock::now() + std::chrono::microseconds(200);
  while (!is_ready() && Clock::now() < end) std::this_thread::yield();
  lock.lock();
}

class Pool {
 public:
  explicit Pool(bool may_borrow) : may_borrow_(may_borrow) {}

  /// False, with nothing done, if another job has the pool.
  bool run(Job& job, int helpers) {
    std::unique_lock lock(mutex_);
    if (job_ != nullptr) return false;
    job_ = &job;
    vacancies_ = helpers;
    lock.unlock();
    const auto take_part = [&, owner = std::this_thread::get_id()] {
      if (std::this_thread::get_id() == owner) return lead();
      std::unique_lock own_lock(mutex_);
      if (job_ == &job && vacancies_ > 0) help(own_lock);
    };
    if (may_borrow_ && run_on_openmp_team(thread_count(), take_part)) return true;
    while (threads_ < helpers && start_thread()) ++threads_;
    posted_.notify_all();
    lead();
    return true;
  }

 private:
  /// The job is done without the threads that the system refuses.
  bool start_thread() try {
    std::thread([this] { serve(); }).detach();
    return true;
  } catch (const std::exception&) {
    return false;
  }

  void lead() {
    job_->work();
    std::unique_lock lock(mutex_);
    vacancies_ = 0;
    spin_until(lock, [this] { return working_ == 0; });
    while (!finished_.wait_for(lock, Watch::period, [this] { return working_ == 0; })) {
      lock.unlock();
      interrupted();  // On behalf of the helpers, whose tasks may hold loops of their own.
      lock.lock();
    }
    job_ = nullptr;
  }

  void help(std::unique_lock<std::mutex>& lock) {
    --vacancies_;
    ++working_;
    Job* job = job_;
    lock.unlock();
    job->work();
    lock.lock();
    if (--working_ == 0) finished_.notify_one();
  }

  [[noreturn]] void serve() {
    std::unique_lock lock(mutex_);
    while (true) {
      spin_until(lock, [this] { return vacancies_ > 0; });
      posted_.wait(lock, [this] { return vacancies_ > 0; });
      help(lock);
    }
  }

  bool may_borrow_;
  std::mutex mutex_;
  std::condition_variable posted_;
  std::condition_variable finished_;
  Job* job_ = nullptr;
  int threads_ = 0;                 ///< Only the job's owner reads it.
  std::atomic<int> vacancies_ = 0;  ///< These two change under the mutex.
  std::atomic<int> working_ = 0;
};

/// Never destroyed, since its threads outlive main. A forked child has none of them, and starts a pool of its own.
Pool& pool() {
  static Pool* instance = [] {
    pthread_atfork(nullptr, nullptr, [] { instance = new Pool(/*may_borrow=*/false); });
    return new Pool(/*may_borrow=*/true);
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

void run_interruptibly(const std::function<void()>& work, const std::function<bool()>& should_stop) {
  Watch watch(should_stop);
  const WatchScope scope(&watch);
  work();
}

void throw_if_interrupted() {
  if (interrupted()) throw Interrupted();
}

void parallel_for(Index count, const std::function<void(Index)>& task) {
  Job job(count, task);
  const auto helpers = static_cast<int>(std::min<Index>(thread_count(), count) - 1);
  if (helpers <= 0 || !pool().run(job, helpers)) job.work();
  job.rethrow_failure();
}

}  // namespace attnparity::inline base
