#include "backends/gpu/collectives.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"

namespace impel::gpu {
namespace {

ir::Exchange exchange_of(const ir::Attrs& attrs) {
  return std::get<ir::CollectiveAttrs>(attrs).exchange;
}

runtime::Collective collective_for(ir::Exchange exchange) {
  switch (exchange) {
    case ir::Exchange::AllReduce: return runtime::Collective::AllReduce;
    case ir::Exchange::ReduceScatter: return runtime::Collective::ReduceScatter;
    case ir::Exchange::AllGather: return runtime::Collective::AllGather;
    case ir::Exchange::Broadcast: return runtime::Collective::Broadcast;
  }
  fail<InternalError>("there is no exchange {}", static_cast<int>(exchange));
}

}  // namespace

size_t Collectives::add(const compiler::Launch& launch, FunctionRef<Place(Place)> in_block) {
  Item& item = items_.emplace_back(Item{&launch.attrs, {}});
  for (size_t i = 0; i < launch.inputs.size(); ++i) {
    const compiler::Operand& from = launch.inputs[i];
    const compiler::Operand& to = launch.outputs[i];
    if (from.shape().elements() == 0) continue;
    const int64_t width = size_of(from.dtype);
    item.pieces.push_back({in_block({from.buffer, from.layout.offset * width}),
                           in_block({to.buffer, to.layout.offset * width}),
                           from.shape().elements() * width, to.shape().elements() * width,
                           from.dtype});
  }
  return items_.size() - 1;
}

Fallback* Collectives::connect() {
  Fallback* fallback = nullptr;
  for (Item& item : items_) {
    runtime::Team& team = runtime::team_of(*item.attrs);
    if (team.is_absent()) fail("a function that is compiled for absent ranks can only be planned");
    if (!device_.driver().has(&ModuleTable::open_link)) continue;
    Link& link = device_.links().of(team);
    if (link.refusal.empty()) {
      item.link = &link;
    } else {
      fallback = &device_.fallback("collectives of one rank, by copies", link.refusal);
    }
  }
  return fallback;
}

void Collectives::start(size_t number, std::span<void* const> blocks, bool timed) {
  Item& item = items_[number];
  parts_.clear();
  for (const auto& [from, to, from_bytes, to_bytes, dtype] : item.pieces) {
    parts_.push_back({{blocks[from.buffer], from.offset},
                      {blocks[to.buffer], to.offset},
                      std::min(from_bytes, to_bytes) / size_of(dtype),
                      dtype});
  }
  const runtime::Team& team = runtime::team_of(*item.attrs);
  if (item.link == nullptr) {
    const auto start = runtime::Team::Clock::now();
    team.size == 1 ? copy(item) : pass_through_host(item);
    item.seconds = std::chrono::duration<double>(runtime::Team::Clock::now() - start).count();
    return;
  }
  item.link->timeout = team.timeout();
  item.ready = device_.driver().mark(Queue::Work, timed);
  item.over = device_.links().start(*item.link, collective_for(exchange_of(*item.attrs)), parts_,
                                    item.ready, timed);
  item.is_under_way = true;
}

void Collectives::copy(const Item& item) const {
  for (size_t i = 0; i < parts_.size(); ++i) {
    const auto& [from, to, count, dtype] = parts_[i];
    if (from.block == to.block && from.offset == to.offset) continue;
    device_.driver().call(&ModuleTable::copy, to, from, item.pieces[i].to_bytes);
  }
}

void Collectives::pass_through_host(const Item& item) {
  const Driver& driver = device_.driver();
  driver.wait(driver.mark(Queue::Work));
  std::vector<std::vector<std::byte>> memory;
  std::vector<runtime::Transfer> transfers;
  for (size_t i = 0; i < parts_.size(); ++i) {
    const Piece& piece = item.pieces[i];
    std::byte* const from = memory.emplace_back(piece.from_bytes).data();
    std::byte* const to =
        piece.to_bytes == piece.from_bytes ? from : memory.emplace_back(piece.to_bytes).data();
    driver.call(&ModuleTable::download, from, parts_[i].from, piece.from_bytes);
    transfers.push_back({exchange_of(*item.attrs), piece.dtype, from, to, parts_[i].count});
  }
  runtime::Team& team = runtime::team_of(*item.attrs);
  try {
    team.wait(team.start(transfers));
  } catch (...) {
    team.abandon();
    throw;
  }
  for (size_t i = 0; i < parts_.size(); ++i) {
    device_.overwrite(parts_[i].to, transfers[i].to, item.pieces[i].to_bytes);
  }
}

void Collectives::wait(size_t number) {
  Item& item = items_[number];
  if (item.is_under_way) device_.driver().call(&ModuleTable::order, Queue::Work, item.over.get());
  item.is_under_way = false;
}

void Collectives::wait_for_all() {
  for (size_t number = 0; number < items_.size(); ++number) wait(number);
}

void Collectives::abandon() noexcept {
  for (Item& item : items_) {
    if (!std::exchange(item.is_under_way, false)) continue;
    if (runtime::team_of(*item.attrs).size > 1) {
      device_.links().abort("the ranks are out of step, since one failed in mid-exchange");
    }
    device_.driver().attempt(&ModuleTable::order, Queue::Work, item.over.get());
  }
}

void Collectives::read_times(std::span<double> seconds) const {
  for (size_t i = 0; i < items_.size(); ++i) {
    const Item& item = items_[i];
    seconds[i] = item.seconds;
    if (item.link == nullptr) continue;
    device_.driver().call(&ModuleTable::seconds_between, item.ready.get(), item.over.get(),
                          &seconds[i]);
  }
}

}  // namespace impel::gpu
