#pragma once
#include <stdexcept>

namespace impel {

/// Everything Impel throws. A plain `Error` is a mistake in the caller's arguments or files, and
/// its message is one line that names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The request was sound but could not be carried out: memory or disk ran out, or training
/// diverged.
class RunError : public Error {
 public:
  using Error::Error;
};

/// A `cancelled` callback stopped work that has no partial result to give.
class Cancelled : public RunError {
 public:
  using RunError::RunError;
};

/// A bug in Impel.
class InternalError : public Error {
 public:
  using Error::Error;
};

}  // namespace impel
