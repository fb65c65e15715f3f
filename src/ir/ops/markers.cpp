// Ops that steer differentiation, and the user's own.
#include "ir/ops/records.h"

namespace impel::ir {
namespace {

Values pass_gradient(const Node& /*node*/, const Values& /*y*/, const Values& dy) { return dy; }

Values pass_through(const Values& in, const Attrs& /*attrs*/) { return in; }

const CustomRule& rule_of(const Attrs& attrs) {
  return *std::get<std::shared_ptr<const CustomRule>>(attrs);
}

Values custom_outputs(const Values& in, const Attrs& attrs) {
  return {in.begin() + static_cast<ptrdiff_t>(rule_of(attrs).inputs), in.end()};
}

Types infer_custom(const Values& in, const Attrs& attrs) {
  return types_of(custom_outputs(in, attrs));
}

Values custom_gradient(const Node& node, const Values& y, const Values& dy) {
  const CustomRule& rule = rule_of(node.attrs);
  Values inputs = node.inputs;
  inputs.resize(rule.inputs);
  Values grads = rule.backward(inputs, y, dy);
  if (grads.size() != inputs.size()) {
    fail("{}: its backward function gave {} gradients for {} inputs", rule.name, grads.size(),
         inputs.size());
  }
  for (size_t i = 0; i < grads.size(); ++i) {
    if (grads[i] && is_float(inputs[i].dtype()) && grads[i].type() != inputs[i].type()) {
      fail("{}: its backward function gave {} for input {}, which is {}", rule.name,
           grads[i].type(), i, inputs[i].type());
    }
  }
  return grads;
}

Types infer_host(const Values& /*in*/, const Attrs& attrs) {
  return std::get<std::shared_ptr<const HostCall>>(attrs)->outputs;
}

Values host_gradient(const Node& node, const Values& /*y*/, const Values& /*dy*/) {
  fail("{} has no gradient: wrap it in custom_op, or in stop_gradient",
       node.get<std::shared_ptr<const HostCall>>()->name);
}

}  // namespace

const OpRecord mark_op{"mark", same_as_input, pass_gradient, nullptr, pass_through};
const OpRecord stop_gradient_op{"stop_gradient", same_as_input, nullptr, nullptr, pass_through};
const OpRecord custom_op{"custom", infer_custom, custom_gradient, nullptr, custom_outputs};
const OpRecord host_op{"host", infer_host, host_gradient};

}  // namespace impel::ir
