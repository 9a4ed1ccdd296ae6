#include "diagnostics/trial.h"

#include <algorithm>
#include <chrono>

#include "base/host.h"
#include "hub/hub.h"
#include "models/model.h"
#include "runtime/memory/model_needs.h"
#include "runtime/model_runner.h"
#include "tasks/asr/window/token_rules.h"

namespace quire::diagnostics {
namespace {

// Adds what passes during its life to a stage.
class StageMeter {
 public:
  StageMeter(const accel::Backend& backend, StageCost& stage) : backend_(backend), stage_(stage) {}
  ~StageMeter() {
    stage_.seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
    stage_.traffic += traffic().since(before_);
  }

 private:
  accel::DeviceTraffic traffic() const { return backend_.device_usage().value_or(accel::DeviceUsage{}).traffic; }

  const accel::Backend& backend_;
  StageCost& stage_;
  accel::DeviceTraffic before_ = traffic();
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

Bytes board_pool_used(const accel::Backend& backend) {
  return backend.device_usage().value_or(accel::DeviceUsage{}).pool_used;
}

std::vector<runtime::ModelNeeds> needs_of_all(const runtime::ServiceOptions& options) {
  std::vector<runtime::ModelNeeds> needs;
  for (const runtime::ModelChoice& model : options.models) {
    needs.push_back(runtime::needs_of(runtime::read_model_config(model.source), model, options));
  }
  return needs;
}

}  // namespace

runtime::ModelChoice Trial::first_asr_model(const runtime::ServiceOptions& options) {
  const std::vector<runtime::ModelNeeds> needs = needs_of_all(options);
  for (std::size_t index = 0; index < needs.size(); ++index) {
    if (needs[index].cross_blocks > 0) return options.models[index];
  }
  fail(Fault::usage, "this needs a Whisper model, and {} is a text model", options.models.front().name);
}

Trial::Trial(const runtime::ServiceOptions& options) {
  const runtime::ModelChoice speech = first_asr_model(options);
  const runtime::MemoryPlan plan(needs_of_all(options), options, available_memory());
  if (const std::optional<std::string> refusal = plan.refusal({runtime::KvBudget::Kind::fixed})) reject("{}", *refusal);
  backend_ = accel::make_backend(options.backend);
  for (const runtime::ModelChoice& choice : options.models) {
    const std::filesystem::path folder = hub::resolve(choice.source);
    const text::Tokenizer tokenizer = text::Tokenizer::load(folder);
    const Bytes before = board_pool_used(*backend_);
    accel::Backend& backend = backend_->at_precision(options.precision_of(choice));
    auto model = std::make_unique<models::Model>(backend, folder, options.kv_mode_of(choice),
                                                 tokenizer.encode(runtime::kOrdinaryPassage));
    if (choice.name == speech.name && model->encoder) {
      speech_ = models_.size();
      tokenizer_ = tokenizer;
      format_.emplace(folder, tokenizer, model->encoder->mel_bins(), model->vocabulary.size(),
                      model->decoder.kv_layout());
    }
    models_.push_back({choice.name, folder, board_pool_used(*backend_) - before, std::move(model)});
  }
  backend_->finish();

  const models::Decoder& decoder = asr_model().model->decoder;
  const Bytes block_bytes = decoder.kv_layout().block_bytes();
  const int own = divide_up(decoder.context(), execution::kBlockTokens);
  const int all = own + models::WhisperEncoder::cross_blocks();
  kv_ = Pages(all * block_bytes);
  for (int block = 0; block < all; ++block) {
    (block < own ? blocks_ : cross_blocks_).push_back(kv_.data() + block * block_bytes);
  }
}

Trial::~Trial() = default;

accel::Backend& Trial::backend() { return asr_model().model->backend; }

std::vector<StageCost> Trial::encode(const audio::Samples& samples) {
  StageCost spectrum{"log_mel"};
  StageCost layers{"encoder"};
  std::vector<float> mel;
  {
    const StageMeter meter(backend(), spectrum);
    mel = format().log_mel.features(samples);
  }
  {
    const StageMeter meter(backend(), layers);
    models::WhisperEncoder& encoder = *asr_model().model->encoder;
    encoder.start(backend(), mel);
    for (int stage = 0; stage < encoder.stages(); ++stage) encoder.run_stage(backend(), stage, cross_blocks_);
    backend_->finish();
  }
  return {spectrum, layers};
}

std::vector<float> Trial::features() { return asr_model().model->encoder->output(backend()); }

template <typename Choose>
auto Trial::step(const Tokens& tokens, int position, StageCost& layers, StageCost& scan, const Choose& choose) {
  models::Model& model = *asr_model().model;
  std::span<const float> state;
  {
    const StageMeter meter(backend(), layers);
    const models::SequenceInput piece{tokens, position, 1, blocks_, cross_blocks_};
    state = model.decoder.forward(backend(), {&piece, 1});
  }
  const StageMeter meter(backend(), scan);
  sampling::Scores scores(model.vocabulary.complete(model.vocabulary.scan(state)[0], state), state, model.vocabulary);
  return choose(scores);
}

TrialDecode Trial::decode(const std::optional<std::string>& language, std::optional<int> most_tokens) {
  StageCost prompt{"prompt"};
  StageCost cached{"cached_decoder"};
  StageCost scan{"vocabulary"};
  TrialDecode result;
  result.language =
      language ? *language : step({format().special.start}, 0, prompt, scan, [&](sampling::Scores& scores) {
        for (const auto& [code, token] : format().languages) scores.refine(token);
        const auto score_of = [&](const auto& entry) { return scores.values()[entry.second]; };
        return std::ranges::max_element(format().languages, {}, score_of)->first;
      });

  Tokens next = format().opening(result.language, /*translate=*/false, /*timestamps=*/false);
  const int room = asr_model().model->decoder.context() - static_cast<int>(next.size());
  const int limit = std::min(room, most_tokens.value_or(room));
  for (int position = 0; std::ssize(result.tokens) < limit && next.back() != format().special.end;) {
    const Token token = step(next, position, position == 0 ? prompt : cached, scan, [&](sampling::Scores& scores) {
      tasks::mask_forbidden(format(), result.tokens, /*timestamps=*/false, scores.values());
      const Tokens best = scores.refine_best();
      result.margins.push_back(scores.values()[best[0]] - scores.values()[best.size() > 1 ? best[1] : best[0]]);
      return best[0];
    });
    position += static_cast<int>(next.size());
    result.tokens.push_back(token);
    next = {token};
  }
  Tokens words = result.tokens;
  std::erase(words, format().special.end);
  result.text = tokenizer_->decode(words, false);
  result.stages = {prompt, cached, scan};
  return result;
}

}  // namespace quire::diagnostics
