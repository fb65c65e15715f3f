#pragma once
#include <nanobind/nanobind.h>

namespace impel::python {

/// `train`, `evaluate` and `plan`. Each adds its keywords to the module's `KEYWORDS`.
void bind_jobs(nanobind::module_& module);
/// `Model`, likewise.
void bind_model(nanobind::module_& module);

}  // namespace impel::python
