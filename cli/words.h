// Command lines to show, or to parse again.
#pragma once
#include <string>
#include <vector>

namespace impel::cli {

using Words = std::vector<std::string>;

/// `words`, less some `flags`, and less some `options` and their values.
[[nodiscard]] Words without(const Words& words, const Words& flags, const Words& options);

/// Quoted where a shell needs it.
[[nodiscard]] std::string shell_line(const Words& words);

}  // namespace impel::cli
