// Standard output holds results, and standard error everything else.
#pragma once
#include <cstdint>
#include <string>
#include <string_view>

#include "base/format.h"

namespace impel::cli {

/// Whether all that follows is dropped, as on every rank but the first.
void set_silent(bool silent);
[[nodiscard]] bool is_silent();

/// Throws `RunError` if the line cannot be written.
void print_result(std::string_view line);

/// Likewise for part of a line, which is shown at once.
void write_result(std::string_view text);

/// Never fails: a run outlives its terminal.
void write_error(std::string_view text);

/// Writes one line to standard error, in place of the status line if there is one.
void print_note(std::string_view line);
/// The same, after "impel: ".
void print_error(std::string_view message);

/// Replaces the terminal's last line, until the next note.
void show_status(std::string_view line);

/// The width of standard error, or 0 unless it is a terminal that can redraw a line.
[[nodiscard]] int terminal_columns();

/// A status line with a bar that is `share` full between the two texts, cut to the terminal's
/// width.
[[nodiscard]] std::string with_bar(const std::string& before, double share,
                                   const std::string& after);

/// `text` with control characters spelt out, so that a file's name cannot break a line.
[[nodiscard]] std::string printable(std::string_view text);

/// "1 step" or "2 steps".
[[nodiscard]] std::string counted(int64_t count, std::string_view noun);
/// "4.2s", "3m05s" or "2h10m".
[[nodiscard]] std::string format_duration(double seconds);

}  // namespace impel::cli
