#pragma once
#include "ir/node.h"

namespace impel::detail {

/// One use of the thread's generator. Both are i64 scalars.
struct Draw {
  ir::Value key;
  ir::Value first_counter;
};

/// `per_sample` is how many numbers each sample of a batch takes, or 0 if it is not for a batch.
[[nodiscard]] Draw next_draw(int64_t per_sample);

/// f32 numbers in [0, 1).
[[nodiscard]] ir::Value uniform_values(const Shape& shape, const Draw& draw);

}  // namespace impel::detail
