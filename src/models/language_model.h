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
  bool is_tied = false;            // the head is the table of embeddings
};

// After loading. Nothing in it changes.
struct LanguageModel {
  Decoder decoder;
  LmHead lm_head;
  PackedLinears linears;
  bool is_tied;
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
  accel::Rows forward(accel::Backend& backend, DecoderBatch batch);

  // Null unless the backend keeps whole steps.
  accel::DeviceHead* device_head() const { return device_head_.get(); }
  // Where the logits of at most kMaxLogitRows states go.
  accel::Rows logit_rows(int count) const { return {.buffer = logits_.get(), .first = 0, .count = count}; }
  // Fills those, where there is no device_head(). Each row must then go through LmHead::add_exact_terms().
  void compute_logits(accel::Backend& backend, accel::Rows states);

 private:
  const LanguageModel& model_;
  DecoderPass decoder_pass_;
  std::unique_ptr<accel::DeviceHead> device_head_;
  std::unique_ptr<accel::Buffer> centred_states_;  // [kMaxLogitRows][width], or null beside a device_head_
  std::unique_ptr<accel::Buffer> logits_;          // [kMaxLogitRows][vocabulary]
};

}  // namespace quire::models
