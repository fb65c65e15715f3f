#pragma once
#include <algorithm>

#include "impel/nn/module.h"

namespace impel::nn {

template <class T>
struct NamedLayer {
  std::string name;
  T* layer;
};

/// The modules of type `T` in and below `model`, in the order of `visit`, each by its first name.
template <class T>
[[nodiscard]] std::vector<NamedLayer<T>> find_layers(Module& model) {
  struct Finder final : Visitor {
    void parameter(std::string_view /*name*/, Variable& /*variable*/) override {}
    void buffer(std::string_view /*name*/, Variable& /*variable*/) override {}
    void child(std::string_view name, Module& module) override {
      const size_t length = path.size();
      path.append(path.empty() || name.empty() ? "" : ".").append(name);
      auto* layer = dynamic_cast<T*>(&module);
      if (layer != nullptr && std::ranges::count(found, layer, &NamedLayer<T>::layer) == 0) {
        found.push_back({path, layer});
      }
      module.visit(*this);
      path.resize(length);
    }

    std::string path;
    std::vector<NamedLayer<T>> found;
  };
  Finder finder;
  finder.child("", model);
  return std::move(finder.found);
}

}  // namespace impel::nn
