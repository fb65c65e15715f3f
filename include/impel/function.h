// How `compile` and `value_and_grad` take any function of tensors: one whose parameters are each a
// `Tensor` or a single `Tensors`, and which returns a `Tensor`, `Tensors` or nothing.
#pragma once
#include <functional>
#include <type_traits>
#include <utility>

#include "impel/tensor.h"

namespace impel {

/// The form that every such function is brought to.
using Function = std::function<Tensors(const Tensors&)>;

namespace detail {

template <class Result, class... Args>
struct Signature {
  using ResultType = std::remove_cvref_t<Result>;
  static constexpr bool kTakesList =
      sizeof...(Args) == 1 && (std::is_same_v<std::remove_cvref_t<Args>, Tensors> && ...);
  static constexpr size_t kArity = sizeof...(Args);
};

template <class Result, class... Args>
Signature<Result, Args...> signature(const std::function<Result(Args...)>&);

template <class F>
using SignatureOf = decltype(signature(std::function(std::declval<F>())));

void check_arity(size_t expected, size_t given);

template <class F>
auto call_with(F& function, const Tensors& arguments) {
  if constexpr (SignatureOf<F>::kTakesList) {
    return function(arguments);
  } else {
    check_arity(SignatureOf<F>::kArity, arguments.size());
    return [&]<size_t... I>(std::index_sequence<I...>) {
      return function(arguments[I]...);
    }(std::make_index_sequence<SignatureOf<F>::kArity>{});
  }
}

template <class F>
Function to_function(F function) {
  return [function = std::move(function)](const Tensors& arguments) mutable -> Tensors {
    if constexpr (std::is_void_v<typename SignatureOf<F>::ResultType>) {
      call_with(function, arguments);
      return {};
    } else {
      return Tensors{call_with(function, arguments)};
    }
  };
}

}  // namespace detail
}  // namespace impel
