#pragma once

#include <functional>
#include <vector>

#include "models/whisper.h"
#include "runtime/decoder_runner.h"
#include "runtime/model_runner.h"

namespace quire::runtime {

// Every policy that it serves must be a WindowPolicy.
class WhisperRunner final : public ModelRunner {
 public:
  enum class Stage { encoder, decoder, lm_head, idle };

  WhisperRunner(accel::Backend& backend, models::WhisperEncoder encoder, models::PackedLinears encoder_linears,
                models::LanguageModel model, execution::KvMode mode, models::WeightFiles files);

  batch::ModelTraits traits() const override;
  batch::BlockStores stores() override { return decoder_.stores(); }
  void encode(const batch::EncoderSlice& slice) override;
  void decode(std::span<const batch::Chunk> chunks) override;

  // These two are for diagnostics, while the engine has no work for this model.

  // The observer is told, on the engine's thread, of each stage as it begins.
  void observe_stages(std::function<void(Stage)> observer) { observer_ = std::move(observer); }
  // Of the latest window: [positions][width].
  std::vector<float> encoder_output() const { return encoder_pass_.output(backend_); }

 private:
  void enter(Stage stage) const;

  accel::Backend& backend_;
  const models::WhisperEncoder encoder_;
  const models::PackedLinears encoder_linears_;
  DecoderRunner decoder_;
  models::WhisperEncoderPass encoder_pass_;
  std::vector<models::SequenceInput> inputs_;
  std::function<void(Stage)> observer_;
};

}  // namespace quire::runtime
