#include "models/weight_count.h"

namespace quire::models {
namespace {

std::uint64_t weights_in(const accel::Matrix& matrix) { return std::uint64_t(matrix.rows) * matrix.columns; }

std::uint64_t weights_in(const LanguageModelSpec& spec) {
  return count_weights(spec.linears) + weights_in(spec.lm_head);
}

std::uint64_t weights_in(const WhisperSpec& spec) {
  return count_weights(spec.encoder_linears) + weights_in(spec.language_model);
}

std::uint64_t weights_in(const ParakeetSpec& spec) { return count_weights(spec.linears); }
std::uint64_t weights_in(const TextEncoderSpec& spec) { return count_weights(spec.linears); }
std::uint64_t weights_in(const LastTokenSpec& spec) { return count_weights(spec.model.linears); }
std::uint64_t weights_in(const VitsSpec& /*spec*/) { return 0; }

}  // namespace

std::uint64_t count_weights(const accel::LinearSpec& linear) {
  std::uint64_t count = 0;
  for (const accel::Projection& part : linear.parts) count += weights_in(part.weight);
  return count;
}

std::uint64_t count_weights(const LinearSpecs& linears) {
  std::uint64_t count = 0;
  for (const accel::LinearSpec& linear : linears.specs) count += count_weights(linear);
  return count;
}

std::uint64_t count_weights(const Blueprint& blueprint) {
  return std::visit([](const auto& spec) { return weights_in(spec); }, blueprint);
}

}  // namespace quire::models
