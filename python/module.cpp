// impel._core. The package around it, in impel/, has the signatures and the documentation.
#include <nanobind/stl/string_view.h>

#include "bindings.h"
#include "call.h"
#include "impel/commands.h"

namespace nb = nanobind;

NB_MODULE(_core, module) {
  module.attr("VERSION") = impel::version();
  module.attr("KEYWORDS") = nb::dict();

  // The last that is registered is tried first.
  const nb::exception<impel::Error> error(module, "Error");
  const nb::exception<impel::InternalError> internal_error(module, "InternalError", error);
  const nb::exception<impel::RunError> run_error(module, "RunError", error);
  const nb::exception<impel::Diverged> diverged(module, "Diverged", run_error);
  for (const nb::handle type : {nb::handle(error), nb::handle(internal_error),
                                nb::handle(run_error), nb::handle(diverged)}) {
    type.attr("__module__") = "impel";
  }

  nb::module_::import_("atexit").attr("register")(nb::cpp_function(impel::python::stop_all_calls));
  impel::python::bind_jobs(module);
  impel::python::bind_model(module);
}
