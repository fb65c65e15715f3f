// Runs the real program, on small data sets made for the purpose.
#pragma once
#include <sys/types.h>

#include <map>
#include <optional>

#include "formats/scratch.h"

namespace impel::test {

struct Outcome {
  int status = 0;  ///< The exit status, or minus the signal that ended the process.
  std::string out;
  std::string err;
};

struct Launch {
  std::optional<int64_t> file_size_limit;
  bool terminal = false;  ///< Whether standard error is one.
  std::string before;     ///< A command that starts it, such as mpirun.
};

/// `impel` with `arguments`, which are split at spaces, started in `folder`. Any word "impel"
/// stands for the program.
class Process {
 public:
  Process(const Path& folder, const std::string& arguments, const Launch& launch = {});
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  void send(int signal) const;
  /// Reads standard error until it holds `text`. False if it ends first.
  bool wait_for(std::string_view text);
  /// Waits until `path` exists. False if the process ends first.
  [[nodiscard]] bool wait_for_file(const Path& path) const;
  [[nodiscard]] bool running() const;
  /// What has been read of it so far.
  [[nodiscard]] const std::string& error_output() const { return outcome_.err; }
  Outcome finish();

 private:
  pid_t id_ = -1;
  int out_ = -1;
  int err_ = -1;
  Outcome outcome_;
};

/// Every file below `folder`, by its path from there, but for a run's figures and report.
std::map<std::string, std::string> files_in(const Path& folder);

/// Matches an outcome with `status`, no result, and one line of error that holds `cause`.
testing::Matcher<Outcome> refused(const std::string& cause, int status = 2);

void PrintTo(const Outcome& outcome, std::ostream* stream);

inline constexpr int kClasses = 4;

/// Noise, with the quarter that `label` names brighter: [side, side, channels].
std::string picture(int label, int side, uint64_t seed, int channels = 1);

std::string idx_file(const std::vector<int>& shape, const std::string& bytes);

/// A scratch folder with 160 training and 40 test pictures of 8x8 in "data".
class Program : public Scratch {
 protected:
  void SetUp() override;

  void put_set(const std::string& prefix, int samples, uint64_t seed, int side = 8) const;
  void set_byte(const Path& name, size_t position, char value) const;

  [[nodiscard]] Outcome run(const std::string& arguments, const Launch& launch = {}) const;
  /// Gives standard output, and fails the test unless the status is 0.
  std::string succeed(const std::string& arguments) const;
};

}  // namespace impel::test
