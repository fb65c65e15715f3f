#pragma once

namespace impel::cli {

/// Makes a limit on file size a failed write, which is reported, rather than the end of the
/// process.
void survive_size_limits();

/// From now on Ctrl-C and SIGTERM only ask for a stop, and a second Ctrl-C exits at once.
void catch_stop_signals();

/// The signal that asked for a stop, or 0.
[[nodiscard]] int stop_signal();

/// The exit status of a process that `signal` stopped, by the shell's convention.
[[nodiscard]] constexpr int status_for(int signal) { return 128 + signal; }

}  // namespace impel::cli
