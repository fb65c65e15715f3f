#include "console.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cctype>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "impel/error.h"

namespace impel::cli {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";
constexpr int64_t kNarrowestBar = 5;
constexpr int64_t kWidestBar = 30;

// A loader's thread may have a note, too.
std::atomic<bool> status_shown = false;
std::atomic<bool> silenced = false;

}  // namespace

void set_silent(bool silent) { silenced = silent; }
bool is_silent() { return silenced; }

void print_result(std::string_view line) { write_result(fmt::format("{}\n", line)); }

void write_result(std::string_view text) {
  if (silenced) return;
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw RunError("cannot write to standard output: " + std::generic_category().message(errno));
  }
}

void write_error(std::string_view text) {
  if (!silenced) std::fwrite(text.data(), 1, text.size(), stderr);
}

void print_note(std::string_view line) {
  const bool erase = status_shown.exchange(false);
  write_error(fmt::format("{}{}\n", erase ? kEraseLine : "", printable(line)));
}

void print_error(std::string_view message) { print_note(fmt::format("impel: {}", message)); }

void show_status(std::string_view line) {
  status_shown = true;
  write_error(fmt::format("{}{}", kEraseLine, line));
}

int terminal_columns() {
  const char* kind = std::getenv("TERM");
  if (isatty(STDERR_FILENO) == 0 || (kind != nullptr && std::string_view(kind) == "dumb")) return 0;
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

// A line that wrapped could not be redrawn, so the bar takes only what room is left.
std::string with_bar(const std::string& before, double share, const std::string& after) {
  const int64_t columns = terminal_columns() - 3;  // Leaves room for the "^C" of Ctrl-C.
  const int64_t room = columns - std::ssize(before) - std::ssize(after) - std::ssize(" [] ") + 1;
  if (room < kNarrowestBar) return (before + "  " + after).substr(0, std::max<int64_t>(columns, 0));
  const int64_t width = std::min(room, kWidestBar);
  const auto filled = static_cast<size_t>(share * static_cast<double>(width));
  return fmt::format("{} [{:-<{}}] {}", before, std::string(filled, '#'), width, after);
}

std::string printable(std::string_view text) {
  std::string result;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    result += std::iscntrl(byte) != 0 ? fmt::format("\\x{:02x}", byte) : std::string(1, c);
  }
  return result;
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string format_duration(double seconds) {
  if (seconds < 10) return fmt::format("{:.1f}s", seconds);
  const int64_t whole = std::llround(seconds);
  if (whole < 60) return fmt::format("{}s", whole);
  if (whole < 3600) return fmt::format("{}m{:02}s", whole / 60, whole % 60);
  return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
}

}  // namespace impel::cli
