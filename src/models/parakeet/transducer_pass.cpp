#include "models/parakeet/transducer_pass.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "models/layers/host_rows.h"

namespace quire::models {

TransducerPass::TransducerPass(accel::Allocator& allocator, const Transducer& model)
    : model_(model),
      frames_(allocator.allocate(Conformer::kMostFrames, model.width)),
      states_(allocator.allocate(1 + static_cast<int>(model.lstm.size()), model.width)),
      gates_(allocator.allocate(1, 4 * model.width)),
      prediction_(allocator.allocate(1, model.width)),
      joint_(allocator.allocate(1, model.width)),
      scores_(allocator.allocate(1, model.vocabulary() + static_cast<int>(model.durations.size()))) {}

void TransducerPass::start(accel::Backend& backend, const PackedLinears& linears, accel::Rows encoded) {
  backend.refined_linear(linears[model_.encoder_proj], encoded, first_rows(frames_, encoded.count));
  const accel::HostRows states = backend.overwrite(first_rows(states_, states_->rows()));
  std::fill(states[0], states[states_->rows()], 0.F);
  cells_.assign(model_.lstm.size() * model_.width, 0);
  frame_ = 0;
  tokens_in_frame_ = 0;
  predict_after(backend, linears, model_.blank);
}

void TransducerPass::search_up_to(accel::Backend& backend, const PackedLinears& linears, int end,
                                  std::vector<Emission>& emissions) {
  while (frame_ < end) {
    const Emission step = choose(backend, linears);
    const bool is_blank = step.token == model_.blank;
    if (!is_blank) {
      emissions.push_back(step);
      predict_after(backend, linears, step.token);
      ++tokens_in_frame_;
    }
    const bool must_move = is_blank || tokens_in_frame_ == model_.most_tokens_in_frame;
    const int moves = std::max(step.duration, must_move ? 1 : 0);
    if (moves > 0) tokens_in_frame_ = 0;
    frame_ += moves;
  }
}

void TransducerPass::predict_after(accel::Backend& backend, const PackedLinears& linears, Token token) {
  const accel::VectorMath& math = backend.math();
  const std::size_t width = model_.width;
  const auto state = [&](int row) { return accel::Rows{.buffer = states_.get(), .first = row, .count = 1}; };
  const accel::Rows gates = first_rows(gates_, 1);
  model_.embed_tokens.read(token, 1, backend.overwrite(state(0)).data);
  const auto layers = static_cast<int>(model_.lstm.size());
  for (int layer = 0; layer < layers; ++layer) {
    linears.apply(backend, model_.lstm[layer].from_input, state(layer), gates);
    linears.apply(backend, model_.lstm[layer].from_hidden, state(layer + 1), gates);
    // In PyTorch's order.
    float* input_gate = backend.write(gates).data;
    const float* forget_gate = input_gate + width;
    const std::span candidate(input_gate + 2 * width, width);
    const float* output_gate = input_gate + 3 * width;
    const std::span cell(&cells_[layer * width], width);
    const std::span hidden(backend.overwrite(state(layer + 1)).data, width);
    math.soft_cap(candidate, 1);
    math.gate_by_sigmoid(candidate, input_gate);
    math.gate_by_sigmoid(cell, forget_gate);
    math.add(cell, candidate.data(), 0);
    std::ranges::copy(cell, hidden.begin());
    math.soft_cap(hidden, 1);
    math.gate_by_sigmoid(hidden, output_gate);
  }
  linears.apply(backend, model_.decoder_proj, state(layers), first_rows(prediction_, 1));
}

Emission TransducerPass::choose(accel::Backend& backend, const PackedLinears& linears) {
  const accel::VectorMath& math = backend.math();
  const float* encoded = backend.read({.buffer = frames_.get(), .first = frame_, .count = 1}).data;
  const float* predicted = backend.read(first_rows(prediction_, 1)).data;
  float* joint = backend.overwrite(first_rows(joint_, 1)).data;
  for (int at = 0; at < model_.width; ++at) joint[at] = std::max(encoded[at] + predicted[at], 0.F);
  backend.refined_linear(linears[model_.head], first_rows(joint_, 1), first_rows(scores_, 1));

  const float* scores = backend.read(first_rows(scores_, 1)).data;
  const std::span tokens(scores, model_.vocabulary());
  const std::span durations(scores + tokens.size(), model_.durations.size());
  const float best = math.maximum(tokens);
  const auto chosen = std::ranges::find(tokens, best);
  if (chosen == tokens.end() || !std::isfinite(best)) fail(Fault::internal, "the model's scores are not numbers");
  return {.token = static_cast<Token>(chosen - tokens.begin()),
          .frame = frame_,
          .duration = model_.durations[std::ranges::max_element(durations) - durations.begin()],
          .logprob = -std::log(math.exp_sum(tokens, best, 1, nullptr))};
}

}  // namespace quire::models
