#include "runtime/text/text_runner.h"

#include "runtime/decoder_runner.h"
#include "runtime/text/draft_model.h"
#include "runtime/text/text_model.h"

namespace quire::runtime {
namespace {

class TextRunner final : public ModelRunner {
 public:
  TextRunner(accel::Backend& backend, models::LanguageModel model, execution::KvMode mode, models::WeightFiles files)
      : decoder_(backend, std::move(model), mode, std::move(files)) {}

  batch::ModelTraits traits() const override {
    batch::ModelTraits traits{.cache = decoder_.cache().shape,
                              .max_step_tokens = decoder_.max_step_tokens(),
                              .has_draft_model = draft_model_ != nullptr,
                              .longest_short_sequence = decoder_.model().decoder.longest_short_sequence()};
    if (draft_model_) traits.cache.block_bytes = draft_model_->block_bytes();
    return traits;
  }

  batch::BlockStores stores() override {
    batch::BlockStores stores = decoder_.stores();
    if (draft_model_) stores.front() = draft_model_.get();
    return stores;
  }

  void adopt_draft(TextRunner& draft, double size_ratio) {
    draft_model_ = std::make_unique<DraftModel>(decoder_, draft.decoder_, size_ratio);
  }

  void draft(batch::DraftJob& job) override { draft_model_->draft(job); }

  void decode(std::span<const batch::Chunk> chunks) override {
    inputs_.clear();
    for (const batch::Chunk& chunk : chunks) inputs_.push_back(DecoderRunner::input_of(chunk));
    decoder_.score(chunks, decoder_.forward(inputs_));
  }

 private:
  DecoderRunner decoder_;
  std::unique_ptr<DraftModel> draft_model_;  // or null
  std::vector<models::SequenceInput> inputs_;
};

// The models of one family often differ in a few added tokens, which only cost a guess.
void require_same_tokens(const ServedModel& model, const ServedModel& draft) {
  const int shared = std::min(model.tokenizer.size(), draft.tokenizer.size());
  int same = 0;
  for (Token token = 0; token < shared; ++token)
    same += model.tokenizer.bytes_of(token) == draft.tokenizer.bytes_of(token) ? 1 : 0;
  constexpr double kLeastSameShare = 0.95;
  if (same >= kLeastSameShare * model.tokenizer.size()) return;
  reject("{} cannot draft for {}: their tokenizers differ, and agree on only {} of {} tokens", draft.name, model.name,
         same, model.tokenizer.size());
}

}  // namespace

void attach_draft(LoadedModel& model, LoadedModel draft) {
  require_same_tokens(*model.served, *draft.served);
  const auto bytes_of = [](const ServedModel& served) {
    return static_cast<double>(served.weight_bytes + served.device_bytes);
  };
  const double size_ratio = bytes_of(*model.served) / bytes_of(*draft.served) - 1;
  dynamic_cast<TextRunner&>(*model.runner).adopt_draft(dynamic_cast<TextRunner&>(*draft.runner), size_ratio);
  model.draft = std::make_unique<LoadedModel>(std::move(draft));
}

LoadedModel load_kind(Loading& loading, models::LanguageModelSpec spec) {
  models::LanguageModel weights = loading.load(std::move(spec));
  models::WeightFiles files = loading.checkpoint.finish_loading();
  LoadedModel loaded;
  loaded.runner = std::make_unique<TextRunner>(loading.backend, std::move(weights), loading.kv_mode, std::move(files));
  loaded.served = std::make_shared<TextModel>(loading.served, loading.source);
  return loaded;
}

}  // namespace quire::runtime
