#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "models/layers/linears.h"
#include "models/layers/mlp.h"

namespace quire::models {

// How a router's scores choose a token's experts, and weigh them.
struct Routing {
  enum class Scores { softmax, sigmoid };

  int chosen;
  Scores scores = Scores::softmax;
  bool renormalises = true;           // the chosen weights add up to 1
  std::vector<float> selection_bias;  // [experts], or empty; it has no part in the weights
  std::vector<float> weight_scales;   // [experts], or empty; applied last
};

// A feed-forward layer in which each token takes a few of many small Mlps. None of its linear layers adds to the
// residual stream.
struct MixtureOfExperts {
  LinearId router;  // a norm, then a score for each expert, and one more if the shared expert is gated
  Routing routing;
  accel::Norm norm;          // of the routed experts' input
  std::vector<Mlp> experts;  // without norms
  int expert_width;
  std::optional<accel::Norm> routed_post_norm;
  std::optional<Mlp> shared;  // that every token takes
  bool shared_is_gated = false;
  std::optional<accel::Norm> shared_post_norm;
};

// Computes such layers. A step's rows are grouped by expert, so that each expert's weights are read once.
class ExpertsPass {
 public:
  // Enough for `layer`, and for others that are no larger.
  ExpertsPass(accel::Allocator& allocator, const MixtureOfExperts& layer, int width, int max_tokens);

  // `inner` is scratch for the shared expert.
  void run(accel::Backend& backend, const LinearCalls& linears, const MixtureOfExperts& layer, accel::Rows input,
           accel::Rows inner, accel::Rows output);

 private:
  // One token's turn with one expert.
  struct Choice {
    int expert;
    float weight;
    int slot;  // its row in inner_ and results_
  };

  static void choose(const Routing& routing, std::span<const float> scores, std::span<Choice> choices);
  void group_by_expert(int experts, int chosen);
  void compute_grouped(accel::Backend& backend, const PackedLinears& linears, const MixtureOfExperts& layer, int rows);
  void compute_all(accel::Backend& backend, const ApplyLinear& linear, const MixtureOfExperts& layer,
                   accel::Rows scratch);
  void combine(accel::Backend& backend, const MixtureOfExperts& layer, accel::Rows output);

  std::unique_ptr<accel::Buffer> normed_;   // [rows][width]
  std::unique_ptr<accel::Buffer> scores_;   // [rows][experts + 1]
  std::unique_ptr<accel::Buffer> inner_;    // [slots][expert_width]
  std::unique_ptr<accel::Buffer> results_;  // [slots][width]
  std::vector<Choice> choices_;             // [rows][chosen], the best first
  std::vector<int> first_slots_;            // [experts + 1]
  std::vector<int> sources_;                // [slot]: the token's row
  std::vector<accel::RowGroup> groups_;
};

}  // namespace quire::models
