#include "backends/gpu/steps.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/format.h"
#include "ir/op_record.h"
#include "ir/region.h"

namespace impel::gpu {
namespace {

using compiler::Launch;

Ways ways_for(const Launch& launch, const Driver& driver, const Options& options) {
  if (!driver.has(&ModuleTable::plan_call)) return {};
  return library_ways(launch, {.architecture = driver.facts().architecture,
                               .tf32 = options.tf32,
                               .deterministic = options.deterministic});
}

// Of a product, such as "matmul of bf16[64, 784] and bf16[784, 256]".
std::string describe(const Launch& launch) {
  ir::Op op = launch.op;
  if (op == ir::Op::Fused) {
    if (const auto& product = ir::region_of(launch.attrs).product) op = product->op;
  }
  const auto type_of = [&](size_t i) {
    return TensorType{launch.inputs.at(i).dtype, launch.inputs[i].shape()};
  };
  return fmt::format("{} of {} and {}", ir::record(op).name, type_of(0), type_of(1));
}

}  // namespace

int64_t workspace_for(const Launch& launch, const Driver& driver, const Options& options) {
  return workspace_for(launch, ways_for(launch, driver, options));
}

int64_t workspace_for(const Launch& launch, const Ways& ways) {
  if (is_between_ranks(launch)) return 0;
  int64_t bytes = emit(launch).workspace_bytes;
  for (const Way& way : ways.ways) bytes = std::max(bytes, way.workspace_bytes);
  return bytes;
}

Steps::Steps(Device& device, const compiler::Plan& plan, const Options& options)
    : device_(device), plan_(plan) {
  size_t waits = 0;
  for (std::span<const Launch> rest = plan.launches; !rest.empty();) {
    const size_t count = count_joinable(plan, rest);
    if (rest.front().op == ir::Op::Collective) {
      const auto locate = [this](Place place) { return in_block(place); };
      steps_.emplace_back(CollectiveStep{collectives_.add(rest.front(), locate), false});
    } else if (rest.front().op == ir::Op::Wait) {
      steps_.emplace_back(CollectiveStep{waits++, true});
    } else if (count > 1 || !add_library_way(rest.front(), options)) {
      Emitted own = emit_joined(rest.first(count));
      for (KernelCode& code : own.kernels) add(std::move(code));
    }
    rest = rest.subspan(count);
    ends_.push_back({steps_.size(), plan.launches.size() - rest.size()});
  }
  kernels_ = device.kernels().find(std::exchange(texts_, {}));
  tables_ = device.upload(numbers_.data(), std::ssize(numbers_) * size_of(DType::I64));
  numbers_ = {};
  find_stretches();
  // Last, so that the ranks compile side by side and not in turn.
  if (Fallback* fallback = collectives_.connect()) fallbacks_.push_back(fallback);
}

void Steps::find_stretches() {
  for (size_t i = 0; i < steps_.size(); ++i) {
    if (std::holds_alternative<CollectiveStep>(steps_[i])) continue;
    if (stretches_.empty() || stretches_.back().end != i) stretches_.push_back({i, i});
    ++stretches_.back().end;
  }
}

bool Steps::add_library_way(const Launch& launch, const Options& options) {
  auto [ways, reason] = ways_for(launch, device_.driver(), options);
  const auto accepted = std::ranges::find_if(ways, [&, &first = reason](const Way& way) {
    const std::string refusal = refusal_of(way, options);
    if (first.empty()) first = refusal;
    return refusal.empty();
  });
  if (!reason.empty()) {
    const char* outcome = accepted == ways.end() ? "our own kernel" : "a slower library call";
    fallbacks_.push_back(&device_.fallback(describe(launch) + ", by " + outcome, reason));
  }
  if (accepted == ways.end()) return false;
  for (auto& step : accepted->steps) {
    if (const auto* call = std::get_if<CallStep>(&step)) {
      add(*call, options);
    } else {
      add(std::get<KernelCode>(std::move(step)));
    }
  }
  return true;
}

std::string Steps::refusal_of(const Way& way, const Options& options) const {
  for (const auto& step : way.steps) {
    const auto* call = std::get_if<CallStep>(&step);
    if (call == nullptr) continue;
    const std::string& refusal = device_.calls().find(*call, options.deterministic).refusal();
    if (!refusal.empty()) return refusal;
  }
  return "";
}

void Steps::add(KernelCode code) {
  KernelStep step{.kernel = texts_.size(), .table = std::ssize(numbers_), .groups = code.groups};
  for (const auto [buffer, slot] : code.buffers) {
    const Place place = in_block({buffer, code.table[slot]});
    code.table[slot] = place.offset;
    step.blocks.push_back(place.buffer);
  }
  if (code.checks) checked_axes_.emplace(step.table, *code.checks);
  numbers_.insert(numbers_.end(), code.table.begin(), code.table.end());
  texts_.push_back(std::move(code.text));
  steps_.emplace_back(std::move(step));
}

void Steps::add(const CallStep& step, const Options& options) {
  LibraryStep planned{.call = &device_.calls().find(step, options.deterministic),
                      .workspace = in_block(step.workspace)};
  for (const Place& operand : step.operands) planned.operands.push_back(in_block(operand));
  steps_.emplace_back(std::move(planned));
}

Place Steps::in_block(Place place) const {
  const int temporary = place.buffer - plan_.first_temporary();
  if (temporary < 0) return place;
  return {plan_.first_temporary(), place.offset + plan_.temporaries[temporary].offset};
}

void Steps::issue(std::span<void* const> blocks) { issue(blocks, 0, steps_.size()); }

void Steps::issue_stretch(std::span<void* const> blocks, size_t stretch) {
  issue(blocks, stretches_[stretch].first, stretches_[stretch].end);
}

void Steps::issue_around(std::span<void* const> blocks, FunctionRef<void(size_t stretch)> give) {
  size_t done = 0;
  for (size_t i = 0; i < stretches_.size(); ++i) {
    issue(blocks, std::exchange(done, stretches_[i].end), stretches_[i].first);
    give(i);
  }
  issue(blocks, done, steps_.size());
}

void Steps::issue_timed(std::span<void* const> blocks, std::span<double> seconds) {
  const Driver& driver = device_.driver();
  // A driver that cannot time its events is waited for after each, and timed by the host.
  const bool has_clock = driver.has(&ModuleTable::seconds_between);
  std::vector<Event> marks;
  std::vector<std::chrono::steady_clock::time_point> reached;
  const auto mark = [&] {
    marks.push_back(driver.mark(Queue::Work, has_clock));
    if (!has_clock) driver.wait(marks.back());
    reached.push_back(std::chrono::steady_clock::now());
  };
  mark();
  for (size_t first = 0; const End& end : ends_) {
    issue(blocks, std::exchange(first, end.step), end.step, true);
    mark();
  }
  driver.wait(marks.back());
  for (size_t i = 0, first = 0; i < ends_.size(); first = ends_[i++].launch) {
    double taken = std::chrono::duration<double>(reached[i + 1] - reached[i]).count();
    if (has_clock)
      driver.call(&ModuleTable::seconds_between, marks[i].get(), marks[i + 1].get(), &taken);
    const std::span<double> shares = seconds.subspan(first, ends_[i].launch - first);
    std::ranges::fill(shares, taken / static_cast<double>(shares.size()));
  }
  collectives_.read_times(seconds.subspan(plan_.launches.size()));
}

void Steps::issue(std::span<void* const> blocks, size_t first, size_t end, bool timed) {
  const auto address_of = [&](const Place& place) {
    return place.buffer < 0 ? runtime::Address{}
                            : runtime::Address{blocks[place.buffer], place.offset};
  };
  void* const numbers = device_.use(tables());
  for (const auto& step : std::span(steps_).subspan(first, end - first)) {
    if (const auto* own = std::get_if<KernelStep>(&step)) {
      arguments_.assign(1, numbers);
      for (const int block : own->blocks) arguments_.push_back(blocks[block]);
      device_.launch(kernels_[own->kernel], own->table, arguments_, own->groups);
    } else if (const auto* collective = std::get_if<CollectiveStep>(&step)) {
      const auto [number, waits] = *collective;
      waits ? collectives_.wait(number) : collectives_.start(number, blocks, timed);
    } else {
      const auto& [call, operands, workspace] = std::get<LibraryStep>(step);
      // A collective beside it would skew times whose outcome is remembered.
      if (call->will_time()) collectives_.wait_for_all();
      addresses_.clear();
      for (const Place& operand : operands) addresses_.push_back(address_of(operand));
      call->run(addresses_, address_of(workspace));
    }
  }
}

void Steps::count_fallbacks() const {
  for (Fallback* fallback : fallbacks_) ++fallback->count;
}

}  // namespace impel::gpu
