#include "ir/ops/records.h"

namespace impel::ir {

const OpRecord input_op{.name = "input", .infer = [](const Values&, const Attrs& attrs) {
                          return Types{std::get<TensorType>(attrs)};
                        }};

const OpRecord data_op{.name = "data", .infer = [](const Values&, const Attrs& attrs) {
                         return Types{std::get<DataAttrs>(attrs).source->type};
                       }};

const OpRecord constant_op{.name = "constant", .infer = [](const Values&, const Attrs& attrs) {
                             return Types{std::get<ConstantAttrs>(attrs).type};
                           }};

const OpRecord iota_op{.name = "iota", .infer = [](const Values&, const Attrs& attrs) {
                         return Types{{DType::I64, std::get<Shape>(attrs)}};
                       }};

}  // namespace impel::ir
