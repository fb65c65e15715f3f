#include "backends/gpu/driver.h"

#include "backends/gpu/emit/prelude.h"
#include "base/fail.h"

namespace impel::gpu {

runtime::DeviceFacts facts_of(const ModuleTable& module, int index) {
  runtime::DeviceFacts facts;
  if (const runtime::Problem problem = module.describe(index, kGroupThreads, &facts)) {
    fail("{}", problem);
  }
  return facts;
}

std::string identity_of(const runtime::DeviceFacts& facts) {
  return fmt::format("{}, {} units, architecture {}, {}, module {}\n", facts.name.data(),
                     facts.compute_units, facts.architecture, facts.software.data(),
                     runtime::kModuleVersion);
}

Driver::Driver(std::string name, const ModuleTable& module, int index)
    : name_(std::move(name)), module_(module), facts_(facts_of(module, index)) {
  if (const runtime::Problem problem = module.open(index, &facts_, &handle_)) fail("{}", problem);
}

void Driver::check(runtime::Problem problem) const {
  if (is_stopped_) problem = why_stopped_.c_str();
  if (problem != nullptr) fail<RunError>("{}: {}", name_, problem);
}

void Driver::stop(const std::string& why) {
  if (is_stopped_) return;
  why_stopped_ = why;
  is_stopped_ = true;
}

Event Driver::mark(Queue queue, bool timed) const {
  void* event = nullptr;
  call(&ModuleTable::mark, queue, timed, &event);
  return {event, [this](void* own) { attempt(&ModuleTable::release_event, own); }};
}

bool Driver::is_reached(const Event& event) const {
  bool reached = true;
  if (event) call(&ModuleTable::is_reached, event.get(), &reached);
  return reached;
}

void Driver::wait(const Event& event) const {
  if (!is_reached(event)) call(&ModuleTable::wait, event.get());
}

}  // namespace impel::gpu
