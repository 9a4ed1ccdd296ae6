#include "tasks/embed/embedding.h"

#include <algorithm>
#include <cmath>

namespace quire::tasks {
namespace {

// A vector of zeros stays as it is.
void scale_to_unit_length(std::span<float> vector) {
  constexpr double kLeastLength = 1e-12;
  double squares = 0;
  for (const double value : vector) squares += value * value;
  const double factor = 1 / std::max(std::sqrt(squares), kLeastLength);
  for (float& value : vector) value = static_cast<float>(value * factor);
}

}  // namespace

std::vector<float> embedding_of(std::span<const float> vectors, std::size_t windows, EmbeddingForm form) {
  std::vector<float> mean(form.dimensions);
  for (std::size_t window = 0; window < windows; ++window) {
    const std::span<const float> kept = vectors.subspan(window * (vectors.size() / windows), mean.size());
    std::vector<float> vector(kept.begin(), kept.end());
    if (form.unit_length) scale_to_unit_length(vector);
    if (windows == 1) return vector;
    for (std::size_t at = 0; at < mean.size(); ++at) mean[at] += vector[at] / static_cast<float>(windows);
  }
  if (form.unit_length) scale_to_unit_length(mean);
  return mean;
}

}  // namespace quire::tasks
