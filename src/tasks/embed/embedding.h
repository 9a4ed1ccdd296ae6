#pragma once

#include <span>
#include <vector>

namespace quire::tasks {

struct EmbeddingForm {
  int dimensions;  // the leading ones of the model's vector
  bool unit_length;
};

// One text's embedding, from the vectors of its windows: [windows][the model's dimensions]. With several, it is their
// mean. They hold the same number of tokens to within one, so none is given more weight.
std::vector<float> embedding_of(std::span<const float> vectors, std::size_t windows, EmbeddingForm form);

}  // namespace quire::tasks
