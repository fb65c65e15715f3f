// Training steps of the usual kinds of network, which are compiled and never run.
#pragma once
#include <string>

#include "impel/compile.h"

namespace impel::test {

struct Network {
  std::string name;
  Function step;
  std::vector<TensorType> arguments;

  [[nodiscard]] ProgramInfo plan(const CompileOptions& options = {}) const {
    return compile(step, options).plan(arguments);
  }
};

Network mlp();
Network cnn();
Network residual_network(int blocks);
Network u_net();
Network transformer(int layers, bool clip);

}  // namespace impel::test
