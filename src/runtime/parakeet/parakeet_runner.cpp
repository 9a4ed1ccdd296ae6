#include "audio/samples.h"
#include "models/parakeet/parakeet_pass.h"
#include "runtime/asr/feature_settings.h"
#include "runtime/cacheless_runner.h"
#include "runtime/loader.h"
#include "runtime/parakeet/parakeet_model.h"
#include "runtime/parakeet/transducer_policy.h"

namespace quire::runtime {
namespace {

static_assert(audio::kWindowFrames <= models::Conformer::kMostFrames * kFramesPerStep);

// Every policy that it serves must be a TransducerPolicy.
class ParakeetRunner final : public CachelessRunner {
 public:
  ParakeetRunner(Loading& loading, models::ParakeetSpec spec)
      : backend_(loading.backend),
        model_(std::move(spec.model)),
        linears_(models::LinearPacker(backend_, std::move(spec.linears), loading.cache).finish()),
        distances_(backend_, model_.conformer.shape, spec.relative_k_proj, loading.cache),
        files_(loading.checkpoint.finish_loading()),
        attention_(model_.conformer, distances_),
        pass_(backend_, model_) {}

  void encode(const batch::EncoderSlice& slice) override {
    auto& policy = dynamic_cast<TransducerPolicy&>(*slice.policy);
    if (slice.first == 0) {
      for (const auto& file : files_) file->require_intact();
      pass_.start(policy.take_features());
    }
    const int end = slice.first + slice.count;
    for (int stage = slice.first; stage < end; ++stage) pass_.run_stage(backend_, linears_, attention_, stage);
    backend_.finish();
    if (end == pass_.stages()) policy.observe(pass_.take_emissions());
  }

 private:
  accel::Backend& backend_;
  const models::Parakeet model_;
  const models::PackedLinears linears_;
  const models::DistanceKeys distances_;
  const models::WeightFiles files_;
  const models::RelativeAttention attention_;
  models::ParakeetPass pass_;
};

// Older checkpoints have a file for these settings alone.
void check_feature_extractor(const ModelSource& source, int mel_bins) {
  using Mel = audio::StandardisedMel;
  for (const char* file : {"processor_config.json", "preprocessor_config.json"}) {
    require_feature_settings(source, file,
                             {{"feature_size", mel_bins},
                              {"sampling_rate", audio::kAsrRate},
                              {"hop_length", audio::kFrameSamples},
                              {"n_fft", Mel::kTransformSize},
                              {"win_length", Mel::kWindowSize},
                              {"preemphasis", Mel::kPreemphasis}});
  }
}

KnownLanguages read_parakeet_languages(const Loading& loading) {
  try {
    return {parakeet_languages(loading.served.tokenizer), loading.served.defaults.language.value_or("")};
  } catch (const Error& error) {
    fail(Fault::usage, "{}: {}", loading.choice.origins.at("language"), error.what());
  }
}

}  // namespace

// No file of a checkpoint lists its languages. The model card of the multilingual one does, and only its tokenizer
// has tokens that name languages.
std::set<std::string> parakeet_languages(const text::Tokenizer& tokenizer) {
  if (!tokenizer.find("<|de|>")) return {"en"};
  return {"bg", "cs", "da", "de", "el", "en", "es", "et", "fi", "fr", "hr", "hu", "it",
          "lt", "lv", "mt", "nl", "pl", "pt", "ro", "ru", "sk", "sl", "sv", "uk"};
}

int ParakeetModel::stages_for(int frames) const { return models::ParakeetPass::stages_for(layers, frames); }

LoadedModel load_kind(Loading& loading, models::ParakeetSpec spec) {
  const models::Parakeet& model = spec.model;
  check_feature_extractor(loading.source, model.subsampling.mel_bins);
  loading.set_vocabulary(model.transducer.vocabulary());
  // The blank, which is the last token, needs no spelling.
  if (loading.served.tokenizer.size() < loading.served.vocabulary - 1) {
    reject("{}/tokenizer.json belongs to another model: it has {} tokens, and this one {}",
           loading.source.path().native(), loading.served.tokenizer.size(), loading.served.vocabulary);
  }
  LoadedModel loaded;
  loaded.served = std::make_shared<ParakeetModel>(loading.served, read_parakeet_languages(loading),
                                                  model.subsampling.mel_bins, model.conformer.shape.layers);
  loaded.runner = std::make_unique<ParakeetRunner>(loading, std::move(spec));
  return loaded;
}

}  // namespace quire::runtime
