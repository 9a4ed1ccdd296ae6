#pragma once

#include <memory>
#include <span>

#include "models/decoder_pass.h"
#include "models/layers/lm_head.h"

// A decoder with its output head: a whole text model, or the second half of Whisper.
namespace quire::models {

// Before loading.
struct LanguageModelSpec {
  Decoder decoder;
  LinearSpecs linears;
  accel::Matrix lm_head;           // [vocabulary][width]
  std::optional<float> logit_cap;  // logits become cap x tanh(logit / cap)
};

// After loading. Nothing in it changes.
struct LanguageModel {
  Decoder decoder;
  LmHead lm_head;
  PackedLinears linears;
};

// Packs the weights as they are. On a Meter it reads none.
LanguageModel pack(accel::Allocator& allocator, LanguageModelSpec spec);

// The same, but weights that are rounded to integers are first fitted to the activations of `passage`, which is some
// ordinary text. With a cache that restores, nothing is read or run.
LanguageModel calibrate_and_pack(accel::Backend& backend, LanguageModelSpec spec, execution::KvMode mode,
                                 std::span<const Token> passage, PackedCache& cache);

// The same, for a model whose head is not used. It takes the linears out of `spec`.
PackedLinears calibrate_and_pack_decoder(accel::Backend& backend, LanguageModelSpec& spec, execution::KvMode mode,
                                         std::span<const Token> passage, PackedCache& cache);

// The two halves of a step, and their scratch. The model must outlive it.
class LanguageModelPass {
 public:
  static constexpr int kMaxLogitRows = 16;

  LanguageModelPass(accel::Allocator& allocator, const LanguageModel& model);

  int max_tokens() const { return decoder_pass_.max_tokens(); }
  Bytes host_bytes() const { return decoder_pass_.host_bytes(); }

  // As DecoderPass::run().
  std::span<const float> forward(accel::Backend& backend, const DecoderBatch& batch);
  // Of at most kMaxLogitRows states. Each row must then go through LmHead::add_exact_terms(), on any thread.
  accel::HostRows compute_logits(accel::Backend& backend, std::span<const float> states);

 private:
  const LanguageModel& model_;
  DecoderPass decoder_pass_;
  std::unique_ptr<accel::Buffer> centred_states_;  // [kMaxLogitRows][width]
  std::unique_ptr<accel::Buffer> logits_;          // [kMaxLogitRows][vocabulary]
};

}  // namespace quire::models
