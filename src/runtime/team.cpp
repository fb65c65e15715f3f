#include "runtime/team.h"

#include <algorithm>

#include "base/fail.h"

namespace impel::runtime {
namespace {

class AbsentTeam final : public Team {
 public:
  explicit AbsentTeam(int ranks) { size = ranks; }

  int64_t start(std::span<const Transfer> transfers) override {
    if (is_absent()) fail("a function that is compiled for absent ranks can only be planned");
    for (const Transfer& each : transfers) {
      if (each.from != each.to) std::copy_n(each.from, each.count * size_of(each.dtype), each.to);
    }
    return 0;
  }
  Clock::time_point wait(int64_t /*ticket*/) override { return Clock::now(); }
  void abandon() noexcept override {}
  TeamPtr split(int /*stride*/, int count) override { return absent_team(count); }
  [[nodiscard]] std::chrono::duration<double> timeout() const override {
    return std::chrono::minutes(10);
  }
  [[nodiscard]] bool is_absent() const override { return size > 1; }
};

// Ranks that are absent are taken to say the same as this one.
template <class T>
std::vector<T> gather(Team& team, std::span<const T> own) {
  std::vector<T> all(own.size() * team.size);
  if (team.size == 1 || team.is_absent()) {
    for (size_t i = 0; i < all.size(); ++i) all[i] = own[i % own.size()];
  } else if (!own.empty()) {
    const Transfer transfer{ir::Exchange::AllGather, DType::U8, std::as_bytes(own).data(),
                            std::as_writable_bytes(std::span(all)).data(),
                            static_cast<int64_t>(own.size_bytes())};
    team.wait(team.start({&transfer, 1}));
  }
  return all;
}

}  // namespace

std::vector<std::string> Team::exchange(std::string_view text) {
  const size_t length = text.size();
  const std::vector<size_t> lengths = gather<size_t>(*this, {&length, 1});
  std::string padded(text);
  padded.resize(std::ranges::max(lengths));
  const std::vector<char> all = gather<char>(*this, padded);
  std::vector<std::string> texts;
  texts.reserve(lengths.size());
  for (const size_t each : lengths) {
    texts.emplace_back(all.data() + texts.size() * padded.size(), each);
  }
  return texts;
}

int64_t Team::largest(int64_t number) {
  return size == 1 ? number : std::ranges::max(gather<int64_t>(*this, {&number, 1}));
}

TeamPtr absent_team(int size) { return std::make_shared<AbsentTeam>(size); }

}  // namespace impel::runtime
