#include "cli/program.h"

#include <fcntl.h>
#include <pty.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <iterator>
#include <sstream>
#include <thread>
#include "jobs/journal.h"

namespace impel::test {
namespace {

bool read_more(int descriptor, std::string& text) {
  std::array<char, 4096> buffer{};
  const ssize_t size = read(descriptor, buffer.data(), buffer.size());
  if (size > 0) text.append(buffer.data(), size);
  return size > 0;
}

}  // namespace

Process::Process(const Path& folder, const std::string& arguments, const Launch& launch) {
  std::istringstream stream(launch.before + " impel " + arguments);
  std::vector<std::string> words{std::istream_iterator<std::string>(stream), {}};
  std::ranges::replace(words, "impel", IMPEL_PROGRAM);
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);

  // Results go to a file in memory, so that only one stream needs draining.
  out_ = memfd_create("out", MFD_CLOEXEC);
  std::array<int, 2> ends{};
  const int failed = launch.terminal ? openpty(&ends[0], &ends[1], nullptr, nullptr, nullptr)
                                     : pipe2(ends.data(), O_CLOEXEC);
  if (out_ < 0 || failed != 0) throw std::runtime_error("cannot make the program's streams");
  err_ = ends[0];
  // The smallest pipe, so that the program cannot run far ahead of the test that reads it.
  if (!launch.terminal) fcntl(err_, F_SETPIPE_SZ, 1);
  setenv("TERM", "xterm", 1);

  id_ = fork();
  if (id_ == 0) {
    dup2(out_, STDOUT_FILENO);
    dup2(ends[1], STDERR_FILENO);
    if (launch.file_size_limit) {
      const auto most = static_cast<rlim_t>(*launch.file_size_limit);
      const rlimit limit{most, most};
      setrlimit(RLIMIT_FSIZE, &limit);
    }
    if (chdir(folder.c_str()) == 0) execvp(argv[0], argv.data());
    _exit(127);
  }
  close(ends[1]);
  if (id_ < 0) throw std::runtime_error("cannot start the program");
}

Process::~Process() {
  if (id_ > 0) {
    send(SIGKILL);
    finish();
  }
  close(out_);
  close(err_);
}

void Process::send(int signal) const {
  if (id_ > 0) kill(id_, signal);
}

bool Process::wait_for(std::string_view text) {
  while (outcome_.err.find(text) == std::string::npos) {
    if (!read_more(err_, outcome_.err)) return false;
  }
  return true;
}

bool Process::wait_for_file(const Path& path) const {
  while (running() && !path_exists(path)) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return path_exists(path);
}

bool Process::running() const {
  siginfo_t ended{};
  return waitid(P_PID, id_, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid == 0;
}

Outcome Process::finish() {
  while (read_more(err_, outcome_.err)) {
  }
  int status = 0;
  waitpid(std::exchange(id_, -1), &status, 0);
  outcome_.status = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  lseek(out_, 0, SEEK_SET);
  while (read_more(out_, outcome_.out)) {
  }
  return outcome_;
}

std::map<std::string, std::string> files_in(const Path& folder) {
  std::map<std::string, std::string> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file() && !is_journal_file(entry))
      files[entry.path().lexically_relative(folder)] = contents_of(entry);
  }
  return files;
}

testing::Matcher<Outcome> refused(const std::string& cause, int status) {
  using testing::Field;
  return AllOf(Field("status", &Outcome::status, status), Field("out", &Outcome::out, ""),
               Field("err", &Outcome::err, testing::MatchesRegex("impel: [^\n]*\n")),
               Field("err", &Outcome::err, testing::HasSubstr(cause)));
}

void PrintTo(const Outcome& outcome, std::ostream* stream) {
  *stream << "status " << outcome.status << "\n" << outcome.out << outcome.err;
}

std::string picture(int label, int side, uint64_t seed, int channels) {
  std::string pixels;
  for (int y = 0; y < side; ++y) {
    for (int x = 0; x < side; ++x) {
      const int light = 2 * y / side * 2 + 2 * x / side == label ? 120 : 0;
      pixels.append(channels, static_cast<char>(light + random_bits(seed, y * side + x) % 100));
    }
  }
  return pixels;
}

std::string idx_file(const std::vector<int>& shape, const std::string& bytes) {
  std::string file{0, 0, 8, static_cast<char>(shape.size())};
  for (const int size : shape) {
    for (const int shift : {24, 16, 8, 0}) file += static_cast<char>(size >> shift);
  }
  return file + bytes;
}

void Program::SetUp() {
  Scratch::SetUp();
  put_set("data/train", 160, 1);
  put_set("data/t10k", 40, 2);
}

void Program::put_set(const std::string& prefix, int samples, uint64_t seed, int side) const {
  std::string images;
  std::string labels;
  for (int i = 0; i < samples; ++i) {
    images += picture(i % kClasses, side, random_bits(seed, i));
    labels += static_cast<char>(i % kClasses);
  }
  put(prefix + "-images-idx3-ubyte", idx_file({samples, side, side}, images));
  put(prefix + "-labels-idx1-ubyte", idx_file({samples}, labels));
}

void Program::set_byte(const Path& name, size_t position, char value) const {
  std::string bytes = contents_of(folder / name);
  bytes.at(position) = value;
  put(name, bytes);
}

Outcome Program::run(const std::string& arguments, const Launch& launch) const {
  return Process(folder, arguments, launch).finish();
}

std::string Program::succeed(const std::string& arguments) const {
  const Outcome outcome = run(arguments);
  EXPECT_EQ(outcome.status, 0) << arguments << "\n" << outcome.err;
  return outcome.out;
}

}  // namespace impel::test
