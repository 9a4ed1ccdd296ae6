#include "runtime/embedding/pack_planner.h"

#include <algorithm>
#include <cmath>

#include "models/embedding/text_encoder_pass.h"

namespace quire::runtime {

bool PackPlanner::needs_refining(const models::EncoderInput& input) {
  constexpr std::size_t kMostDifferentTokens = 6;
  Tokens different;
  for (const Token token : input.tokens) {
    if (std::ranges::count(different, token) == 0) different.push_back(token);
    if (different.size() > kMostDifferentTokens) return false;
  }
  return true;
}

std::size_t PackPlanner::inputs_in_pack(std::span<const models::EncoderInput> inputs) {
  using Pass = models::TextEncoderPass;
  const std::size_t most = std::min<std::size_t>(inputs.size(), Pass::kPackInputs);
  std::size_t tokens = inputs.front().tokens.size();
  const bool refined = needs_refining(inputs.front());
  std::size_t count = 1;
  for (; count < most; ++count) {
    tokens += inputs[count].tokens.size();
    if (tokens > Pass::kPackTokens || needs_refining(inputs[count]) != refined) break;
  }
  return count;
}

// Costs are counted in int8 multiplications.
int PackPlanner::stages_for(std::span<const models::EncoderInput> pack) const {
  constexpr double kStageCostPerThread = 5e8;
  constexpr double kFloatCost = 4;
  const double width = shape_.width;
  const double linear_cost = (is_integer(precision_) ? 1 : kFloatCost) * width * (4 * width + 2 * shape_.ffn_width);
  double layer_cost = 0;
  int tokens = 0;
  for (const models::EncoderInput& input : pack) {
    const auto length = static_cast<double>(input.tokens.size());
    layer_cost += length * (linear_cost + kFloatCost * 2 * length * width);
    tokens += static_cast<int>(input.tokens.size());
  }
  const double stages = std::ceil(layer_cost * shape_.layers / (kStageCostPerThread * threads_));
  return static_cast<int>(std::min<double>(stages, models::TextEncoderPass::parts_for(shape_, tokens, threads_)));
}

}  // namespace quire::runtime
