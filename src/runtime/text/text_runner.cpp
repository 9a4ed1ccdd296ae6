#include "runtime/decoder_runner.h"
#include "runtime/loader.h"
#include "runtime/text/text_model.h"

namespace quire::runtime {
namespace {

class TextRunner final : public ModelRunner {
 public:
  TextRunner(accel::Backend& backend, models::LanguageModel model, execution::KvMode mode, models::WeightFiles files)
      : decoder_(backend, std::move(model), mode, std::move(files)) {}

  batch::ModelTraits traits() const override {
    return {.block_bytes = decoder_.kv_store().layout().block_bytes(), .max_step_tokens = decoder_.max_step_tokens()};
  }

  execution::BlockStore* kv_store() override { return &decoder_.kv_store(); }

  void decode(std::span<const batch::Chunk> chunks) override {
    inputs_.clear();
    for (const batch::Chunk& chunk : chunks) inputs_.push_back(DecoderRunner::input_of(chunk));
    decoder_.score(chunks, decoder_.forward(inputs_));
  }

 private:
  DecoderRunner decoder_;
  std::vector<models::SequenceInput> inputs_;
};

}  // namespace

LoadedModel load_kind(Loading& loading, models::LanguageModelSpec spec) {
  models::LanguageModel weights = loading.load(std::move(spec));
  models::WeightFiles files = loading.checkpoint.finish_loading();
  LoadedModel loaded;
  loaded.runner = std::make_unique<TextRunner>(loading.backend, std::move(weights), loading.kv_mode, std::move(files));
  loaded.served = std::make_shared<TextModel>(loading.served, loading.source);
  return loaded;
}

}  // namespace quire::runtime
