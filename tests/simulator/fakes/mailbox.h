// How the ranks of a fake communicator meet: by files in the temporary folder, so that they may be
// in one process or in several. In each round, every rank sends one letter to all.
#pragma once
#include <string>
#include <vector>

namespace impel::simulator {

class Mailbox {
 public:
  Mailbox(std::string id, int rank, int size);

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

  /// Whether this rank's letter of the round has been sent.
  [[nodiscard]] bool has_sent() const { return !own_.empty(); }
  /// `call` describes what this rank does, which must be what they all do.
  void send(const std::string& call, std::string_view data);
  /// How many of the others' letters of the round have come.
  [[nodiscard]] int count_arrived() const;
  [[nodiscard]] bool have_all_arrived() const { return count_arrived() == size_ - 1; }
  /// Ends the round, and gives each rank's data. Refuses if their calls differ.
  [[nodiscard]] std::vector<std::string> collect();
  /// Takes back what is unread of the round.
  void clear() const;

 private:
  [[nodiscard]] std::string path_of(int from, int to) const;

  std::string prefix_;
  int rank_;
  int size_;
  int round_ = 0;
  std::string own_;
};

}  // namespace impel::simulator
