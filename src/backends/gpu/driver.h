#pragma once
#include <atomic>
#include <memory>
#include <string>

#include "runtime/module_table.h"

namespace impel::gpu {

using runtime::ModuleTable;
using runtime::Queue;

/// A place in a queue. A null one has been reached.
using Event = std::shared_ptr<void>;

/// Throws `Error` if the device is of no use.
[[nodiscard]] runtime::DeviceFacts facts_of(const ModuleTable& module, int index);

/// What must be the same for something cached to hold.
[[nodiscard]] std::string identity_of(const runtime::DeviceFacts& facts);

/// A module's calls for one device. Each of its failures is thrown as a `RunError`.
class Driver {
 public:
  /// Throws `Error` if the device cannot be opened.
  Driver(std::string name, const ModuleTable& module, int index);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const runtime::DeviceFacts& facts() const { return facts_; }
  [[nodiscard]] std::string identity() const { return identity_of(facts_); }

  template <class Function>
  [[nodiscard]] bool has(Function ModuleTable::* function) const {
    return module_.*function != nullptr;
  }

  template <class Function, class... Args>
  void call(Function ModuleTable::* function, Args... args) const {
    check(attempt(function, args...));
  }

  /// For a call that cannot fail, or whose failure can be borne.
  template <class Function, class... Args>
  auto attempt(Function ModuleTable::* function, Args... args) const {
    return (module_.*function)(handle_, args...);
  }

  void check(runtime::Problem problem) const;

  /// From then on every `call` throws, in any thread. One thread at a time may stop it.
  void stop(const std::string& why);
  [[nodiscard]] bool is_stopped() const { return is_stopped_; }
  /// The first reason given, once it is stopped.
  [[nodiscard]] const std::string& why_stopped() const { return why_stopped_; }

  [[nodiscard]] Event mark(Queue queue, bool timed = false) const;
  [[nodiscard]] bool is_reached(const Event& event) const;
  void wait(const Event& event) const;

 private:
  std::string name_;
  const ModuleTable& module_;
  void* handle_ = nullptr;
  runtime::DeviceFacts facts_;
  std::atomic<bool> is_stopped_ = false;
  std::string why_stopped_;
};

}  // namespace impel::gpu
