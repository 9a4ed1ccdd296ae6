#include "models/layers/experts.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "accel/vector_math.h"
#include "models/layers/host_rows.h"

namespace quire::models {
namespace {

float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

}  // namespace

ExpertsPass::ExpertsPass(accel::Allocator& allocator, const MixtureOfExperts& layer, int width, int max_tokens)
    : normed_(allocator.allocate(max_tokens, width)),
      scores_(allocator.allocate(max_tokens, static_cast<int>(layer.experts.size()) + 1)),
      inner_(allocator.allocate(max_tokens * layer.routing.chosen, layer.expert_width)),
      results_(allocator.allocate(max_tokens * layer.routing.chosen, width)) {}

void ExpertsPass::run(accel::Backend& backend, const LinearCalls& linears, const MixtureOfExperts& layer,
                      accel::Rows input, accel::Rows inner, accel::Rows output) {
  const int rows = input.count;
  const std::size_t chosen = layer.routing.chosen;
  linears.apply(layer.router, input, first_rows(scores_, rows));
  const accel::HostRows scores = backend.read(first_rows(scores_, rows));
  const accel::HostRows hidden = backend.read(input);
  const accel::HostRows normed = backend.overwrite(first_rows(normed_, rows));
  choices_.resize(rows * chosen);
  for_each_row(backend, rows, [&](int row) {
    backend.math().normalize(layer.norm, hidden[row], normed[row]);
    choose(layer.routing, {scores[row], layer.experts.size()}, std::span(choices_).subspan(row * chosen, chosen));
  });
  group_by_expert(static_cast<int>(layer.experts.size()), layer.routing.chosen);
  if (linears.packed != nullptr) {
    compute_grouped(backend, *linears.packed, layer, rows);
  } else {
    compute_all(backend, linears.apply, layer, output);
  }
  if (layer.shared) {
    linears.apply(layer.shared->ffn_up, input, inner);
    linears.apply(layer.shared->ffn_down, inner, output);
  }
  combine(backend, layer, output);
}

void ExpertsPass::choose(const Routing& routing, std::span<const float> scores, std::span<Choice> choices) {
  const bool by_sigmoid = routing.scores == Routing::Scores::sigmoid;
  thread_local std::vector<std::pair<float, int>> ranked;  // the merit's negative, and the expert
  ranked.clear();
  for (int expert = 0; expert < std::ssize(scores); ++expert) {
    const float bias = routing.selection_bias.empty() ? 0 : routing.selection_bias[expert];
    ranked.emplace_back(-(by_sigmoid ? sigmoid(scores[expert]) : scores[expert]) - bias, expert);
  }
  std::ranges::partial_sort(ranked, ranked.begin() + std::ssize(choices));

  const float best = scores[ranked.front().second];
  const auto weight_of = [&](float score) { return by_sigmoid ? sigmoid(score) : std::exp(score - best); };
  for (std::size_t rank = 0; rank < choices.size(); ++rank)
    choices[rank] = {.expert = ranked[rank].second, .weight = weight_of(scores[ranked[rank].second])};
  float total = 0;
  if (routing.renormalises) {
    constexpr float kSigmoidEpsilon = 1e-6F;
    for (const Choice& choice : choices) total += choice.weight;
    if (by_sigmoid) total += kSigmoidEpsilon;
  } else if (by_sigmoid) {
    total = 1;
  } else {
    for (const float score : scores) total += weight_of(score);
  }
  for (Choice& choice : choices) {
    choice.weight /= total;
    if (!routing.weight_scales.empty()) choice.weight *= routing.weight_scales[choice.expert];
  }
}

// A counting sort.
void ExpertsPass::group_by_expert(int experts, int chosen) {
  first_slots_.assign(experts + 1, 0);
  for (const Choice& choice : choices_) ++first_slots_[choice.expert];
  std::partial_sum(first_slots_.begin(), first_slots_.end(), first_slots_.begin());
  sources_.resize(choices_.size());
  for (int index = static_cast<int>(choices_.size()) - 1; index >= 0; --index) {
    Choice& choice = choices_[index];
    --first_slots_[choice.expert];
    choice.slot = first_slots_[choice.expert];
    sources_[choice.slot] = index / chosen;
  }
}

void ExpertsPass::compute_grouped(accel::Backend& backend, const PackedLinears& linears, const MixtureOfExperts& layer,
                                  int rows) {
  const auto groups_of = [&](LinearId Mlp::*part) -> std::span<const accel::RowGroup> {
    groups_.clear();
    for (std::size_t expert = 0; expert < layer.experts.size(); ++expert) {
      const int first = first_slots_[expert];
      const int count = first_slots_[expert + 1] - first;
      if (count > 0)
        groups_.push_back({.linear = &linears[layer.experts[expert].*part], .first = first, .count = count});
    }
    return groups_;
  };
  const int slots = static_cast<int>(sources_.size());
  backend.grouped_linear(groups_of(&Mlp::ffn_up), sources_, first_rows(normed_, rows), first_rows(inner_, slots));
  backend.grouped_linear(groups_of(&Mlp::ffn_down), {}, first_rows(inner_, slots), first_rows(results_, slots));
}

// For calibration: every expert sees every row, so that none is fitted to a few rows or to none.
void ExpertsPass::compute_all(accel::Backend& backend, const ApplyLinear& linear, const MixtureOfExperts& layer,
                              accel::Rows scratch) {
  const int rows = scratch.count;
  for (std::size_t expert = 0; expert < layer.experts.size(); ++expert) {
    linear(layer.experts[expert].ffn_up, first_rows(normed_, rows), first_rows(inner_, rows));
    linear(layer.experts[expert].ffn_down, first_rows(inner_, rows), scratch);
    const accel::HostRows all = backend.read(scratch);
    const accel::HostRows results = backend.write(first_rows(results_, static_cast<int>(sources_.size())));
    for (int slot = first_slots_[expert]; slot < first_slots_[expert + 1]; ++slot)
      std::copy_n(all[sources_[slot]], results_->columns(), results[slot]);
  }
}

// `output` holds the shared expert's result, if there is one. A row adds its experts in its own order of merit.
void ExpertsPass::combine(accel::Backend& backend, const MixtureOfExperts& layer, accel::Rows output) {
  const accel::VectorMath& math = backend.math();
  const std::size_t width = results_->columns();
  const std::size_t chosen = layer.routing.chosen;
  const accel::HostRows scores = backend.read(first_rows(scores_, output.count));
  const accel::HostRows results = backend.write(first_rows(results_, static_cast<int>(sources_.size())));
  const accel::HostRows totals = backend.write(output);
  for_each_row(backend, output.count, [&](int row) {
    const std::span<const Choice> choices = std::span(choices_).subspan(row * chosen, chosen);
    const std::span<float> routed(results[choices.front().slot], width);
    math.scale(routed, choices.front().weight);
    for (const Choice& choice : choices.subspan(1)) math.add_scaled(routed, results[choice.slot], choice.weight);
    if (layer.routed_post_norm) math.normalize(*layer.routed_post_norm, routed.data(), routed.data());
    if (layer.shared_post_norm) math.normalize(*layer.shared_post_norm, totals[row], totals[row]);
    if (layer.shared)
      math.add_scaled(routed, totals[row], layer.shared_is_gated ? sigmoid(scores[row][layer.experts.size()]) : 1);
    std::ranges::copy(routed, totals[row]);
  });
}

}  // namespace quire::models
