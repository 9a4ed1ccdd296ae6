#pragma once

#include <memory>
#include <vector>

#include "base/token.h"
#include "models/parakeet/parakeet.h"

namespace quire::models {

struct Emission {
  Token token;
  int frame;     // of the encoder's output
  int duration;  // the frames until the next step, which may be 0
  float logprob;
};

// Greedy search with a token-and-duration transducer. Each step chooses a token or a blank, and how far to move on.
class TransducerPass {
 public:
  TransducerPass(accel::Allocator& allocator, const Transducer& model);

  void start(accel::Backend& backend, const PackedLinears& linears, accel::Rows encoded);
  // Takes the steps at the frames before `end`, and appends what they emit.
  void search_up_to(accel::Backend& backend, const PackedLinears& linears, int end, std::vector<Emission>& emissions);

 private:
  void predict_after(accel::Backend& backend, const PackedLinears& linears, Token token);
  Emission choose(accel::Backend& backend, const PackedLinears& linears);

  const Transducer& model_;
  std::unique_ptr<accel::Buffer> frames_;  // the encoder's, projected
  std::unique_ptr<accel::Buffer> states_;  // the token's embedding, and then each LSTM layer's output
  std::unique_ptr<accel::Buffer> gates_;
  std::unique_ptr<accel::Buffer> prediction_;
  std::unique_ptr<accel::Buffer> joint_;
  std::unique_ptr<accel::Buffer> scores_;
  std::vector<float> cells_;  // [LSTM layer][width]
  int frame_ = 0;
  int tokens_in_frame_ = 0;
};

}  // namespace quire::models
