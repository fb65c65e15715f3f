#include "runtime/program.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/format.h"

namespace impel::runtime {

Program::Program(ir::Graph graph, const Backend& backend, const compiler::PipelineOptions& options)
    : plan_(compiler::build_plan(
          std::move(graph), backend.target(),
          [&](const compiler::Launch& launch) { return backend.workspace_bytes(launch); },
          options)),
      executable_(backend.load(plan_)),
      memory_(backend.memory()),
      memory_bytes_(backend.target().memory_bytes),
      cache_bytes_(backend.target().cache_bytes),
      buffers_(plan_.first_temporary() + plan_.temporaries.size()) {
  std::set<std::pair<int, std::string_view>> counted;
  for (const PackedInput* packed : executable_->packed_inputs()) {
    if (counted.emplace(packed->input, packed->form).second) packed_bytes_ += packed->bytes;
  }
}

void Program::check_fits() const {
  const int64_t inputs = total_bytes(plan_.inputs) + packed_bytes_;
  const int64_t results = total_bytes(plan_.results);
  const int64_t needed = inputs + results + plan_.arena_bytes;
  if (needed <= memory_bytes_) return;
  fail<RunError>(
      "this program needs {} of memory ({} for variables and arguments, {} for intermediate "
      "values and {} for results), but the device has {}",
      format_bytes(needed), format_bytes(inputs), format_bytes(plan_.arena_bytes),
      format_bytes(results), format_bytes(memory_bytes_));
}

size_t Program::timings() const {
  return plan_.launches.size() +
         std::ranges::count(plan_.launches, ir::Op::Collective, &compiler::Launch::op);
}

void Program::run(std::span<double> seconds) {
  const auto execute = [&] {
    return seconds.empty() ? executable_->run(buffers_) : executable_->run_timed(buffers_, seconds);
  };
  if (memory_ != nullptr) return execute();
  const Arena::Lease lease(plan_.arena_bytes);
  arena_ = lease.arena();
  auto buffer = buffers_.begin() + plan_.first_temporary();
  for (const compiler::Temporary& temporary : plan_.temporaries) {
    *buffer++ = lease.data() + temporary.offset;
  }
  execute();
}

void Program::release_arena() {
  arena_.reset();
  executable_->release_arena();
}

int64_t total_bytes(std::span<const TensorType> types) {
  int64_t bytes = 0;
  for (const TensorType& type : types) bytes += type.bytes();
  return bytes;
}

}  // namespace impel::runtime
