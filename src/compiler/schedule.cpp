// List scheduling. Launches keep their order, except that one that takes no more memory than it
// frees goes as soon as it can. That is what updates a parameter right after its gradient.
//
// Where launches that are neighbours can be joined, updates wait for one another instead, and the
// casts of weights go with the first of them. Both are in buckets, to bound what is alive at once.
//
// Collectives go strictly in turn, so that ranks with unlike batches still agree on their order.
#include <algorithm>
#include <deque>
#include <ranges>
#include <set>
#include <unordered_set>

#include "compiler/aliasing.h"
#include "compiler/passes.h"
#include "ir/layout.h"
#include "ir/op_record.h"
#include "ir/region.h"

namespace impel::compiler {
namespace {

using namespace ir;

// Lets scalars, such as an optimiser's corrections, move ahead for the launches that wait on them.
// An optimiser has some for each parameter.
constexpr int64_t kNegligibleBytes = 256;
constexpr int64_t kNegligibleInUpdate = 64 << 10;

// A launch that goes through this much takes many times as long as it does to start.
constexpr int64_t kBucketBytes = 32 << 20;

struct Task {
  NodePtr node;
  Values reads;  // Distinct, and not views.
  std::vector<int> followers;
  int inputs_pending = 0;
  std::vector<int> writes;  // The updates that it makes in place.
  bool taken = false;
  bool urgent = false;  // Whether it is a collective that starts early, or prepares one.
  int next_in_turn = -1;
};

struct Readers {
  std::vector<int> tasks;
  int pending = 0;
};

Timing timing_of(const Node& node) {
  return node.op == Op::Collective ? node.get<CollectiveAttrs>().timing : Timing::InTurn;
}

bool starts_early(const Node& node) {
  return timing_of(node) == Timing::Early || timing_of(node) == Timing::Streamed;
}

bool is_map_kernel(const Node& node) {
  if (node.op != Op::Fused) return false;
  return region_of(node.attrs).kind == Region::Kind::Map && !region_of(node.attrs).product;
}

bool is_plain_update(const Task& task) {
  return task.node->phase == Phase::Update && is_map_kernel(*task.node) && !task.writes.empty() &&
         task.followers.empty();
}

bool only_casts_an_input(const Task& task) {
  if (!is_map_kernel(*task.node)) return false;
  const std::vector<Instruction>& body = region_of(task.node->attrs).body;
  return body.size() == 2 && body[1].fn == Fn::Cast && task.reads[0]->op == Op::Input;
}

class Scheduler {
 public:
  Scheduler(Graph& graph, bool joins) : graph_(graph), joins_(joins) {
    std::unordered_map<const Node*, int> task_of;
    for (const NodePtr& node : graph.nodes) {
      if (!is_computed(node->op)) continue;
      task_of[node.get()] = static_cast<int>(tasks_.size());
      add_task(node, task_of);
    }
    line_up_collectives();
    for (const Value& output : graph.outputs()) outputs_.insert(base_of(output));
    for (int u = 0; u < std::ssize(graph.updates); ++u) {
      Update& update = graph.updates[u];
      const Value& value = base_of(update.value);
      update.in_place = may_overwrite(value, graph.inputs[update.input]);
      if (!update.in_place) continue;
      const int writer = task_of.at(value.node.get());
      tasks_[writer].writes.push_back(u);
      writers_[graph.inputs[update.input]] = writer;
    }
  }

  std::vector<NodePtr> run() {
    for (int t = 0; t < std::ssize(tasks_); ++t) reconsider(t);
    std::vector<NodePtr> order;
    while (order.size() < tasks_.size()) {
      const std::vector<int> chosen = choose();
      for (const int next : chosen) tasks_[next].taken = true;
      for (const int next : chosen) {
        order.push_back(tasks_[next].node);
        finish(next);
      }
    }
    return order;
  }

 private:
  void line_up_collectives() {
    std::vector<int> line;
    for (int t = static_cast<int>(tasks_.size()) - 1; t >= 0; --t) {
      Task& task = tasks_[t];
      const bool leads_to_one =
          std::ranges::any_of(task.followers, [&](int other) { return tasks_[other].urgent; });
      task.urgent = starts_early(*task.node) || (task.node->phase == Phase::Update && leads_to_one);
      if (task.node->op == Op::Collective) line.push_back(t);
    }
    std::ranges::sort(line, {}, [&](int t) { return tasks_[t].node->get<CollectiveAttrs>().turn; });
    for (size_t i = 1; i < line.size(); ++i) {
      tasks_[line[i - 1]].next_in_turn = line[i];
      ++tasks_[line[i]].inputs_pending;
    }
  }

  // The tasks to run next, one after another.
  std::vector<int> choose() {
    while (ready_.empty() && !unread_.empty()) let_readers_go();
    if (ready_.empty() && held_.empty()) give_up_in_place(*blocked_.begin());
    if (ready_.empty() || held_bytes_ >= kBucketBytes) {
      std::vector<int> bucket(held_.begin(), held_.end());
      held_.clear();
      held_bytes_ = 0;
      return bucket;
    }
    const int next = free_.empty() ? *ready_.begin() : *free_.begin();
    return joins_ && only_casts_an_input(tasks_[next]) ? bucket_of_casts() : std::vector{next};
  }

  std::vector<int> bucket_of_casts() {
    std::vector<int> bucket;
    int64_t bytes = 0;
    for (const int t : ready_) {
      if (!only_casts_an_input(tasks_[t])) continue;
      bytes += tasks_[t].node->types[0].bytes();
      if (bytes > kBucketBytes && !bucket.empty()) break;
      bucket.push_back(t);
    }
    return bucket;
  }

  void hold(int t) {
    if (!held_.insert(t).second) return;
    for (const Value& read : tasks_[t].reads) {
      if (is_computed(read->op)) held_bytes_ += read.type().bytes();
    }
  }

  void add_task(const NodePtr& node, const std::unordered_map<const Node*, int>& task_of) {
    const int self = static_cast<int>(tasks_.size());
    Task task{.node = node};
    for (const Value& input : node->inputs) {
      const Value& base = base_of(input);
      Readers& readers = readers_[base];
      if (!readers.tasks.empty() && readers.tasks.back() == self) continue;
      readers.tasks.push_back(self);
      ++readers.pending;
      task.reads.push_back(base);
      if (!is_computed(base->op)) continue;
      tasks_[task_of.at(base.node.get())].followers.push_back(self);
      ++task.inputs_pending;
    }
    tasks_.push_back(std::move(task));
  }

  // Whether others have yet to read the old value that `update` replaces.
  bool must_wait(const Task& task, int update) {
    const Value& variable = graph_.inputs[graph_.updates[update].input];
    return readers_[variable].pending > std::ranges::count(task.reads, variable);
  }

  // What the arena holds after the task, less what it holds before.
  int64_t growth(const Task& task) {
    int64_t bytes = 0;
    for (const Value& output : outputs_of(task.node)) {
      if (!outputs_.contains(output) && readers_.contains(output)) bytes += output.type().bytes();
    }
    for (const Value& read : task.reads) {
      const bool dies = readers_[read].pending == 1 && !outputs_.contains(read);
      if (dies && is_computed(read->op)) bytes -= read.type().bytes();
    }
    return bytes;
  }

  void reconsider(int t) {
    const Task& task = tasks_[t];
    if (task.taken || task.inputs_pending > 0) return;
    if (std::ranges::any_of(task.writes, [&](int update) { return must_wait(task, update); })) {
      blocked_.insert(t);
      return;
    }
    blocked_.erase(t);
    if (joins_ && is_plain_update(task)) return hold(t);
    ready_.insert(t);
    const bool updates = task.node->phase == Phase::Update;
    if (task.urgent || growth(task) <= (updates ? kNegligibleInUpdate : kNegligibleBytes)) {
      free_.insert(t);
    }
  }

  // Breaks a cycle, such as a swap of two variables: the new value waits in the arena instead.
  void give_up_in_place(int t) {
    Task& task = tasks_[t];
    std::erase_if(task.writes, [&](int update) {
      graph_.updates[update].in_place = !must_wait(task, update);
      return !graph_.updates[update].in_place;
    });
    reconsider(t);
  }

  void finish(int t) {
    const Task& task = tasks_[t];
    ready_.erase(t);
    free_.erase(t);
    for (const Value& read : task.reads) --readers_[read].pending;
    for (const Value& read : task.reads) {
      const Readers& readers = readers_[read];
      if (readers.pending > 1) continue;
      for (const int reader : readers.tasks) reconsider(reader);
      if (const auto writer = writers_.find(read); writer != writers_.end()) {
        reconsider(writer->second);
      }
    }
    if (task.next_in_turn >= 0) pass_to({task.next_in_turn});
    const Timing timing = timing_of(*task.node);
    if (timing == Timing::InTurn || timing == Timing::OnDemand) return pass_to(task.followers);
    while (timing == Timing::Streamed && !unread_.empty()) let_readers_go();
    unread_.push_back(t);
  }

  void let_readers_go() {
    pass_to(tasks_[unread_.front()].followers);
    unread_.pop_front();
  }

  void pass_to(const std::vector<int>& followers) {
    for (const int follower : followers) {
      --tasks_[follower].inputs_pending;
      reconsider(follower);
    }
  }

  Graph& graph_;
  bool joins_;
  std::vector<Task> tasks_;
  std::unordered_map<Value, Readers> readers_;
  std::unordered_map<Value, int> writers_;
  std::unordered_set<Value> outputs_;
  // Of the tasks whose inputs are computed: those that may run, the ones among them that take no
  // memory, and those that wait to overwrite a variable.
  std::set<int> ready_;
  std::set<int> free_;
  std::set<int> blocked_;
  // Updates that could run, and what they keep alive.
  std::set<int> held_;
  int64_t held_bytes_ = 0;
  std::deque<int> unread_;  // Collectives whose readers are kept back, to leave them time.
};

// The launches, each after the views and leaves that it is the first to need.
std::vector<NodePtr> with_views(const std::vector<NodePtr>& launches, const Values& outputs) {
  std::vector<NodePtr> nodes;
  std::unordered_set<const Node*> placed;
  const auto place = [&](const Values& values) {
    for (const Value& value : values) {
      const auto first = std::ssize(nodes);
      for (const Value* x = &value; placed.insert(x->node.get()).second; x = (*x)->inputs.data()) {
        nodes.push_back(x->node);
        if (is_leaf((*x)->op)) break;
      }
      std::reverse(nodes.begin() + first, nodes.end());
    }
  };
  for (const NodePtr& launch : launches) {
    place(launch->inputs);
    placed.insert(launch.get());
    nodes.push_back(launch);
  }
  place(outputs);
  return nodes;
}

}  // namespace

Graph schedule(const Graph& graph, const Target& target) {
  Graph scheduled = graph;
  scheduled.nodes = with_views(Scheduler(scheduled, target.joins_updates).run(), graph.outputs());
  return scheduled;
}

}  // namespace impel::compiler
