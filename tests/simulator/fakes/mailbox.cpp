#include "simulator/fakes/mailbox.h"

#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <sstream>
#include <utility>

#include "simulator/fakes/card.h"

namespace impel::simulator {

Mailbox::Mailbox(std::string id, int rank, int size)
    : prefix_(std::move(id)), rank_(rank), size_(size) {
  const char* folder = std::getenv("TMPDIR");
  prefix_ = fmt::format("{}/{}", folder == nullptr ? "/tmp" : folder, prefix_);
}

std::string Mailbox::path_of(int from, int to) const {
  return fmt::format("{}.{}.{}-{}", prefix_, round_, from, to);
}

void Mailbox::send(const std::string& call, std::string_view data) {
  own_ = call + '\0';
  own_ += data;
  for (int to = 0; to < size_; ++to) {
    if (to == rank_) continue;
    const std::string path = path_of(rank_, to);
    const std::string partial = path + ".partial";
    const bool written = (std::ofstream(partial, std::ios::binary) << own_ << std::flush).good();
    require(written && std::rename(partial.c_str(), path.c_str()) == 0, "cannot write {}", path);
  }
}

int Mailbox::count_arrived() const {
  int count = 0;
  for (int from = 0; from < size_; ++from) {
    count += from != rank_ && access(path_of(from, rank_).c_str(), F_OK) == 0 ? 1 : 0;
  }
  return count;
}

std::vector<std::string> Mailbox::collect() {
  std::vector<std::string> letters(size_, std::exchange(own_, {}));
  for (int from = 0; from < size_; ++from) {
    if (from == rank_) continue;
    const std::string path = path_of(from, rank_);
    letters[from] = (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
    std::remove(path.c_str());
  }
  ++round_;
  const auto call_in = [](const std::string& letter) {
    return letter.substr(0, letter.find('\0'));
  };
  const std::string first = call_in(letters[0]);
  for (int from = 0; from < size_; ++from) {
    const std::string call = call_in(letters[from]);
    require(call == first, "the ranks' calls differ: rank 0 makes {}, and rank {} makes {}", first,
            from, call);
    letters[from].erase(0, call.size() + 1);
  }
  return letters;
}

void Mailbox::clear() const {
  for (int other = 0; other < size_; ++other) {
    std::remove(path_of(rank_, other).c_str());
    std::remove(path_of(other, rank_).c_str());
  }
}

}  // namespace impel::simulator
